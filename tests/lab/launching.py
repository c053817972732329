"""What the tests of the launch scripts share."""

import json
import re

from msgspec.structs import replace

from tests.lab.hosts import PYTHON
from unhang.core.launch.scripts import render
from unhang.core.launch.templates import READ_SELF
from unhang.core.model.plan import Endpoint

STALE = {
    "MASTER_ADDR": "localhost",
    "MASTER_PORT": "1",
    "RANK": "7",
    "NODE_RANK": "7",
    "WORLD_SIZE": "9",
    "GLOO_SOCKET_IFNAME": "lo",
    "PET_NNODES": "9",
    "PET_RDZV_BACKEND": "c10d",
    "TORCHELASTIC_USE_AGENT_STORE": "True",
    "PYTHON_EXEC": "/bin/false",
}

JOB = r"""
import json, os, signal, sys, time

signal.signal(signal.SIGINT, signal.SIG_DFL)
mode, *arguments = sys.argv[1:] or ["stay"]
told = {k: v for k, v in os.environ.items() if k.startswith(KEPT) or k.endswith(("RANK", "SIZE"))}
os.write(1, f"<<{json.dumps({**told, 'arguments': arguments})}>>\n".encode())
if mode == "last-exits-3" and int(told["LOCAL_RANK"]) + 1 == int(told["LOCAL_WORLD_SIZE"]):
    sys.exit(3)
if mode.startswith("exit-"):
    sys.exit(int(mode[5:]))
while not os.path.exists("finish"):
    time.sleep(0.02)
sys.exit(int(open("finish").read() or 0))
""".replace("KEPT", '("MASTER_", "GLOO_", "NCCL_", "PET_")')

LISTENER = """
import socket, time
with socket.create_server(("", 29500)) as server:
    print("listening", flush=True)
    kept = server.accept()
    server.accept()[0].close()
print("closed", flush=True)
time.sleep(600)
"""


def write(host, plan, folder="."):
    """Put the scripts in a folder of the host's home, and job.py in the home itself."""
    (host.home / "job.py").write_text(JOB)
    (host.home / folder).mkdir(exist_ok=True)
    for name, content in render(plan).items():
        (host.home / folder / name).write_bytes(content)
        (host.home / folder / name).chmod(0o755)


def finish(host, status=0):
    """Have the ranks of `job.py stay` end."""
    (host.home / "status").write_text(str(status))
    (host.home / "status").rename(host.home / "finish")


def ranks_of(program):
    """What each rank of job.py was given."""
    ranks = map(json.loads, re.findall(r"<<(\{.*\})>>", program.stdout))
    return sorted(ranks, key=lambda rank: rank.get("RANK"))


def stand_in(host, plan):
    """Run the second node of a Windows plan on Linux, as its script would run on Windows."""
    own = replace(plan.nodes[1], python=PYTHON, endpoint=Endpoint("eth0", host.address))
    script = render(mine := replace(plan, nodes=(plan.nodes[0], own)))["launch.cmd"].decode()
    script = script.replace(mine.digest, plan.digest)
    write(host, plan)
    (host.home / "mine.cmd").write_text(script, newline="")
    return host.start(
        PYTHON, "-c", READ_SELF, "mine.cmd", "1", "--allow-differences", "job.py", "exit-0"
    )


def assert_only_its_own_lines(job, script):
    assert len(job.stdout.splitlines()) == 1, job.output
    assert all(line.startswith(f"{script}: ") for line in job.stderr.strip().split("\n")), (
        job.output
    )


def listen(host):
    """Hold port 29500 until two connections have come, and then only the first of those."""
    return host.start(PYTHON, "-c", LISTENER).expect("listening")
