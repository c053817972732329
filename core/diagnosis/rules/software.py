"""The systems, and the torch builds in the training interpreters."""

from collections.abc import Iterator

from msgspec.structs import replace

from ...backends import GLOO, gpus
from ...backends.gloo import gloo_choice, gloo_is_broken
from ...backends.nccl import libraries_differ, nccl_obstacle
from ...base.text import listed
from ...model import codes
from ...model.findings import Finding, Fix
from ...model.machine import Machine
from ...systems.traits import TRAITS
from .. import wsl
from ..known_builds import known_fault, release_of
from ..reinstall import install_fix, to_change
from ..rule import rule
from ..situation import Situation


def _release(machine: Machine) -> str:
    return release_of(machine.torch)


@rule(certain=True)
def one_system(s: Situation) -> Iterator[Finding]:
    if len({machine.system for machine in s.machines}) < 2:
        return
    evidence = [f"{machine.label} runs {TRAITS[machine.system].title}." for machine in s.machines]
    evidence.append("Gloo has a different transport on each, and NCCL does not exist on Windows.")
    for index, machine in enumerate(s.machines):
        if TRAITS[machine.system].has_wsl:
            yield s.finding(
                codes.PLATFORM_MISMATCH,
                index,
                "Windows and Linux cannot train together, with any settings.",
                evidence,
                Fix(
                    f"Run the job in WSL2 on {machine.label}. Install it; {wsl.MIRROR}; run wsl "
                    "--shutdown; then run unhang inside it. On Windows 10, install the same "
                    "system on every machine instead.",
                    ("wsl --install",),
                ),
            )


@rule()
def torch_present(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        if machine.torch and not machine.torch.version:
            absent = "No module named 'torch'" in machine.torch.error
            problem = "has no torch" if absent else "cannot import torch"
            choose = "Choose the Python that you train with, in the wizard or with --python. Or:"
            fix = install_fix(s, index)
            yield s.finding(
                codes.TORCH_MISSING,
                index,
                f"The training interpreter on {machine.label}, {machine.where_python}, {problem}.",
                [f"Importing it gave: {machine.torch.error}"],
                replace(fix, summary=f"{choose} {fix.summary}"),
            )


@rule()
def backends(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        if not (torch := machine.torch) or not torch.version:
            continue
        start = f"The torch on {machine.label}, {torch.version},"
        evidence = [f"Its backends are: {listed(torch.backends) or 'none'}."]
        asked = any(other.preferences.backend for other in s.machines)
        cpu_build = gpus.trouble(machine) == "cpu-build"
        lacks_it = s.backend.uses_gpus and s.backend.name not in torch.backends
        if lacks_it and (asked or not cpu_build):  # which has a finding of its own
            summary = f"The job needs NCCL, but {nccl_obstacle(machine)}."
            advice = Fix('Use init_process_group("gloo"), or a CUDA build of torch on Linux.')
            if cpu_build and TRAITS[machine.system].has_nccl:
                advice = install_fix(s, index)
            yield s.finding(codes.BACKEND_UNAVAILABLE, index, summary, evidence, advice)
        if not (s.uses(GLOO) and gloo_is_broken(machine)):
            continue
        summary = f"{start} was built without gloo."
        if GLOO.name in torch.backends:
            summary = f"{start} has a gloo that cannot open any adapter."
            evidence = [f"A one-rank init failed: {gloo_choice(machine).error}"]
            evidence += [bad.evidence] if (bad := known_fault(machine, "gloo-device")) else []
        yield s.finding(codes.BACKEND_UNAVAILABLE, index, summary, evidence, install_fix(s, index))


@rule()
def libuv(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        if not machine.torch or machine.torch.libuv is not False:
            continue
        start, told = f"The torch on {machine.label}", machine.variables.get("USE_LIBUV")
        evidence = ["Opening a libuv store failed.", "torchrun asks for one whatever USE_LIBUV is."]
        if told == "1" or (told is None and machine.torch.libuv_by_default):
            summary = f"{start} asks for the libuv store, but was built without it."
            fix = s.set_variable(index, "USE_LIBUV", 0)
            yield s.finding(codes.LIBUV_MISSING, index, summary, evidence, fix)
        else:
            summary = f"{start} was built without the libuv store, so torchrun fails there."
            fix = Fix("Start the job with the launch script, which does not use torchrun.")
            yield s.finding(codes.LIBUV_MISSING, index, summary, evidence, fix, "info")


def _mismatch(s: Situation, index: int | None, summary: str) -> Finding:
    evidence = [
        f"{m.label} has torch {m.torch.version}." for m in s.machines if m.torch and _release(m)
    ]
    fix = install_fix(s, index or 0)
    return s.finding(codes.TORCH_VERSION_MISMATCH, index, summary, evidence, fix, "warning")


def _releases(s: Situation) -> set[str]:
    return set(filter(None, map(_release, s.machines)))


@rule(suspect=True)
def torch_versions(s: Situation) -> Iterator[Finding]:
    """A machine whose build has a fault is told so by another rule."""
    if len(_releases(s)) < 2:
        return
    harm = "Different versions can hang, or fail with misleading errors."
    if s.builds is None:
        yield _mismatch(s, None, f"The machines have torch {listed(sorted(_releases(s)))}. {harm}")
    for index in (index for index in to_change(s) if s.wishes[index].keeps_its_build):
        own = _release(s.machines[index])
        others = listed(sorted(_releases(s) - {own}))
        summary = f"{s.label(index)} has torch {own}, and other machines have {others}. {harm}"
        yield _mismatch(s, index, summary)


@rule()
def changes_with_the_others(s: Situation) -> Iterator[Finding]:
    is_told = len(_releases(s)) > 1 or (s.backend.uses_gpus and libraries_differ(s.machines))
    for index in to_change(s) if all(m.torch for m in s.machines) and not is_told else ():
        if s.wishes[index].keeps_its_build:
            summary = f"Another machine needs another torch, so {s.label(index)} must change too."
            yield replace(_mismatch(s, index, summary), severity="info")
