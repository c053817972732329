"""Record the logs in `logs/` again, from real torch on lab hosts. Needs root.

python -m tests.core.job.explain.record [SCENE...]
"""

import contextlib
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.lab.hosts import PYTHON, Lab, wait_for

LOGS = Path(__file__).with_name("logs")
PATIENCE = 40
"""Seconds before a job counts as hung. Gloo takes five times the job's timeout to give up."""

# The ranks start together once torch is imported, so that the timeout can be short.
JOB = """\
import datetime, os, time
import torch
import torch.distributed as dist

print("imported", flush=True)
while not os.path.exists(os.environ["GO"]):
    time.sleep(0.05)
dist.init_process_group(os.environ.get("BACKEND", "gloo"), timeout=datetime.timedelta(seconds=5))
rank = dist.get_rank()
{body}
dist.destroy_process_group()
print("done", flush=True)
"""
HEALTHY = "dist.all_reduce(torch.ones(4))"
BODIES = {
    "sizes": "dist.all_reduce(torch.ones(4 + 4000 * rank))",
    "order": "dist.barrier() if rank else dist.all_reduce(torch.ones(4))\ntime.sleep(8)",
    "detail": "dist.barrier() if rank else dist.all_reduce(torch.ones(4))",
    "monitored": "time.sleep(8) if rank else dist.monitored_barrier()",
    "crash": "if rank:\n    open('data/shard1.bin')\ndist.barrier()",
    "torchrun_crash": "if rank:\n    rate = {}['lr']\ndist.barrier()",
    "killed": "if rank:\n    os.kill(os.getpid(), 9)\ndist.barrier()",
}
TORCHRUN = ("-m", "torch.distributed.run")
STATIC = (*TORCHRUN, "--nnodes=2", "--master-addr=192.168.77.10", "--rdzv-conf=timeout=5")
C10D = (*TORCHRUN, "--nnodes=2", "--rdzv-backend=c10d", "--rdzv-endpoint=192.168.77.10")


def both(alpha, beta, **env):
    alpha.env.update(env)
    beta.env.update(env)


def names(alpha, beta, address):
    for host in (alpha, beta):
        host.set_hosts(address and f"{address} {host.name}")


def docker(alpha, beta):
    for host in (alpha, beta):
        host.idle_adapter("docker0", "172.17.0.1/16")
    both(alpha, beta, GLOO_SOCKET_IFNAME="docker0")


def families(alpha, beta):
    alpha.add_address("eth0", "fd00::10/64")
    beta.add_address("eth0", "fd00::20/64")
    beta.set_hosts("fd00::20 beta")


def busy(alpha, beta):
    alpha.start(PYTHON, "-m", "http.server", "29500")
    wait_for(lambda: ":29500" in alpha.sh("ss -Hltn"))


def only(host, *launcher):
    """Of a scene's two hosts, start only this one."""
    return {host: launcher}


SCENES = {
    "healthy": lambda a, b: None,
    "loopback": lambda a, b: names(a, b, "127.0.1.1"),
    "unresolved": lambda a, b: names(a, b, ""),
    "interface": lambda a, b: b.env.update(GLOO_SOCKET_IFNAME="enp5s0"),
    "docker": docker,
    "families": families,
    "busy": busy,
    "ports": lambda a, b: b.env.update(MASTER_PORT="29501"),
    "localhost": lambda a, b: both(a, b, MASTER_ADDR="localhost"),
    "master_name": lambda a, b: b.env.update(MASTER_ADDR="alpah"),
    "firewall": lambda a, b: a.firewall(),
    "data_ports": lambda a, b: a.firewall("tcp dport 29500"),
    "world": lambda a, b: a.env.update(WORLD_SIZE="4"),
    "alone": lambda a, b: only(a),
    "no_launcher": lambda a, b: a.env.pop("RANK") and only(a),
    "no_nccl": lambda a, b: a.env.update(BACKEND="nccl", WORLD_SIZE="1") or only(a),
    "sizes": lambda a, b: None,
    "order": lambda a, b: None,
    "detail": lambda a, b: both(a, b, TORCH_DISTRIBUTED_DEBUG="DETAIL"),
    "monitored": lambda a, b: None,
    "crash": lambda a, b: None,
    "torchrun_crash": lambda a, b: only(a, *TORCHRUN, "--nproc-per-node=2"),
    "torchrun_healthy": lambda a, b: only(a, *TORCHRUN, "--nproc-per-node=2"),
    "killed": lambda a, b: only(a, *TORCHRUN, "--nproc-per-node=2"),
    "static_alone": lambda a, b: only(a, *STATIC),
    "c10d": lambda a, b: names(a, b, "127.0.1.1") or only(a, *C10D, "--rdzv-conf=read_timeout=5"),
}


def record(scene, folder):
    job, go = folder / "train.py", folder / "go"
    job.write_text(JOB.format(body=BODIES.get(scene, HEALTHY)))
    with contextlib.closing(Lab(folder)) as lab:
        alpha, beta = lab.pair()
        launchers = SCENES[scene](alpha, beta) or {alpha: (), beta: ()}
        programs = {}
        for host, launcher in launchers.items():
            unset = ("env", "-u", "OMP_NUM_THREADS")
            programs[host] = host.start(*unset, PYTHON, *launcher, job, env={"GO": str(go)})
        for program in programs.values():
            wait_for(lambda p=program: "imported" in p.output or p.returncode is not None, 180)
        go.touch()
        with contextlib.suppress(AssertionError):
            wait_for(lambda: all(p.returncode is not None for p in programs.values()), PATIENCE)
        for host, program in programs.items():
            (LOGS / f"{scene}.{host.name}.log").write_text(portable(program.output, folder))


def portable(text, folder):
    places = {
        sysconfig.get_path("purelib"): "/opt/venv/lib/site-packages",
        sysconfig.get_path("stdlib"): "/opt/python/lib",
        sys.prefix: "/opt/venv",
        sys.base_prefix + "/lib": "/opt/python/lib",
        str(folder): "/srv/job",
    }
    for real, shown in places.items():
        text = text.replace(real, shown)
    return text


if __name__ == "__main__":
    for name in sys.argv[1:] or SCENES:
        with tempfile.TemporaryDirectory() as scratch:
            record(name, Path(scratch))
        print(name, flush=True)
