"""The first step under the launch script and `unhang run`, against plain torchrun. Needs root.

python -m tests.benchmarks.run start [ROUNDS]
python -m tests.benchmarks.run status     # how soon it answers for a detached job
python -m tests.benchmarks.run memory     # of the agent and the watcher, over a million steps
"""

import json
import re
import statistics
import sys
import time

from tests.lab import sshd
from tests.lab.hosts import scratch_lab, wait_for

JOB = """
import os, time
import torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
model(torch.randn(8, 4)).sum().backward()
print("stepped at", time.time())
dist.barrier()
os._exit(0)
"""

STEPS = 1_000_000
LONG_JOB = f"""
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
own, values = dist.new_subgroups(1)[0], torch.ones(1)
for step in range(1, {STEPS} + 1):
    dist.all_reduce(values, group=None if step % 100 == 0 else own)
    print("step", step, "loss 0.123456789")
    if step in ({STEPS} // 4, {STEPS}):
        open(f"at-{{step}}", "w").close()
        time.sleep(5)
os._exit(0)
"""


def torchrun(*hosts):
    flags = ("--nnodes=2", "--master-addr=alpha")
    return [
        h.start("torchrun", *flags, f"--node-rank={n}", "train.py") for n, h in enumerate(hosts)
    ]


def script(*hosts):
    return [host.start("./unhang-out/launch.sh", "train.py") for host in hosts]


def run(alpha, _):
    return [alpha.unhang("run", "--ssh", "trainer", "--", "train.py")]


def first_step(start, hosts):
    began = time.time()
    output = "".join(program.wait().stdout for program in start(*hosts))
    times = re.findall(r"stepped at (\S+)", output)
    assert len(times) == len(hosts), output
    return max(map(float, times)) - began


def megabytes(host):
    """Of the agent and the watcher."""
    (state,), (watcher,) = (host.home.glob(f"long/runs/*/alpha.{k}") for k in ("state", "watcher"))
    pids = json.loads(state.read_text())["processes"][0][0], json.loads(watcher.read_text())[0]
    return [int(host.sh(f"grep VmRSS /proc/{pid}/status").split()[1]) / 1024 for pid in pids]


def start(hosts, rounds="5"):
    first_step(run, hosts)  # warms the disk cache
    rows = [[first_step(way, hosts) for way in (torchrun, script, run)] for _ in range(int(rounds))]
    print(f"First step under torchrun: {statistics.median(row[0] for row in rows):.2f} s")
    print(f"  launch.sh: {statistics.median(b / a for a, b, _ in rows):.2f} times that")
    print(f"  run: {statistics.median(c - b for _, b, c in rows):.2f} s after launch.sh")


def status(hosts):
    def seconds():
        began = time.monotonic()
        assert "running" in hosts[0].unhang("status").wait().stdout
        return time.monotonic() - began

    hosts[0].unhang("run", "--ssh", "trainer", "--detach", "--no-script", "sleep", "99").wait()
    time.sleep(5)  # for the watcher to take over
    print(f"status: {statistics.median(seconds() for _ in range(5)):.2f} s")


def memory(hosts):
    alpha, job = hosts[0], ("--", "./unhang-out/launch.sh", "long.py")
    started = alpha.unhang("run", "--ssh", "trainer", "--detach", "--out", "long", *job).wait()
    assert started.returncode == 0, started.output
    sizes = []
    for step in STEPS // 4, STEPS:
        wait_for((alpha.home / f"at-{step}").exists, 1800)
        sizes.append(megabytes(alpha))
    for name, (early, late) in zip(("agent", "watcher"), zip(*sizes, strict=True), strict=True):
        print(f"The {name}: {early:.0f} MB after a quarter of the steps, {late:.0f} MB after all")


def main(name, *arguments):
    with scratch_lab() as lab:
        hosts = sshd.pair(lab)
        for host in hosts:
            sshd.give_script(host)
            (host.home / "train.py").write_text(JOB)
            (host.home / "long.py").write_text(LONG_JOB)
        {"start": start, "status": status, "memory": memory}[name](hosts, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
