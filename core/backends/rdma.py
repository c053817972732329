"""Which RDMA ports NCCL takes. It goes by NCCL_IB_HCA alone, and never by NCCL_SOCKET_IFNAME."""

from collections.abc import Sequence

from ..model.machine import Machine, RdmaPort
from .nccl import nccl_setting, release_of

FINDS_GID_INDEX = (2, 21)
"""From this release on, NCCL looks for each port's entry, and NVIDIA advises against setting it."""
_TCP_ONLY = {"NCCL_IB_DISABLE": "1", "NCCL_NET": "socket"}


def active_ports(machine: Machine) -> list[RdmaPort]:
    return [port for port in machine.rdma if port.active]


def selected_ports(machine: Machine, pattern: str | None = None) -> list[RdmaPort]:
    """By this value of NCCL_IB_HCA, or else by the current one."""
    pattern = nccl_setting(machine, "NCCL_IB_HCA") if pattern is None else pattern
    excluding, pattern = pattern.startswith("^"), pattern.removeprefix("^")
    exact, pattern = pattern.startswith("="), pattern.removeprefix("=")
    entries = [[*entry.split(":"), ""][:2] for entry in pattern.split(",") if entry.strip(":")]

    def is_listed(port: RdmaPort) -> bool:
        return not entries or any(
            (port.device == name if exact else port.device.startswith(name))
            and number.strip() in ("", port.number)
            for name, number in entries
        )

    return [port for port in active_ports(machine) if is_listed(port) != excluding]


def selector(ports: Sequence[RdmaPort]) -> str:
    """The value of NCCL_IB_HCA for exactly these."""
    return "=" + ",".join(port.name for port in ports)


def turned_off_by(machine: Machine) -> list[str]:
    """The variables that keep NCCL to TCP."""
    return [n for n, off in _TCP_ONLY.items() if nccl_setting(machine, n).strip().lower() == off]


def finds_gid_index(machine: Machine) -> bool:
    release = release_of(machine.torch.nccl if machine.torch else "")
    return not release or release >= FINDS_GID_INDEX


def lacks_gid(port: RdmaPort, index: str) -> bool:
    """Whether this value of NCCL_IB_GID_INDEX misses the port's RoCE v2 addresses."""
    is_set = index.strip().isdecimal() and port.gid_index is not None
    return is_set and int(index) not in (port.gid_index, *port.gids)


def common_gid_index(ports: Sequence[RdmaPort]) -> str | None:
    """The variable has one value for all of a machine's ports."""
    indices = {port.gid_index for port in ports} - {None}
    return str(indices.pop()) if len(indices) == 1 else None
