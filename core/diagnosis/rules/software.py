"""The systems, and the torch builds in the training interpreters."""

from collections.abc import Iterator

from ...backends import GLOO, gpus
from ...backends.gloo import gloo_choice
from ...backends.nccl import nccl_obstacle
from ...base.text import listed, numbers
from ...model import codes
from ...model.findings import Finding, Fix
from ...model.machine import Machine
from ...systems.traits import TRAITS
from .. import wsl
from ..known_builds import known_fault, other_build
from ..reinstall import install_like, install_torch, release_of
from ..rule import rule
from ..situation import Situation
from .gpus import cuda_build_fix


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
    present = next((m.torch for m in s.machines if _release(m)), None)
    for index, machine in enumerate(s.machines):
        if machine.torch and not machine.torch.version:
            absent = "No module named 'torch'" in machine.torch.error
            problem = "has no torch" if absent else "cannot import torch"
            yield s.finding(
                codes.TORCH_MISSING,
                index,
                f"The training interpreter on {machine.label}, {machine.python}, {problem}.",
                [f"Importing it gave: {machine.torch.error}"],
                Fix(
                    "Choose the Python that you train with (on the wizard's first page, or with "
                    "--python), or install torch in this one.",
                    (install_like(machine, present),),
                ),
            )


@rule()
def backends(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        if not (torch := machine.torch) or not torch.version:
            continue
        start = f"The torch on {machine.label}, {torch.version},"
        evidence = [f"Its backends are: {listed(torch.backends) or 'none'}."]
        fix = Fix("Install another version of torch.", (install_torch(machine, None, torch),))
        asked = any(other.preferences.backend for other in s.machines)
        cpu_build = gpus.trouble(machine) == "cpu-build"
        lacks_it = s.backend.uses_gpus and s.backend.name not in torch.backends
        if lacks_it and (asked or not cpu_build):  # which has a finding of its own
            summary = f"The job needs NCCL, but {nccl_obstacle(machine)}."
            advice = Fix('Use init_process_group("gloo"), or a CUDA build of torch on Linux.')
            if cpu_build and TRAITS[machine.system].has_nccl:
                advice = cuda_build_fix(s, index)
            yield s.finding(codes.BACKEND_UNAVAILABLE, index, summary, evidence, advice)
        if not s.uses(GLOO):
            continue
        if GLOO.name not in torch.backends:
            summary = f"{start} was built without gloo."
            yield s.finding(codes.BACKEND_UNAVAILABLE, index, summary, evidence, fix)
        elif gloo_choice(machine).error and all(pick.error for pick in torch.gloo_picks):
            summary = f"{start} has a gloo that cannot open any adapter."
            evidence = [f"A one-rank init failed: {gloo_choice(machine).error}"]
            if bad := known_fault(machine, "gloo-device"):
                evidence, fix = [*evidence, bad.evidence], other_build(bad, machine)
            yield s.finding(codes.BACKEND_UNAVAILABLE, index, summary, evidence, fix)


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


@rule(suspect=True)
def torch_versions(s: Situation) -> Iterator[Finding]:
    releases = list(filter(None, map(_release, s.machines)))
    usual = max(sorted(releases, key=numbers, reverse=True), key=releases.count, default="")
    evidence = [f"{m.label} has torch {m.torch.version}." for m in s.machines if m.torch]
    for index, machine in enumerate(s.machines):
        if _release(machine) not in ("", usual):
            summary = (
                f"{machine.label} has torch {_release(machine)}, and other machines have {usual}. "
                "Different versions can hang, or fail with misleading errors."
            )
            fix = Fix(
                "Install the same version on every machine.",
                (install_like(machine, next(m.torch for m in s.machines if _release(m) == usual)),),
                (install_torch(machine, machine.torch, machine.torch),),
            )
            yield s.finding(codes.TORCH_VERSION_MISMATCH, index, summary, evidence, fix, "warning")
