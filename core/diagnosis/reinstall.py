"""The advice to install another torch, from the one choice of builds."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..backends import gpus
from ..base.text import listed
from ..model.findings import Fix
from ..model.machine import Machine
from ..systems.traits import TRAITS
from .build_choice import Wish, choose_builds
from .known_builds import Build
from .situation import Situation

_BUILDS = "https://download.pytorch.org/whl"
"""Without this, pip takes the CPU build on Windows, and one fixed version of CUDA on Linux."""


def pip(machine: Machine, *arguments: str) -> str:
    inside = (box.engine, "exec", box.name) if (box := machine.container) else ()
    return TRAITS[machine.system].command(*inside, machine.python, "-m", "pip", *arguments)


def to_change(s: Situation) -> list[int]:
    """The machines that need another build."""
    return [n for n, build in enumerate(s.builds or ()) if build != s.wishes[n].installed]


def install_fix(s: Situation, index: int) -> Fix:
    if s.builds is None:
        return Fix(" ".join(_why_there_is_none(s)))
    machine, build, own = s.machines[index], s.builds[index], s.wishes[index].installed
    others = [f"{s.builds[n].name} on {s.label(n)}" for n in to_change(s) if n != index]
    if build == own:
        return Fix(f"Keep this build{f', and install torch {listed(others)}' if others else ''}.")
    too = f" The job also needs {listed(others[:4])}." if others else ""
    undo = (_install(machine, own),) if own and own.installable else ()
    return Fix(f"Install torch {build.name}.{too}", (_install(machine, build),), undo)


def _install(machine: Machine, build: Build) -> str:
    index = ["--index-url", f"{_BUILDS}/{build.tag}"] if build.tag else []
    return pip(machine, "install", f"torch=={build.name}", *index)


def _why_there_is_none(s: Situation) -> Iterator[str]:
    yield "No build of torch that unhang knows suits every machine."
    yield from (f"{machine.label} has {_needs(machine)}." for machine in s.machines[:4])
    wishes = s.wishes
    new_driver = [Wish(replace(w.machine, gpu_driver="9999"), w.broken, w.proven) for w in wishes]
    usual_python = [
        Wish(replace(w.machine, torch=replace(w.torch, python="3.12")), w.broken, w.proven)
        for w in wishes
    ]
    if choose_builds(new_driver, one_nccl=s.needs_one_nccl):
        yield "With a current NVIDIA driver on each there is one."
    elif choose_builds(usual_python, one_nccl=s.needs_one_nccl):
        yield "With Python 3.12 on each there is one."
    elif any(w.vendor == "rocm" or (w.installed and not w.installed.installable) for w in wishes):
        yield "Install one release on all, from the place that the build for this GPU came from."


def _needs(machine: Machine) -> str:
    cards = (f"{g.name} ({g.architecture})".removesuffix(" ()") for g in gpus.installed(machine))
    driver = [f"driver {machine.gpu_driver}"] if machine.gpu_driver else []
    python = [f"Python {machine.torch.python}"] if machine.torch and machine.torch.python else []
    return listed([*cards, *driver, *python, TRAITS[machine.system].title])
