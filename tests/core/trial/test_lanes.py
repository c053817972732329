from pathlib import Path

import pytest

from unhang.core.backends import GLOO
from unhang.core.model.trial import Lane, Span, Trial
from unhang.core.systems.workers import IMPORT_PATIENCE
from unhang.core.trial.across_machines import patience
from unhang.core.trial.lanes import nccl_notes, nccl_transport, read_lane

HERE = Path(__file__).parent


def test_the_interface_and_transport_come_from_nccls_own_log():
    notes = nccl_notes((HERE / "nccl_sockets.log").read_text())
    assert notes[0] == "Bootstrap: Using lo:127.0.0.1<0>"
    assert notes[-2:] == ("NET/Socket : Using [0]lo:127.0.0.1<0>", "via NET/Socket/0")


def test_nccls_warnings_are_kept():
    log = (HERE.parent / "job/explain/logs/nccl_noif.1.log").read_text()
    assert "bootstrap.cc:114 NCCL WARN Bootstrap : no socket interface found" in nccl_notes(log)


def test_a_lane_so_far_has_its_stages_and_the_latest_stack(tmp_path):
    (tmp_path / "0.events").write_text(
        '{"at": 101, "stage": "store"}\n{"at": 102, "stack": "old"}\n'
        '{"at": 103, "stage": "init", "rank": 4}\n{"at": 104, "stack": "here"}\n{"at": 105, "pas'
    )
    lane = read_lane(Lane(1, 0, None), tmp_path, began=100)
    assert (lane.state, lane.rank, lane.stack) == ("running", 4, "here")
    assert lane.spans == (Span("start", 0, 1), Span("store", 1, 3), Span("init", 3))


@pytest.mark.parametrize(
    ("stages", "explained", "expected"),
    [
        (("init", "init"), False, GLOO.patience),
        (("init", "store"), True, GLOO.explained_patience),
        (("store", "start"), True, IMPORT_PATIENCE),
    ],
)
def test_an_explained_stall_is_cut_short_but_a_slow_import_is_not(stages, explained, expected):
    lanes = tuple(Lane(n, 0, n, spans=(Span(stage, 0),)) for n, stage in enumerate(stages))
    trial = Trial("as-is", "As is", "gloo", lanes=lanes)
    assert (
        patience(trial, explained=explained, slow_lookups=0, starting=IMPORT_PATIENCE) == expected
    )


def test_the_channels_say_which_of_the_devices_were_used():
    log = (
        "a:1:1 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [1]mlx5_1:1/RoCE [2]irdma0:1/RoCE ; "
        "OOB eth0:10.0.0.1<0>\na:1:1 [0] NCCL INFO Using network IB\n"
    )
    assert nccl_transport(log) == ("IB", ("mlx5_0", "mlx5_1", "irdma0"))
    log += "a:1:1 [0] NCCL INFO NET/IB : Made virtual device [3] name=mlx5_0+mlx5_1 speed=200000\n"
    log += "a:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/3/GDRDMA\n"
    assert nccl_transport(log) == ("IB", ("mlx5_0", "mlx5_1"))


@pytest.mark.parametrize(("other", "is_short"), [("init", True), ("store", False)])
def test_only_ranks_that_have_all_reached_a_firewall_are_stopped_at_once(other, is_short):
    lanes = tuple(Lane(n, 0, n, spans=(Span(stage, 0),)) for n, stage in enumerate(("init", other)))
    trial = Trial("as-is", "As is", "gloo", lanes=lanes)
    allowed = patience(trial, explained=True, slow_lookups=0, starting=1, wall="init")
    assert (allowed < GLOO.explained_patience) == is_short
