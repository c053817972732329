"""Seeded set-ups, with unhang's word held against plain torch. Needs root.

python -m tests.benchmarks.setups [--jobs N] [--no-trials] [--keep DIR] FIRST-LAST...
"""

import argparse
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.setups.judge import judge
from tests.setups.recipes import draw


def seeds(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("seeds", type=seeds, nargs="+")
    parser.add_argument("--jobs", type=int, default=2, help="set-ups at a time")
    parser.add_argument("--no-trials", action="store_true", help="judge the rules alone: faster")
    parser.add_argument("--keep", type=Path, help="a folder that gets each report")
    arguments = parser.parse_args()

    def run(seed):
        recipe = draw(seed)
        try:
            outcome = judge(recipe, trials=not arguments.no_trials)
        except AssertionError as error:
            print(f"MISS {recipe}\n     it broke off: {error}", flush=True)
            return Counter({"set-ups": 1, "set-ups with a miss": 1})
        if arguments.keep:
            (arguments.keep / f"{seed}.json").write_text(json.dumps(outcome.report))
        line = f"{'MISS' if outcome.misses else 'ok  '} {recipe} -> {outcome.report['verdict']}"
        print("\n     ".join([line, *outcome.misses]), flush=True)
        return Counter(
            {
                "set-ups": 1,
                "in which plain torch trains": outcome.healthy,
                "harmful faults": outcome.causes,
                "of them kept the machines from pairing": outcome.unpaired_causes,
                "validated scripts run": outcome.script_run,
                "set-ups cured by the fixes' commands": outcome.fixes_run,
                "set-ups with a miss": bool(outcome.misses),
            }
        )

    totals = Counter()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for counts in pool.map(run, [seed for span in arguments.seeds for seed in span]):
            totals.update(counts)
    for name, count in totals.items():
        print(f"{count:5} {name}")


if __name__ == "__main__":
    main()
