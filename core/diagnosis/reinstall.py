"""Commands that install another torch, and keep its build for the GPU."""

import re

from ..model.machine import Machine, Torch
from ..systems.traits import TRAITS

_BUILDS = "https://download.pytorch.org/whl"
"""Without this, pip takes the CPU build on Windows, and one fixed version of CUDA on Linux."""


def pip(machine: Machine, *arguments: str) -> str:
    return TRAITS[machine.system].command(machine.python, "-m", "pip", *arguments)


def release_of(torch: Torch | None) -> str:
    return torch.version.partition("+")[0] if torch else ""


def gpu_build_of(torch: Torch | None) -> str:
    """Such as cu128 or rocm6.4. A peer's text must not become an option or an address for pip."""
    if torch is None:
        return ""
    tags = (torch.version.partition("+")[2], "cu" + torch.cuda.replace(".", ""))
    return next((tag for tag in tags if re.fullmatch(r"cu[0-9]{2,3}|rocm[0-9.]{3,7}", tag)), "")


def install_torch(machine: Machine, release: Torch | None, build: Torch | None) -> str:
    """The release of one torch, or else the latest, in the build of another."""
    number, tag = release_of(release), gpu_build_of(build)
    wanted = ["-U", "torch"]
    if re.fullmatch(r"[0-9.]+", number):
        wanted = [f"torch=={number}+{tag}" if tag else f"torch=={number}"]
    return pip(machine, "install", *wanted, *(["--index-url", f"{_BUILDS}/{tag}"] if tag else []))


def install_like(machine: Machine, other: Torch | None) -> str:
    """Another machine's torch. Its build is known to exist, but must be for this kind of GPU."""
    own, theirs = gpu_build_of(machine.torch), gpu_build_of(other)
    fits = own[:2] == theirs[:2] or not (machine.torch and machine.torch.version)
    return install_torch(machine, other, other if fits else machine.torch)
