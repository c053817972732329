"""How often a machine that is 1.5 times slower is named, and an equal one is not.

python -m tests.benchmarks.pace FIRST-LAST

Two watched processes stand for two machines, and run one real gloo job for each seed. Each measures
itself as its watcher would. Odd seeds have a slow machine. Its true share is the extra work that it
was given, over the median step that the job itself has timed.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from unhang.core.job.rules.pace import pacing
from unhang.core.job.watch.meter import FIRST_SECONDS, Meter
from unhang.core.model.measurements import History

NAMES = ("alpha", "beta")


def generated(seed):
    chance = random.Random(seed)
    work = [chance.uniform(0.02, 0.12)] * 2
    work[chance.randrange(2)] *= 1.5 if seed % 2 else 1
    return {
        "kind": chance.choice(["ddp", "ddp", "by hand", "calls"]),
        "work": work,
        "steps": max(40, round(3 / max(work))),
        "jitter": chance.uniform(0, 0.15),
        "width": chance.choice([64, 4096]),
        "warm_up": chance.choice([0, 6]),
        "checkpoints": chance.choice([0, 25]),
    }


def measured(job):
    from tests.lab.paced_job import train

    meter = Meter(Path(os.environ["UNHANG_RECORDS"]), os.getpid())
    meter.measure()
    meter.history = History()  # without the steps of earlier jobs
    with ThreadPoolExecutor() as pool:
        training = pool.submit(train, **job)
        while not wait([training], FIRST_SECONDS).done:
            meter.measure()
    meter.measure()
    return meter.history, training.result()


def is_right(findings, work, step):
    found = [finding for finding in findings if finding.code == "machine-slow"]
    if not (found and (share := 100 * abs(work[0] - work[1]) / step)):
        return not found and work[0] == work[1]
    told = int(re.search(r"(\d+)%", found[0].summary)[1])
    return found[0].machine == NAMES[work[1] > work[0]] and abs(told - share) <= 10


def one_machine(seeds, rank, folder):
    import torch.distributed as dist

    (first, last), counts, histories = map(int, seeds.split("-")), Counter(), [None, None]
    for seed in range(first, last + 1):
        dist.init_process_group("gloo", f"file://{folder}/{seed}", world_size=2, rank=int(rank))
        history, step = measured(job := generated(seed))
        dist.all_gather_object(histories, history)
        dist.destroy_process_group()
        paced = pacing(dict(zip(NAMES, histories, strict=True)), has_ended=True)
        right = is_right(paced.findings, job["work"], step)
        counts["slow" if seed % 2 else "equal", "right" if right else "wrong"] += 1
        if rank == "0":
            print(seed, job["kind"], right, paced.sentence, dict(counts), flush=True)


def main(seeds="1-40"):
    watched = [sys.executable, "-m", "unhang.app", "watch", "--", sys.executable, "-m"]
    with tempfile.TemporaryDirectory() as folder:
        ranks = [subprocess.Popen([*watched, __spec__.name, seeds, n, folder]) for n in "01"]
        assert [rank.wait() for rank in ranks] == [0, 0]


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    (one_machine if sys.argv[2:] else main)(*sys.argv[1:])
