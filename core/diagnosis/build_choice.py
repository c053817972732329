"""Chooses one release of torch, and a build of it for each machine. All advice to install torch
comes from this choice, so that no two findings disagree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..backends import gpus
from ..backends.nccl import libraries_differ
from ..base.text import numbers
from ..model.machine import Gpu, Machine, Torch
from ..signatures.known_faults import known_faults
from .known_builds import Build, installed_build, is_listed, known_fault, listed_builds, table


@dataclass(frozen=True)
class Wish:
    machine: Machine
    broken: bool = False
    """A test has shown a fault of the installed release."""
    proven: bool = False
    """Gloo has trained with CUDA tensors, whatever is known of this release."""

    @property
    def torch(self) -> Torch:
        return self.machine.torch or Torch()

    @property
    def installed(self) -> Build | None:
        return installed_build(self.machine.torch)

    @property
    def vendor(self) -> str:
        """How the tags of the builds for its GPU start."""
        if self.machine.gpus or self.machine.gpu_driver_error or (self.torch.cuda and self.cards):
            return "cu"
        return "rocm" if self.torch.hip else ""

    @property
    def cards(self) -> Sequence[Gpu]:
        """Not a card for the screen that is too old for every build, beside a newer one."""
        cards = gpus.used(self.machine) or gpus.installed(self.machine)
        oldest = Torch(architectures=("compute_50",))
        return [card for card in cards if gpus.has_kernels(oldest, card)] or cards

    @property
    def keeps_its_build(self) -> bool:
        """Whether the installed build would do, were it not for the other machines."""
        own = self.installed
        if not own or self.broken or gpus.trouble(self.machine) == "cpu-build":
            return False
        crashes = self.torch.gpus and not self.proven and known_fault(self.machine, "gloo-cuda")
        return not crashes and (bool(self.machine.gpu_driver_error) or self._runs(own))

    def can_install(self, build: Build) -> bool:
        own = self.installed
        return (
            build.installable
            and (build.tag.startswith(self.vendor) if self.vendor else not build.tag)
            and not (own and self.broken and own.release == build.release)
            and not (own and own.name == build.name)
            # A maker's own build may be the only one that runs on the machine.
            and not (own and not own.installable and self.keeps_its_build)
            and not known_fault(self.machine, "gloo-device", build.release)
            and not (self.vendor and known_fault(self.machine, "gloo-cuda", build.release))
            and not self._has_faulty_nccl(build)
            and self._runs(build)
        )

    def _has_faulty_nccl(self, build: Build) -> bool:
        return any(
            fault.is_in(build.nccl) and fault.affects(f"{card.name} {card.architecture}")
            for fault in known_faults().values()
            if (fault.library, fault.system) == ("NCCL", self.machine.system)
            for card in self.cards
        )

    def _runs(self, build: Build) -> bool:
        driver, kernels = numbers(self.machine.gpu_driver)[:1], Torch(architectures=build.kernels)
        if not driver and self.torch.gpus and self.installed:  # that build has started CUDA
            driver = [self.installed.oldest_driver]
        started = build == self.installed and self.torch.gpus
        new_enough = started or not driver or driver[0] >= build.oldest_driver
        return bool(new_enough) and all(gpus.has_kernels(kernels, card) for card in self.cards)


def choose_builds(wishes: Sequence[Wish], *, one_nccl: bool) -> tuple[Build, ...] | None:
    """With the fewest changes, and then the newest. None if no release suits every machine."""
    own = [build for wish in wishes if (build := wish.installed)]
    releases = {build.release for build in own}
    agree = len(releases) == 1 and not (one_nccl and libraries_differ([w.machine for w in wishes]))
    if agree and all(wish.keeps_its_build for wish in wishes):
        return tuple(own)
    safe = {
        bad.instead
        for bad in known_faults().values()
        if bad.library == "torch"
        if any(wish.vendor and wish.machine.system == bad.system for wish in wishes)
    }

    def merit(builds: Sequence[Build]) -> tuple[object, ...]:
        kept = sum(build == wish.installed for build, wish in zip(builds, wishes, strict=True))
        release, tags = builds[0].release, {build.tag for build in builds}
        return kept, release in safe, numbers(release), -len(tags), release

    found = (
        builds
        for release in sorted({*releases, *table().releases})
        for builds in _combinations(wishes, release, one_nccl)
    )
    return max(found, key=merit, default=None)


def _combinations(
    wishes: Sequence[Wish], release: str, one_nccl: bool
) -> Iterator[tuple[Build, ...]]:
    """Around each possible build, which the other machines take too if they can."""
    options = [list(_options(wish, wishes, release)) for wish in wishes]
    for model in dict.fromkeys(build for builds in options for build in builds):

        def fits(build: Build, model: Build = model) -> bool:
            same = build.tag == model.tag or (build.nccl and build.nccl == model.nccl)
            return bool(same or not build.tag or not one_nccl)

        chosen = [
            min(
                filter(fits, builds),
                key=lambda b: (b != wish.installed, b.tag != model.tag),
                default=None,
            )
            for wish, builds in zip(wishes, options, strict=True)
        ]
        if all(chosen):
            yield tuple(filter(None, chosen))


def _options(wish: Wish, wishes: Sequence[Wish], release: str) -> Iterator[Build]:
    """The likeliest first: a tag that is in use is known to suit more than the table says."""
    own = wish.installed
    if own and own.release == release and wish.keeps_its_build:
        yield own
    builds = list(listed_builds(release, wish.torch))
    for other in wishes:
        build = other.installed
        place = [(w.machine.system, w.torch.processor, w.torch.python) for w in (wish, other)]
        if build and build.release == release and place[0] == place[1]:
            is_new = build.tag not in (listed.tag for listed in builds)
            builds += [build] if is_new else []
            builds += [] if is_listed(release) else [Build(release, installable=build.installable)]
    in_use = [w.installed.tag for w in (wish, *wishes) if w.installed]
    builds.sort(key=lambda build: in_use.index(build.tag) if build.tag in in_use else len(in_use))
    yield from filter(wish.can_install, builds)
