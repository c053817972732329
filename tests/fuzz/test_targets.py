"""Each fuzz target over its seeds and a few mutations of them, without the fuzzer."""

import random

import pytest

from tests.fuzz import targets

MUTATIONS = 100


@pytest.mark.parametrize("name", targets.NAMES)
def test_the_target_holds(name):
    target, chance = targets.load(name), random.Random(name)
    seeds = list(target.seeds())
    for seed in seeds:
        target.check(seed)
    for seed in chance.choices(seeds, k=getattr(target, "MUTATIONS", MUTATIONS)):
        mutate = getattr(target, "mutate", _splice)
        target.check(mutate(seed, chance))


def _splice(data, chance):
    start = chance.randint(0, len(data))
    return (
        data[:start] + chance.randbytes(chance.randrange(4)) + data[start + chance.randrange(9) :]
    )
