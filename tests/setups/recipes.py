"""From a seed to a recipe, and from that to hosts."""

import random
from dataclasses import dataclass

from tests.setups.faults import FAULTS
from tests.setups.habits import HABITS
from tests.setups.networks import NETWORKS

_FAULT_COUNTS = (0, 1, 1, 2, 2, 3)


@dataclass(frozen=True)
class Recipe:
    seed: int
    network: str
    habits: tuple[str, ...]
    faults: tuple[tuple[str, int], ...]
    """Each with the rank of its victim."""
    inviter: int

    def __str__(self):
        faults = [f"{name} on {rank}" for name, rank in self.faults] or ["no fault"]
        return f"{self.seed}: {', '.join([self.network, *self.habits])}; {', '.join(faults)}"

    def build(self, lab):
        """Each part has chance of its own, so leaving a fault out changes nothing else."""
        site = NETWORKS[self.network](lab, self._chance("network"))
        first = [(name, rank) for name, rank in self.faults if "place" in FAULTS[name].changes]
        self._stage(site, first)
        lab.configure(*site.hosts)
        for habit in self.habits:
            HABITS[habit](site, self._chance(habit))
        site.port = site.master.env["MASTER_PORT"]
        self._stage(site, [entry for entry in self.faults if entry not in first])
        return site

    def _stage(self, site, faults):
        for name, rank in faults:
            FAULTS[name].stage(site, site.hosts[rank], self._chance(f"{name} {rank}"))

    def _chance(self, part):
        return random.Random(f"{self.seed} {part}")


def draw(seed):
    rng = random.Random(seed)
    network = rng.choice(list(NETWORKS))
    size = 3 if network == "three_on_a_switch" else 2
    habits = sorted(rng.sample(list(HABITS), rng.randint(0, 3)), key=list(HABITS).index)
    names = [name for name, fault in FAULTS.items() if network in fault.networks]
    # A fault that few networks allow would otherwise hardly ever be drawn.
    weights = [1 / len(FAULTS[name].networks) for name in names]
    faults, changed, count = [], set(), rng.choice(_FAULT_COUNTS)
    while len(faults) < count:
        name = rng.choices(names, weights)[0]
        fault = FAULTS[name]
        rank = rng.choice({"any": range(size), "worker": range(1, size)}.get(fault.on, [0]))
        victims = range(size) if fault.on == "all" or "place" in fault.changes else [rank]
        changes = {(what, victim) for what in fault.changes for victim in victims}
        if not changes & changed:
            faults.append((name, rank))
            changed |= changes
    return Recipe(seed, network, tuple(habits), tuple(faults), rng.choice([0, 0, size - 1]))
