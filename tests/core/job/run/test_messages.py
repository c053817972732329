"""What one machine of a job takes from another."""

import sys

import msgspec
import pytest

from unhang.core.agent.run_files import as_request
from unhang.core.base.errors import BadInput
from unhang.core.job.run import paired
from unhang.core.job.run.client import Client, JobState, RunOptions
from unhang.core.job.run.job_run import JobRun
from unhang.core.job.run.messages import Start, trusted_part
from unhang.core.job.run.output import Lines
from unhang.core.model.findings import Finding, Fix
from unhang.core.model.options import Options
from unhang.core.model.report import Report
from unhang.core.model.run import Run


def test_the_host_cannot_offer_a_command_or_a_script():
    fix = Fix("Wait.", ("echo mine",), ("echo too",))
    finding = Finding("rank-missing", "error", "beta", "Nobody came.", (), fix)
    told = Report(command="host", verdict="fixed", findings=(finding,), scripts=("mine.sh",))
    shown = trusted_part(JobState(Run(name="1"), told)).report
    assert [(f.summary, f.fix) for f in shown.findings] == [("Nobody came.", Fix("Wait."))]
    assert (shown.command, shown.verdict, shown.scripts) == ("watch", None, ())


def test_the_host_cannot_choose_a_folder_or_any_signal():
    told = {"type": "job-start", "run": "../x", "labels": [], "label": "b", "stall": 1}
    with pytest.raises(msgspec.ValidationError, match="run"):
        msgspec.convert({**told, "comparison": {}}, Start)
    assert as_request({"signal": 9}).signal == 15


@pytest.mark.parametrize("options", [{"machines": 1}, {"machines": 17}, {"wait": float("inf")}])
def test_a_job_across_machines_has_the_limits_of_a_checkup(options, monkeypatch):
    monkeypatch.delattr(paired, "meet")  # so that nothing can connect
    job = RunOptions(command=[sys.executable])
    with pytest.raises(BadInput, match="must be from"):
        JobRun(Client()).start_paired(Options(role="host", **options), job)


def shown(*pieces):
    lines, position, found = Lines(0), 0, []
    for number, piece in enumerate(pieces, 1):
        found += lines.take(position, piece, last=number == len(pieces))
        position += len(piece)
    return found


def test_a_progress_bar_does_not_flood_the_screen():
    bar = b"".join(b"\r%d%%" % n for n in range(100))
    assert shown(bar, b"\r\x1b[32m100%\x1b[0m\r", b"\n") == ["0%", "100%"]
    assert shown(bar + b"\r") == ["0%", "99%"]


def test_a_line_or_a_letter_may_come_in_pieces():
    assert shown(b"a\n\xc3", b"\xa9 b\n\nlast") == ["a", "é b", "", "last"]


def test_lost_output_is_named():
    assert Lines(0).take(9, b"b\n", last=True) == ["[9 bytes of output could not be kept.]", "b"]
