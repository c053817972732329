"""The Python part of the Windows scripts, where it pins gloo's address. It runs on any system."""

import json
import socket
import subprocess
import sys

import pytest

from tests.core.launch import examples
from unhang.core.launch.scripts import render
from unhang.core.launch.templates import READ_SELF

ADDRESS = "127.0.0.5"

AN_ORDINARY_SCRIPT = """
import json, multiprocessing, os, sys
import neighbour

def double(number):
    return 2 * number

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as loader:
        doubled = loader.map(double, [21])
    print(json.dumps([os.path.basename(__file__), sys.argv[1:], doubled, "torch" in sys.modules]))
    sys.exit(3)
"""

TWO_GROUPS = """
import datetime, json, psutil, torch
import torch.distributed as dist

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=77))
group = dist.new_group(backend="gloo")
dist.barrier(group)
listening = [c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN"]
options = dist.group.WORLD._get_backend(torch.device("cpu")).options
print(json.dumps([listening, options._timeout.total_seconds()]))
"""


def launch(folder, *job):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    node = examples.node("alpha", ADDRESS, system="windows", pinned=True)
    plan = examples.plan(node, port=port)
    (folder / "launch.cmd").write_bytes(render(plan)["launch.cmd"])
    command = [sys.executable, "-c", READ_SELF, "launch.cmd", "0", *job]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize(("job", "home"), [(["src/job.py"], "src"), (["-m", "src.job"], ".")])
def test_the_job_runs_as_it_would_by_itself(tmp_path, job, home):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/job.py").write_text(AN_ORDINARY_SCRIPT)
    (tmp_path / home / "neighbour.py").touch()
    done = launch(tmp_path, *job, "-m", "a b")
    assert done.returncode == 3, done.stderr
    assert json.loads(done.stdout) == ["job.py", ["-m", "a b"], [42], False]


@pytest.mark.slow
def test_every_group_listens_on_the_planned_address(tmp_path):
    (tmp_path / "job.py").write_text(TWO_GROUPS)
    done = launch(tmp_path, "job.py")
    assert done.returncode == 0, done.stderr
    listening, timeout = json.loads(done.stdout.splitlines()[-1])
    assert (listening.count(ADDRESS), timeout) == (2, 77)
