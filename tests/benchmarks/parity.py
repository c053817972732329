"""Generated jobs and blows, under plain torchrun and under each of unhang's ways. Needs root.

python -m tests.benchmarks.parity FIRST-LAST [SEEDS AT ONCE]
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from tests.lab.hosts import scratch_lab
from tests.parity.cases import WAYS, Case, play


def losses(seed):
    case, outcomes = Case.of(seed), {}
    for way in ("torchrun", *WAYS):
        with scratch_lab() as lab:
            outcomes[way] = play(lab, case, way)
    plain = outcomes.pop("torchrun")
    found = {way: lost for way, each in outcomes.items() if (lost := each.losses_against(plain))}
    kept = [*sorted(plain.whole), *["success"] * plain.succeeded]
    print(seed, case, "torchrun keeps", kept, f"LOST {found}" if found else "ok", flush=True)
    for way in found:
        print(outcomes[way].output[-3000:], file=sys.stderr, flush=True)
    return len(found), bool(kept)


def main(seeds, at_once="3"):
    first, _, last = seeds.partition("-")
    with ThreadPoolExecutor(int(at_once)) as pool:
        results = list(pool.map(losses, range(int(first), int(last or first) + 1)))
    worse, at_stake = (sum(column) for column in zip(*results, strict=True))
    print(f"Worse than torchrun in {worse} of {len(results) * len(WAYS)} cases.")
    print(f"torchrun kept a file or succeeded in {at_stake * len(WAYS)} of them.")


if __name__ == "__main__":
    main(*sys.argv[1:])
