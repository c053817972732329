"""The matcher of collectives, with torch's own as the oracle."""

import itertools
import json
import math

import pytest

from unhang.core.job.explain import explain_files

CALLS = (
    "all_reduce", "broadcast", "reduce", "gather", "all_gather", "_all_gather_base", "scatter",
    "reduce_scatter", "_reduce_scatter_base", "all_to_all", "barrier",
)  # fmt: skip
TENSORS = [([4], "Float"), ([8], "Float"), ([4], "Int"), ([4], "Double"), ([8], "Half")]


def entry(name, shape, dtype):
    """One of two ranks, in a call that has not finished."""
    whole = [2 * math.prod(shape)]
    if name == "barrier":
        shape, dtype = [1], "Float"
    return {
        "profiling_name": f"nccl:{name}",
        "process_group": ["0", "default_pg"],
        "collective_seq_id": 1,
        "p2p_seq_id": 0,
        "input_sizes": [whole if "reduce_scatter" in name else shape],
        "output_sizes": [whole if "all_gather" in name else shape],
        "input_dtypes": [dtype],
        "output_dtypes": [dtype],
        "state": "scheduled",
        "time_created_ns": 0,
    }


def pairs():
    for one, other in itertools.combinations(CALLS, 2):
        yield entry(one, *TENSORS[0]), entry(other, *TENSORS[0])
    # What each rank sends in all_to_all is its own affair.
    for name, tensor in itertools.product(set(CALLS) - {"all_to_all"}, TENSORS):
        yield entry(name, *TENSORS[0]), entry(name, *tensor)


def explained(folder, entries):
    for rank, one in enumerate(entries):
        (folder / f"rank_{rank}.json").write_text(json.dumps({"version": "2", "entries": [one]}))
    return explain_files([folder]).findings[0]


def test_the_verdict_is_that_of_torchs_own_matcher(tmp_path):
    oracle = pytest.importorskip("torch.distributed.flight_recorder.components.types")
    for entries in pairs():
        one, other = (oracle.Op(entry, {"0": {0, 1}}, "0") for entry in entries)
        matches = one.match(other).state == oracle.MatchState.FULLY_MATCHED
        expected = "link-failed" if matches else "collective-mismatch"
        assert explained(tmp_path, entries).code == expected, entries


def test_unequal_types_are_named(tmp_path):
    finding = explained(tmp_path, [entry("reduce", [4], "Float"), entry("reduce", [4], "Int")])
    assert "rank 1 called reduce on sizes [[4]] with tensors of type Int" in finding.summary


def test_shapes_may_differ_if_the_sizes_are_equal(tmp_path):
    """Torch's matcher objects, but the call works."""
    entries = [entry("all_reduce", [2, 2], "Float"), entry("all_reduce", [4], "Float")]
    assert explained(tmp_path, entries).code == "link-failed"
