"""What watching costs a DDP training loop, whether memory stays bounded, and inspect's time.

python -m tests.benchmarks.watch [SECONDS]

Two runs of one job differ by more than watching costs. So a single job trains for SECONDS, in
steps that take turns: watched, and with torch's own functions put back. Recording costs the same in
every step, so the median of the differences is taken. To it is added all the processor time that
the watcher and the rank's sampling thread use meanwhile, as if the job had to wait for it. The
first steps, in which DDP's passes are recorded too, are not timed. The figure by the clock needs an
idle machine.
"""

import json
import os
import statistics
import subprocess
import sys
import threading
import time

import psutil

from tests.core.job.watch.helpers import JOBS, free_port, watch_quietly

BATCH = 100
"""For a short step. Recording costs the same in a longer one."""
STEP_SECONDS = 0.01
WARM_UP_STEPS = 250
MANY_CALLS = 50_000
SELF = [sys.executable, "-m", __spec__.name]
UNHANG = [sys.executable, "-m", "unhang.app"]


def train(rank, seconds):
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo", rank=rank, world_size=2)
    ddp = torch.nn.parallel.DistributedDataParallel
    layers = [torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 512)]
    model = ddp(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(BATCH, 512)
    places = [(dist, "all_reduce"), (ddp, "forward"), (torch.autograd, "backward")]
    places.append((dist.Work, "wait"))
    wrappers = {place: getattr(*place) for place in places}
    watcher = next(p for p in psutil.Process().parents() if "unhang.app" in p.cmdline())

    sampler = next(thread for thread in threading.enumerate() if thread.name == "unhang")

    def watching_seconds():
        sampling = time.clock_gettime(time.pthread_getcpuclockid(sampler.ident))
        return sum(watcher.cpu_times()[:2]) + sampling

    def step_seconds(steps, watched):
        for place, wrapper in wrappers.items():
            setattr(*place, wrapper if watched else wrapper.__wrapped__)
        began, used = time.perf_counter(), time.thread_time()
        for _ in range(steps):
            optimizer.zero_grad()
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            dist.all_reduce(loss.detach())
        return time.perf_counter() - began, time.thread_time() - used

    def as_on_rank_0(number):
        dist.broadcast(shared := torch.tensor(float(number)), 0)
        return shared.item()

    step_seconds(WARM_UP_STEPS, True)
    began, used, pairs = time.monotonic(), watching_seconds(), []
    while as_on_rank_0(len(pairs) < 2 or time.monotonic() < began + seconds):
        for order in ((False, True), (True, False)) * 5:
            times = {watched: step_seconds(1, watched) for watched in order}
            pairs.append((times[False], times[True]))
    share = (watching_seconds() - used) / (time.monotonic() - began)
    if rank == 0:
        print(json.dumps([share, pairs]), flush=True)
    dist.destroy_process_group()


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


def compare_steps(seconds):
    os.environ["MASTER_PORT"] = free_port()
    command = [*UNHANG, "watch", "--", *SELF, "train", str(seconds)]
    share, pairs = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    print(f"The watcher and the sampler use {share:.2%} of a core")
    for place, clock in enumerate(["By the clock", "In the rank's processor time"]):
        plain = statistics.median(a[place] for a, _ in pairs)
        added = sorted(b[place] - a[place] for a, b in pairs)
        middle, spread = len(added) // 2, round(len(added) ** 0.5)  # the median's 95% interval
        margin = (added[middle + spread] - added[middle - spread]) / 2 / STEP_SECONDS
        overhead = added[middle] / STEP_SECONDS + share
        print(f"{clock}: a step takes {plain * 1e3:.2f} ms, and {added[middle] * 1e3:.3f} ms more")
        print(f"  {overhead:.2%} +/- {margin:.2%} of a 10 ms step (95%, {len(pairs)} pairs)")


def inspect_seconds():
    os.environ["MASTER_PORT"] = free_port()
    with subprocess.Popen([sys.executable, JOBS, "alone"]) as job:
        try:
            while not psutil.Process(job.pid).net_connections():
                time.sleep(0.1)
            began = time.perf_counter()
            subprocess.run([*UNHANG, "inspect"], capture_output=True)
            return time.perf_counter() - began
        finally:
            job.kill()


def main(seconds=480):
    compare_steps(seconds)
    os.environ["MASTER_PORT"] = free_port()
    own = []
    outcome, lines = watch_quietly(
        [*SELF, "calls"],
        on_update=lambda _: own.append(psutil.Process().memory_info().rss),
    )
    assert outcome.status == 0, lines
    cost, growth = map(float, lines[-1].split())
    print(f"One recorded call: {cost * 1e6:.1f} us")
    print(f"Memory after {MANY_CALLS} calls, against after a tenth of them: {growth:.3f} in a rank")
    print(f"  the watcher's at the end, against halfway: {own[-1] / own[len(own) // 2]:.3f}")
    print(f"unhang inspect: {inspect_seconds():.2f} s")


if __name__ == "__main__":
    os.environ.update(MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS="1")
    if sys.argv[1:2] == ["train"]:
        import torch

        torch.multiprocessing.spawn(train, tuple(map(int, sys.argv[2:])), nprocs=2)
    elif sys.argv[1:] == ["calls"]:
        call_often()
    else:
        main(*map(int, sys.argv[1:]))
