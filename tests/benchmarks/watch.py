"""What watching costs a DDP training loop, whether memory stays bounded, and inspect's time.

python -m tests.benchmarks.watch [ROUNDS]
"""

import os
import statistics
import subprocess
import sys
import time

import psutil

from tests.core.job.watch.helpers import JOBS, free_port
from unhang.core.job.watch import watch

STEPS = 300
MANY_CALLS = 200_000


def train(rank):
    import torch

    torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
    layers = [torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 512)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(128, 512)
    for step in range(-20, STEPS):
        if step == 0:
            began = time.perf_counter()
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        torch.distributed.all_reduce(loss.detach())
    if rank == 0:
        print((time.perf_counter() - began) / STEPS, flush=True)
    torch.distributed.destroy_process_group()


def call_often():
    """In a world of one a call waits for nobody, so what recording adds can be told from noise."""
    import torch

    torch.distributed.init_process_group("gloo", rank=0, world_size=1)
    tensor, memory, seconds = torch.ones(1), [], {}
    recorded = torch.distributed.all_reduce
    for function in (recorded.__wrapped__, recorded):
        began = time.perf_counter()
        for number in range(MANY_CALLS):
            function(tensor)
            if number in (MANY_CALLS // 10, MANY_CALLS - 1):
                memory.append(psutil.Process().memory_info().rss)
        seconds[function] = (time.perf_counter() - began) / MANY_CALLS
    print(seconds[recorded] - seconds[recorded.__wrapped__], memory[-1] / memory[-2], flush=True)


def numbers(part, watched, **options):
    os.environ["MASTER_PORT"] = free_port()
    command = [sys.executable, "-m", __spec__.name, part]
    if not watched:
        return [float(subprocess.check_output(command).split()[-1])]
    lines = []
    assert watch(command, on_output=lines.append, **options).status == 0, lines
    return [float(word) for word in lines[-1].split()]


def inspect_seconds():
    os.environ["MASTER_PORT"] = free_port()
    with subprocess.Popen([sys.executable, JOBS, "alone"]) as job:
        try:
            while not psutil.Process(job.pid).net_connections():
                time.sleep(0.1)
            began = time.perf_counter()
            subprocess.run([sys.executable, "-m", "unhang.app", "inspect"], capture_output=True)
            return time.perf_counter() - began
        finally:
            job.kill()


def main(rounds=5):
    steps = {False: [], True: []}
    for number in range(rounds):
        for watched in (False, True) if number % 2 else (True, False):
            steps[watched] += numbers("train", watched)
    plain, watched = (statistics.median(steps[key]) for key in (False, True))
    spread = (max(steps[False]) - min(steps[False])) / plain
    print(f"DDP step: {plain * 1e3:.2f} ms plain, {watched * 1e3:.2f} ms watched")
    print(f"  ratio {watched / plain:.3f}; the plain runs themselves spread by {spread:.1%}")
    own = []
    cost, growth = numbers(
        "calls", True, on_update=lambda _: own.append(psutil.Process().memory_info().rss)
    )
    print(f"One recorded call: {cost * 1e6:.1f} us; two a step are {2 * cost / plain:.2%} of it")
    print(f"Memory after {MANY_CALLS} calls, against after a tenth of them: {growth:.3f} in a rank")
    print(f"  the watcher's at the end, against halfway: {own[-1] / own[len(own) // 2]:.3f}")
    print(f"unhang inspect: {inspect_seconds():.2f} s")


if __name__ == "__main__":
    os.environ.update(MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS="1")
    if sys.argv[1:] == ["train"]:
        import torch

        torch.multiprocessing.spawn(train, nprocs=2)
    elif sys.argv[1:] == ["calls"]:
        call_often()
    else:
        main(*map(int, sys.argv[1:]))
