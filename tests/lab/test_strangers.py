"""Fifty strangers on every port that unhang listens on, while it pairs and while it probes."""

import subprocess
from pathlib import Path

import pytest

from tests.conftest import one_in_ci
from tests.lab import links
from tests.lab.hosts import PYTHON, wait_for
from tests.lab.rows import CODE, findings

ROOT = Path(__file__).parents[2]

WAITS_FOR_THE_CROWD = """
import asyncio, os
from unhang.app.main import main
from unhang.core.probes.survey import NetworkSurvey

async def probe(*arguments, probe=NetworkSurvey.probe):
    open("listening", "w").close()
    while not os.path.exists("crowded"):
        await asyncio.sleep(0.03)
    return await probe(*arguments)

NetworkSurvey.probe = probe
main()
"""


@pytest.mark.parametrize("first", one_in_ci(["host", "join"], "host"))
def test_they_stop_nothing_and_are_told_nothing(lab, first):
    alpha, beta, street = lab.lan("alpha", "beta", "street")
    flags = ["--json", "--python", links.without_torch(lab.folder)]
    command = PYTHON, "-m", "tests.lab.strangers", street.address
    strangers = street.start(*command, cwd=ROOT, stdin=subprocess.PIPE)

    def crowd(host):
        listening = host.sh("ss -Hltn").splitlines()
        ports = [line.split()[3].rpartition(":")[2] for line in listening]
        line = " ".join([host.address, *ports]) + "\n"
        strangers.popen.stdin.write(line.encode())
        strangers.popen.stdin.flush()
        strangers.expect(line)
        return len(ports)

    for host in alpha, beta:
        host.env.clear()  # so that they have only their announcements to meet by
    starts = {
        "host": lambda: alpha.start(
            PYTHON, "-c", WAITS_FOR_THE_CROWD, "host", "--code", CODE, *flags
        ),
        "join": lambda: beta.unhang("join", CODE, *flags),
    }
    waiting = starts.pop(first)().expect("10.9.")
    assert crowd(alpha if first == "host" else beta) == 2
    programs = waiting, *(start() for start in starts.values())
    wait_for((alpha.home / "listening").exists, what="the probes")
    assert crowd(alpha) > 10 and crowd(beta) > 10
    (alpha.home / "crowded").touch()

    for program in programs:
        report = program.wait().report
        assert "Traceback" not in program.stderr and "a bug" not in program.stderr
        assert {probe["outcome"] for probe in report["evidence"]["probes"]} == {"open"}
        assert {code for code, _ in findings(report)} == {"torch-missing"}
    assert "answered" not in strangers.stdout
    strangers.popen.stdin.close()
