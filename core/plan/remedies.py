"""Variables that make NCCL avoid a part that fails. The ladder tries them, and the plan keeps those
that made a rung pass."""

from collections.abc import Callable
from dataclasses import dataclass

from ..backends import rdma
from ..backends.gpus import used
from ..backends.nccl import nccl_setting, release_of
from ..model import codes
from ..model.codes import FindingCode
from ..model.machine import Machine
from ..model.trial import Rung
from .layout import JobLayout

SMALL_SHARED_MEMORY_MB = 256
"""Docker gives a container 64."""


@dataclass(frozen=True)
class Remedy:
    variable: str
    value: Callable[[JobLayout, int], str | None]
    """For one machine. None where it does not apply."""
    effect: str
    """Completes "NCCL works only"."""
    answers: tuple[FindingCode, ...]
    """The errors that call for it. The first is its code when there was no such error."""
    guess_at: Rung | None = None
    """It is also tried when this rung hangs, or fails with an error that is not known."""
    suits: Callable[[Machine], bool] = lambda _: True
    """One machine must be like this, or it is not worth a guess."""
    gives_up_rdma: bool = False

    def settings(self, layout: JobLayout, index: int) -> dict[str, str]:
        value = self.value(layout, index)
        found = {} if value is None else {self.variable: value}
        if self.gives_up_rdma and any(nccl_setting(m, "NCCL_NET") for m in layout.machines):
            found["NCCL_NET"] = "Socket"
        return found


def _host_cumem(layout: JobLayout, index: int) -> str | None:
    torch = layout.machines[index].torch
    return None if torch and () < release_of(torch.nccl) < (2, 23) else "0"


def _one_port(layout: JobLayout, index: int) -> str | None:
    several = any(len(layout.rdma.wanted(n)) > 1 for n in range(len(layout.machines)))
    port = layout.rdma.best_pair(index)
    return rdma.selector([port]) if port and several and layout.rdma.ready else None


def _gid_index(layout: JobLayout, index: int) -> str | None:
    """The user's own, if it is valid, since a port can have addresses in several networks."""
    ports = layout.rdma.wanted(index) if layout.rdma.ready else []
    own = nccl_setting(layout.machines[index], "NCCL_IB_GID_INDEX").strip()
    if ports and own.isdecimal() and not any(rdma.lacks_gid(port, own) for port in ports):
        return own
    return rdma.common_gid_index(ports)


def has_little_shared_memory(machine: Machine) -> bool:
    free = machine.shared_memory_mb
    return free is not None and free < SMALL_SHARED_MEMORY_MB


_IN_ORDER = (
    Remedy(
        "NCCL_P2P_DISABLE",
        lambda *_: "1",
        "without direct transfers between GPUs",
        (codes.NCCL_P2P_BROKEN,),
        guess_at="nccl-local",
        suits=lambda machine: len(used(machine)) > 1,
    ),
    Remedy(
        "NCCL_CUMEM_HOST_ENABLE",
        _host_cumem,
        "without cuMem host memory",
        (codes.NCCL_CUMEM_BROKEN, codes.NCCL_SHM_BROKEN),
    ),
    Remedy(
        "NCCL_CUMEM_ENABLE",
        lambda *_: "0",
        "without cuMem device memory",
        (codes.NCCL_CUMEM_BROKEN,),
    ),
    Remedy(
        "NCCL_SHM_DISABLE",
        lambda *_: "1",
        "without shared memory",
        (codes.NCCL_SHM_BROKEN, codes.SHARED_MEMORY_FULL),
        guess_at="nccl-local",
        suits=has_little_shared_memory,
    ),
    Remedy("NCCL_NVLS_ENABLE", lambda *_: "0", "without NVLink SHARP", (codes.NCCL_NVLS_BROKEN,)),
    Remedy(
        "NCCL_IB_HCA",
        _one_port,
        "over one RDMA port of each machine, so it cannot use the speed of the others",
        (codes.NCCL_IB_BROKEN,),
        guess_at="nccl",
    ),
    Remedy(
        "NCCL_IB_GID_INDEX",
        _gid_index,
        "with the RoCE v2 address of its RDMA adapter",
        (codes.NCCL_IB_BROKEN,),
        guess_at="nccl",
    ),
    Remedy(
        "NCCL_NET",
        lambda *_: "Socket",
        "over its own sockets",
        (codes.NCCL_PLUGIN_BROKEN,),
        gives_up_rdma=True,
    ),
    Remedy(
        "NCCL_IB_DISABLE",
        lambda *_: "1",
        "without InfiniBand or RoCE",
        (codes.NCCL_IB_BROKEN, codes.MEMLOCK_TOO_LOW),
        guess_at="nccl",
        suits=lambda machine: bool(rdma.active_ports(machine)),
        gives_up_rdma=True,
    ),
)
REMEDIES = {remedy.variable: remedy for remedy in _IN_ORDER}
"""Of two for one error, the first costs less speed."""
