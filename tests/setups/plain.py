"""What plain torch does. Each rank forks from one import of torch, and enters its host."""

import ctypes
import multiprocessing
import os
import runpy
import signal
import threading
import time

from tests.lab.hosts import TRAIN

PATIENCE = 8.0
"""A forked job trains in under a second."""
LONG_PATIENCE = 60.0
"""Before unhang is contradicted: on a busy machine, a job may merely be slow."""

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["torch", "torch._dynamo", __name__])
_POLLING = threading.Lock()
"""Starting a process polls all the others, and a status that two threads read turns into 255."""


def trains(hosts, patience=PATIENCE):
    ranks = [_FORKS.Process(target=_rank, args=(h.pid, h.env, len(hosts))) for h in hosts]
    with _POLLING:
        for rank in ranks:
            rank.start()
    deadline = time.monotonic() + patience
    try:
        while True:
            with _POLLING:
                statuses = [rank.exitcode for rank in ranks]
            if any(statuses) or None not in statuses or time.monotonic() > deadline:
                return set(statuses) == {0}
            time.sleep(0.05)
    finally:
        with _POLLING:
            for rank in ranks:
                rank.kill()
                rank.join()


def _rank(host_pid, variables, world):
    import torch

    signal.alarm(2 * int(LONG_PATIENCE))  # in case the run itself is killed
    for namespace in [
        os.open(f"/proc/{host_pid}/ns/{n}", os.O_RDONLY) for n in ("net", "uts", "mnt")
    ]:
        assert ctypes.CDLL(None).setns(namespace, 0) == 0
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.environ.update(variables)
    torch.set_num_threads(1)
    torch.distributed.set_debug_level_from_env()
    job = runpy.run_path(TRAIN)
    # Freeing the model can deadlock: it holds the GIL and joins a thread of gloo's that wants it.
    os._exit(job["world"] != world)
