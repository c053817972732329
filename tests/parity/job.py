"""python job.py PHASE HABIT. Each rank touches at-RANK in that phase, and stays until `go` exists.

A rank raises as soon as fail-RANK exists. Rank 0 takes 9 s to save.
"""

import contextlib
import gc
import os
import signal
import sys
import time
from pathlib import Path

gc.disable()  # for a quicker import
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

BYTES = 12
SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT
phase, habit = sys.argv[1:]
rank = int(os.environ["RANK"])


def fail_if_told():
    if Path(f"fail-{rank}").exists():
        Path(f"fail-{rank}").unlink()
        raise KeyError("the blow")


def arrive():
    Path(f"at-{rank}").write_text(str(os.getpid()))


def stay():
    arrive()
    while not Path("go").exists():
        fail_if_told()
        time.sleep(0.05)
    fail_if_told()


def save(name, *, is_the_phase=False):
    if habit == "finishes its save":
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        for number in SIGNALS:
            signal.signal(number, signal.SIG_IGN)
    with open(name, "wb", 0) as file:
        if is_the_phase:
            stay()
        for _ in range(BYTES):
            file.write(b"x")
            time.sleep(0.75)


def save_or_stay(name):
    stay() if rank else save(name, is_the_phase=True)


def on_signal(number, _):
    save("on-signal.pt")
    os._exit(128 + number)


def train():
    if phase == "starting":
        save_or_stay("cache.pt")
    dist.init_process_group("gloo")
    dist.barrier()
    if phase == "in a collective":
        stay() if rank == dist.get_world_size() - 1 else arrive()
        dist.all_reduce(torch.ones(1))
        fail_if_told()
    if phase == "saving":
        arrive() if rank else save("regular.pt", is_the_phase=True)
        fail_if_told()
        dist.barrier()
    if phase == "in its error path":
        with contextlib.suppress(ZeroDivisionError):
            try:
                1 / 0  # noqa: B018
            finally:
                save_or_stay("rescued.pt")
        dist.barrier()
    dist.barrier()
    if phase == "finished":
        save_or_stay("final.pt")


if habit == "saves on a signal" and rank == 0:
    for number in SIGNALS:
        signal.signal(number, on_signal)
try:
    train()
except (RuntimeError, KeyboardInterrupt):
    if habit == "saves in except" and rank == 0:
        save("in-except.pt")
    raise
Path(f"done-{rank}").touch()
os._exit(0)  # torch's teardown can deadlock
