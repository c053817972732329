"""The builds of torch that can be installed, from `resources/builds.toml`."""

import functools
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources

import msgspec

from ..base.text import numbers
from ..base.values import Value
from ..model.machine import Machine, Torch
from ..signatures.known_faults import KnownFault, known_faults

_TAG = re.compile(r"cu[0-9]{2,3}|rocm[0-9]{1,2}(\.[0-9]{1,2}){1,2}")


class _Cuda(Value, frozen=True, forbid_unknown_fields=True):
    driver: int
    x86_64: tuple[int, ...]
    aarch64: tuple[int, ...] = ()


class _Release(Value, frozen=True, forbid_unknown_fields=True):
    python: tuple[int, int]
    nccl: dict[str, str]
    arm: bool = False


class _Table(Value, frozen=True, forbid_unknown_fields=True):
    cuda: dict[str, _Cuda]
    releases: dict[str, _Release]


@dataclass(frozen=True)
class Build:
    release: str
    tag: str = ""
    """Such as cu128 or rocm6.4. Empty for a build that needs no GPU."""
    kernels: tuple[str, ...] = ()
    nccl: str = ""
    installable: bool = True
    """It is on pytorch.org. A peer's text must not become an option or an address for pip."""

    @property
    def name(self) -> str:
        return f"{self.release}+{self.tag}" if self.tag else self.release

    @property
    def oldest_driver(self) -> int:
        """A driver runs every CUDA of its major version."""
        alike = (cuda.driver for tag, cuda in table().cuda.items() if tag[:4] == self.tag[:4])
        return next(alike, 0)


@functools.cache
def table() -> _Table:
    source = resources.files("unhang.resources").joinpath("builds.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(source), _Table)


def release_of(torch: Torch | None) -> str:
    return torch.version.partition("+")[0] if torch else ""


def installed_build(torch: Torch | None) -> Build | None:
    if not torch or not torch.version:
        return None
    release, _, tag = torch.version.partition("+")
    if tag in ("", "cpu"):
        tag = f"cu{torch.cuda.replace('.', '')}" if torch.cuda else "rocm" if torch.hip else ""
    usual = re.fullmatch(r"[0-9.]{1,12}", release) and (not tag or _TAG.fullmatch(tag))
    return Build(release, tag, torch.architectures, torch.nccl_built or torch.nccl, bool(usual))


def is_listed(release: str) -> bool:
    return _row(release) is not None


def listed_builds(release: str, torch: Torch) -> Iterator[Build]:
    """Those for this interpreter: the CUDA builds from the newest, and then the one for the CPU."""
    row, python = _row(release), numbers(torch.python)[1:2]
    if not row or (python and not row.python[0] <= python[0] <= row.python[1]):
        return
    for tag, nccl in reversed(row.nccl.items()):
        cuda = table().cuda[tag]
        if kernels := cuda.aarch64 * row.arm if torch.processor == "aarch64" else cuda.x86_64:
            yield Build(release, tag, tuple(f"sm_{number}" for number in kernels), nccl)
    yield Build(release)


def known_fault(machine: Machine, name: str, release: str = "") -> KnownFault | None:
    """Of this release, or else of the installed one."""
    fault = known_faults()[name]
    has_it = fault.system == machine.system and fault.is_in(release or release_of(machine.torch))
    return fault if has_it else None


def _row(release: str) -> _Release | None:
    if not re.fullmatch(r"[0-9.]{1,12}", release):
        return None
    rows = table().releases.items()
    return next((row for name, row in rows if numbers(name)[:2] == numbers(release)[:2]), None)
