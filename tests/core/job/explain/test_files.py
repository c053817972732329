"""Files as people have them. The dumps in `dumps/` are from torch 2.13 with gloo."""

import gzip
import json
import os
import pickle
from pathlib import Path

import pytest

from tests.core.job.explain.test_recorded import LOGS, each_line
from unhang.core.base.errors import BadInput
from unhang.core.job.explain import explain_files
from unhang.core.logs.reader import PIECE

CRASH = (LOGS / "crash.beta.log").read_text()
BINARY = bytes(range(256)) * 20
DUMPS = sorted(Path(__file__).with_name("dumps").iterdir())


def notebook(output):
    return json.dumps({"cells": [{"source": ["EADDRINUSE"], "outputs": [output]}]}).encode()


FILES = {
    "rotated.log": b"\0" * (PIECE + 7) + CRASH.encode(),
    "terminal.log": each_line("\x0f{}\r\n")("1\n" * 900 + CRASH),
    "docker.log": each_line("\x02\0\0\0\0\0\0\x11{}\n")("1\n" * 900 + CRASH),
    "appended.log": "épreuve 1\r\n".encode("utf-16") + CRASH.encode("utf-16"),
    "wide-last.log": b"first run\n" + CRASH.encode("utf-16"),
    "wide-last-unmarked.log": b"first run!\n" + CRASH.encode("utf-16-le"),
    "job.log.1": CRASH.encode(),
    "job.log.2026-01-05": CRASH.encode(),
    "job.o4711": CRASH.encode(),
    "stderr": CRASH.encode(),
    "output.txt": CRASH.encode(),
    "job.log.2.gz": gzip.compress(os.urandom(PIECE).hex().encode() + b"\n" + CRASH.encode(), 1),
    "job.ipynb": notebook({"text": CRASH.splitlines(keepends=True)}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_in_a_folder_is_read(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    [expected] = explain_files([LOGS / "crash.beta.log"]).errors
    assert [f.summary for f in explain_files([tmp_path]).findings if f.severity != "info"] == [
        expected.summary
    ]


def test_a_notebooks_own_traceback_is_read(tmp_path):
    lines = [
        "\x1b[0;31mKeyError\x1b[0m      Traceback (most recent call last)",
        "Cell \x1b[0;32mIn[3], line 2\x1b[0m\n----> 2 rate = settings['lr']\n  3 except OSError:\n",
        "\x1b[0;31mKeyError\x1b[0m: 'lr'",
    ]
    (tmp_path / "a.ipynb").write_bytes(notebook({"traceback": lines}))
    [finding] = explain_files([tmp_path / "a.ipynb"]).errors
    assert finding.summary == "A process stopped at Cell In[3]:2 with KeyError: 'lr'"


def test_every_file_that_is_not_read_is_listed_with_the_reason(tmp_path):
    files = {"a.log": CRASH.encode(), "b.out": BINARY, "c.log.gz": b"\x1f\x8b?", "model.pt": BINARY}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    report = explain_files([tmp_path])
    binary, damaged, other = (f for f in report.findings if f.code == "not-checked")
    assert [finding.code for finding in report.errors] == ["script-error"]
    assert "b.out is not text" in binary.summary and "c.log.gz is a damaged" in damaged.summary
    assert other.evidence == (str(tmp_path / "model.pt"),)
    assert "2 files could not be read" in report.summary


def test_a_folder_with_nothing_readable_is_refused(tmp_path):
    for name in "a.log", "b.log":
        (tmp_path / name).write_bytes(BINARY)
    with pytest.raises(BadInput, match=r"a\.log is not text.*b\.log is not text"):
        explain_files([tmp_path])


def pickled(folder, change=lambda rank, entries: entries):
    for rank, file in enumerate(DUMPS):
        dump = json.loads(file.read_text())
        dump["entries"] = change(rank, dump["entries"])
        (folder / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(dump, 2))
    return explain_files([folder])


def test_dumps_show_the_calls_that_differ(tmp_path):
    for report in explain_files(DUMPS), pickled(tmp_path):
        [finding] = report.errors
        assert finding.summary == (
            "As collective number 2, rank 0 called all_reduce on sizes [[8]] and rank 1 called "
            "barrier."
        )


def test_dumps_show_the_rank_that_never_called(tmp_path):
    [finding] = pickled(tmp_path, lambda rank, entries: entries[: rank + 1]).errors
    assert "Rank 1 waited in collective number 2, which rank 0 never called" in finding.summary


def test_dumps_of_finished_calls_raise_no_alarm(tmp_path):
    assert pickled(tmp_path, lambda rank, entries: entries[:1]).findings == ()


def test_a_dump_with_impossible_sizes_is_refused(tmp_path):
    with pytest.raises(BadInput, match="not a whole flight recorder dump"):
        pickled(tmp_path, lambda rank, entries: [{**entries[0], "input_sizes": [[2**60] * 999]}])


def test_nothing_in_a_pickle_is_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "trace_0").write_bytes(pickle.dumps({"version": "2", "x": MakesAFolder()}))
    with pytest.raises(BadInput, match="not a whole flight recorder dump"):
        explain_files([tmp_path / "trace_0"])
    assert not (tmp_path / "made").exists()
