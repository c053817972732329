"""Coverage-guided fuzzing: `python -m tests.fuzz TARGET`. It needs `pip install atheris`."""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

import atheris

from tests.fuzz import targets

HANG = 10
"""Seconds after which one input counts as a failure."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=targets.NAMES)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--replay", type=Path, help="an input that failed")
    arguments = parser.parse_args()
    if arguments.replay:
        return targets.load(arguments.target).check(arguments.replay.read_bytes())

    with atheris.instrument_imports(include=["unhang"]):
        target = targets.load(arguments.target)
        seeds = list(target.seeds())
        for seed in seeds:  # this loads, and so instruments, what the product imports late
            target.check(seed)

    def mutate(data, limit, seed):
        chance = random.Random(seed)
        if hasattr(target, "mutate") and chance.random() < 0.5:
            return target.mutate(data, chance)[:limit]
        return atheris.Mutate(data, limit)

    # It is kept, so that the next run goes on from this one.
    corpus = Path(tempfile.gettempdir(), "unhang-fuzz", arguments.target)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = {
        "max_total_time": arguments.seconds,
        "max_len": max(4096, 2 * max(map(len, seeds))),
        "timeout": HANG,
        "artifact_prefix": f"{corpus}-",
        "print_final_stats": 1,
        "verbosity": 0,
    }
    command = [sys.argv[0], os.fspath(corpus), *(f"-{k}={v}" for k, v in flags.items())]
    atheris.Setup(command, target.check, custom_mutator=mutate)
    atheris.Fuzz()


main()
