"""The InfiniBand and RoCE ports, as Linux shows them in /sys."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..base.addresses import canonical, needs_scope, parse_ip, version
from ..base.files import read_or_nothing
from ..base.values import MAX_PROCS
from ..model.machine import Adapter, RdmaPort

_CAP_IPC_LOCK = 1 << 14


def rdma_ports(adapters: Sequence[Adapter], root: Path = Path("/")) -> tuple[RdmaPort, ...]:
    folders = sorted(root.glob("sys/class/infiniband/*/ports/*"))[:MAX_PROCS]
    return tuple(_port(folder, adapters, root) for folder in folders)


def memlock_kb() -> int | None:
    """None if this process may lock any amount."""
    rights = re.search(r"CapEff:\s+(\w+)", read_or_nothing("/proc/self/status"))
    limit = re.search(r"Max locked memory +(\d+)", read_or_nothing("/proc/self/limits"))
    is_exempt = rights and int(rights[1], 16) & _CAP_IPC_LOCK
    return int(limit[1]) // 2**10 if limit and not is_exempt else None


def _port(folder: Path, adapters: Sequence[Adapter], root: Path) -> RdmaPort:
    device, gids = folder.parent.parent, _routable_gids(folder)
    first = next((index for index, address in gids.items() if version(address) == 4), None)
    # The entry names the VLAN or bond that has the address. The device names only the socket.
    names = [
        read_or_nothing(folder / f"gid_attrs/ndevs/{first}").strip(),
        *(a.name for a in adapters for own in a.addresses if own.ip in gids.values()),
        read_or_nothing(folder / "gid_attrs/ndevs/0").strip(),
        *sorted(path.name for path in device.glob("device/net/*"))[int(folder.name) - 1 :],
    ]
    files = [path.name for path in device.glob("device/infiniband_verbs/*")] or ["uverbs*"]
    gigabits = re.match(r"[0-9]+(\.[0-9])?", read_or_nothing(folder / "rate"))
    return RdmaPort(
        name=f"{device.name}:{folder.name}",
        gid_index=first,
        gids=tuple(gids),
        active=read_or_nothing(folder / "state").startswith("4:"),
        adapter=next(filter(None, names), ""),
        speed_mbps=int(float(gigabits[0]) * 1000) if gigabits else None,
        infiniband=read_or_nothing(folder / "link_layer").startswith("InfiniBand"),
        can_open=any(
            os.access(f, os.R_OK | os.W_OK) for f in root.glob(f"dev/infiniband/{files[0]}")
        ),
    )


def _routable_gids(port: Path) -> dict[int, str]:
    """The address in each RoCE v2 entry that is not link-local."""
    found = {}
    for entry in port.glob("gids/*"):
        if read_or_nothing(port / "gid_attrs/types" / entry.name).startswith("RoCE v2"):
            address = canonical(read_or_nothing(entry).strip())
            if parse_ip(address) and address != "::" and not needs_scope(address):
                found[int(entry.name)] = address
    return dict(sorted(found.items())[:MAX_PROCS])
