"""How often a machine that is 1.5 times slower is named, and an equal one is not. Needs root.

python -m tests.benchmarks.pace FIRST-LAST

Each seed makes a real job for `unhang run` on two lab hosts. Odd seeds have a slow machine. Its
true share is the extra work that it was given, over the median step that the job itself has timed.
"""

import random
import re
import sys
from collections import Counter

from tests.lab.hosts import scratch_lab
from tests.lab.test_pace import paced_pair, run_paced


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


def main(seeds="1-40"):
    (first, last), counts = map(int, seeds.split("-")), Counter()
    with scratch_lab() as lab:
        alpha = paced_pair(lab)
        for seed in range(first, last + 1):
            done = run_paced(alpha, **(job := generated(seed)))
            found = [f for f in done.report["findings"] if f["code"] == "machine-slow"]
            step, work = float(re.search(r"median step (\S+)", done.stderr)[1]), job["work"]
            share, slow = 100 * abs(work[0] - work[1]) / step, ("alpha", "beta")[work[1] > work[0]]
            right = not found
            if share:
                named = [f for f in found if f["machine"] == slow]
                right = any(
                    abs(int(re.search(r"(\d+)%", f["summary"])[1]) - share) <= 10 for f in named
                )
            counts["slow" if share else "equal", "right" if right else "WRONG"] += 1
            print(seed, job["kind"], f"{share:.0f}%", right, done.report["run"]["pace"], flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
