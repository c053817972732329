"""GPUs: their driver, the build of torch for them, and the variables that hide them."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ...backends import gpus
from ...base.text import counted, listed
from ...model import codes
from ...model.findings import Finding, Fix
from ...model.machine import IN_A_CONTAINER, Machine, Torch
from ...systems.traits import TRAITS
from ..reinstall import install_fix
from ..rule import rule
from ..situation import Situation


@rule()
def gpus_usable(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        trouble = gpus.trouble(machine)
        unwanted = not s.backend.uses_gpus and trouble in ("absent", "hidden")
        if trouble and machine.torch and not unwanted:
            found = _FINDINGS[trouble](s, index, machine, machine.torch)
            yield found if s.backend.uses_gpus else replace(found, severity="warning")


def _absent(s: Situation, index: int, machine: Machine, torch: Torch) -> Finding:
    summary = f"NCCL was asked for, but {machine.label} has no GPU."
    evidence = ["nvidia-smi is missing, or lists none.", *_seen(machine)]
    fix = Fix('Install the GPU\'s driver, or use init_process_group("gloo").')
    return s.finding(codes.GPU_MISSING, index, summary, evidence, fix)


def _driver(s: Situation, index: int, machine: Machine, torch: Torch) -> Finding:
    summary = f"nvidia-smi fails on {machine.label}: {machine.gpu_driver_error}"
    advice = "Restart the machine, which loads a driver that was upgraded."
    if machine.enclosure in IN_A_CONTAINER:
        advice = "Restart the container. If nvidia-smi also fails outside it, restart the machine."
    fix = Fix(f"{advice} If nvidia-smi still fails, install the NVIDIA driver again.")
    if machine.gpu_may_be_off:
        fix = Fix(
            "If the machine is in an integrated or power-saving graphics mode, the card is "
            "off. Choose the hybrid mode, with prime-select on-demand or in the maker's own "
            f"program. Otherwise: {fix.summary}"
        )
    evidence = ["NCCL reads the GPUs through the same library as nvidia-smi.", *_seen(machine)]
    return s.finding(codes.GPU_DRIVER, index, summary, evidence, fix)


def _cpu_build(s: Situation, index: int, machine: Machine, torch: Torch) -> Finding:
    kind = "ROCm" if torch.hip else "CPU"
    summary = f"{machine.label} has a GPU, but its torch, {torch.version}, is a {kind} build."
    return s.finding(codes.TORCH_CPU_BUILD, index, summary, _seen(machine), install_fix(s, index))


def _hidden(s: Situation, index: int, machine: Machine, torch: Torch) -> Finding:
    summary = f"{_hiding(machine)} hides every GPU of {machine.label}."
    fix = _show_all(s, index, "To train on the CPU instead, run unhang with --backend gloo.")
    return s.finding(codes.GPU_MISSING, index, summary, _seen(machine), fix)


def _no_start(s: Situation, index: int, machine: Machine, torch: Torch) -> Finding:
    summary = f"Torch, built for CUDA {torch.cuda}, cannot use the GPU of {machine.label}."
    fix = Fix("Update the driver, and restart the machine.")
    if not s.wishes[index].keeps_its_build:
        fix = install_fix(s, index)
        fix = replace(fix, summary=f"The driver is too old for this build. {fix.summary}")
    return s.finding(codes.GPU_MISSING, index, summary, _seen(machine), fix)


def _unsupported(s: Situation, index: int, machine: Machine, torch: Torch) -> Finding:
    cards = [gpu for gpu in gpus.used(machine) if not gpus.has_kernels(torch, gpu)]
    names = listed(f"{gpu.name} ({gpu.architecture})" for gpu in cards)
    summary = f"The torch on {machine.label}, {torch.version}, has no kernels for its {names}."
    evidence = [f"It was built for {listed(torch.architectures)}."]
    fix = install_fix(s, index)
    good = [
        str(number)
        for number, gpu in enumerate(gpus.installed(machine))
        if gpu.architecture and gpus.has_kernels(torch, gpu)
    ]
    if good and (s.builds is None or s.wishes[index].keeps_its_build):
        name = next(iter(gpus.hiding(machine)), "CUDA_VISIBLE_DEVICES")
        advice = "Use only the GPUs that this torch supports."
        fix = s.set_variable(index, name, ",".join(good), advice)
    return s.finding(codes.GPU_UNSUPPORTED, index, summary, evidence, fix)


_FINDINGS: dict[gpus.Trouble, Callable[[Situation, int, Machine, Torch], Finding]] = {
    "absent": _absent,
    "driver": _driver,
    "cpu-build": _cpu_build,
    "hidden": _hidden,
    "no-start": _no_start,
    "unsupported": _unsupported,
}


def _seen(machine: Machine) -> Iterator[str]:
    if cards := gpus.installed(machine):
        names = listed(f"GPU {number}, {gpu.name}" for number, gpu in enumerate(cards))
        driver = f" Its driver is {machine.gpu_driver}." if machine.gpu_driver else ""
        yield f"{machine.label} has {names}.{driver}"
    if machine.torch and machine.torch.cuda_error:
        yield f"Starting CUDA gave: {machine.torch.cuda_error}"


def _hiding(machine: Machine) -> str:
    return listed(f'{name}="{value}"' for name, value in gpus.hiding(machine).items())


def _show_all(s: Situation, index: int, otherwise: str) -> Fix:
    names = gpus.hiding(s.machines[index])
    fixes = [s.set_variable(index, name, None) for name in names]
    return Fix(
        f"Unset {listed(names)}. {otherwise}",
        tuple(command for fix in fixes for command in fix.commands),
        tuple(command for fix in fixes for command in fix.undo),
    )


@rule()
def gpu_for_each_rank(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines if s.backend.uses_gpus else ()):
        ranks, count = len(s.slots[index].ranks or ()), gpus.capacity(machine)
        hidden = len(gpus.installed(machine)) - count if gpus.hiding(machine) else 0
        if not machine.torch or not count:
            continue
        if count < ranks:
            summary = (
                f"{machine.label} starts {ranks} ranks on {counted(count, 'GPU')}, "
                "and NCCL needs a GPU for each."
            )
            evidence = [*_seen(machine)]
            fix = Fix(f"Start {counted(count, 'rank')} on {machine.label}, as the plan does.")
            if count + hidden >= ranks:
                summary += f" {_hiding(machine)} hides the others."
                fix = _show_all(s, index, f"Or: {fix.summary}")
            yield s.finding(codes.GPU_SHARED, index, summary, evidence, fix)
        elif hidden > 0 and not machine.torch.shares_gpu:
            summary = f"{_hiding(machine)} hides {counted(hidden, 'GPU')} of {machine.label}."
            fix = _show_all(s, index, "If you hid them on purpose, there is nothing to do.")
            yield s.finding(codes.GPU_UNUSED, index, summary, _seen(machine), fix, "info")


@rule()
def gpu_beside_none(s: Situation) -> Iterator[Finding]:
    """Without --backend, one machine that has no GPU puts the whole job on the CPU."""
    if any(machine.preferences.backend for machine in s.machines):
        return
    without = [m.label for m in s.machines if m.torch and not gpus.has_gpu(m)]
    for index, machine in enumerate(s.machines if without else ()):
        if gpus.has_gpu(machine):
            summary = (
                f"{machine.label} has a GPU, but none was found on {listed(without)}, "
                "so the job was planned with gloo on the CPU."
            )
            advice = f"If {listed(without)} should have a GPU, check nvidia-smi there."
            if TRAITS[machine.system].has_nccl:
                advice += " A script that asks for NCCL fails without one."
            fix = Fix(f"{advice} Training on {machine.label} alone is probably faster.")
            yield s.finding(codes.GPU_UNUSED, index, summary, _seen(machine), fix, "warning")
