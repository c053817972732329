import socket
import sys

import pytest

from tests.core.launch import examples
from unhang.core.job.run import machines
from unhang.core.job.run.folders import remember_out
from unhang.core.launch.scripts import render
from unhang.core.model.report import Report
from unhang.core.model.state import SshTarget
from unhang.core.pairing.targets import remember_targets
from unhang.core.reports.export import export


@pytest.mark.parametrize(
    ("typed", "python", "serves"),
    [
        ([], sys.executable, True),
        (["ssh me@beta"], sys.executable, True),
        (["me@gamma"], sys.executable, False),
        (["me@beta", "me@gamma"], sys.executable, False),
        ([], "/another/.venv/bin/python", False),
    ],
)
def test_a_checkup_serves_another_project(tmp_path, monkeypatch, typed, python, serves):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(machines, "choose_interpreter", lambda _: python)
    here = examples.node(socket.gethostname(), "192.168.77.10", python=sys.executable)
    plan = examples.plan(here, examples.node("beta", "192.168.77.20"))
    export(tmp_path / "first", Report(command="host", plan=plan), render(plan))
    for out in ("first", "deleted"):
        remember_out(tmp_path / out)
    remember_targets([SshTarget("me@beta", "beta")])
    script = machines.of_another_project(typed)
    assert (script and script.plan) == (plan if serves else None)
