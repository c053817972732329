"""The loaded libraries, the threads, the files and the network of another process."""

import contextlib
import ipaddress
import os
import sys
from pathlib import Path
from typing import NamedTuple

import psutil


class End(NamedTuple):
    ip: str
    port: int


class Socket(NamedTuple):
    laddr: End
    raddr: End | None
    status: str
    resent: int = 0
    """How often its oldest packet has been sent again, where the system says."""


if sys.platform == "linux":
    _STATES = {1: psutil.CONN_ESTABLISHED, 2: psutil.CONN_SYN_SENT, 10: psutil.CONN_LISTEN}

    def tcp_sockets(pid: int) -> list[Socket]:
        """psutil reads only this process's own network, and so not a container's."""
        own, found = set(), []
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                own.add(os.readlink(descriptor))
        for table in filter(Path.exists, (Path(f"/proc/{pid}/net", t) for t in ("tcp", "tcp6"))):
            for row in map(str.split, table.read_text().splitlines()[1:]):
                if f"socket:[{row[9]}]" in own:
                    near, far, state = _end(row[1]), _end(row[2]), int(row[3], 16)
                    status = _STATES.get(state, psutil.CONN_CLOSING)
                    found.append(Socket(near, far if far.port else None, status, int(row[6], 16)))
        return found

    def _end(text: str) -> End:
        words, port = text.split(":")
        numbers = (int(words[at : at + 8], 16) for at in range(0, len(words), 8))
        packed = b"".join(number.to_bytes(4, sys.byteorder) for number in numbers)
        return End(str(ipaddress.ip_address(packed)), int(port, 16))

    def file_of(pid: int, path: str) -> Path:
        """Where this process finds what another, perhaps in a container, calls `path`."""
        return Path(f"/proc/{pid}/{'root' if path.startswith('/') else 'cwd/'}{path}")

    def libraries(process: psutil.Process) -> str:
        # psutil would measure every mapping, which takes long in a large process.
        return Path(f"/proc/{process.pid}/maps").read_text(errors="replace")

    def thread_names(process: psutil.Process) -> frozenset[str]:
        names = Path(f"/proc/{process.pid}/task").glob("*/comm")
        return frozenset(name.read_text(errors="replace").strip() for name in names)

    def has_own_network(pid: int) -> bool:
        """As in a container, where an address means something else than here."""
        with contextlib.suppress(OSError):
            return not Path(f"/proc/{pid}/ns/net").samefile("/proc/self/ns/net")
        return False

else:

    def tcp_sockets(pid: int) -> list[Socket]:
        return [
            Socket(End(*s.laddr), End(*s.raddr) if s.raddr else None, s.status)
            for s in psutil.Process(pid).net_connections("tcp")
            if s.laddr
        ]

    def file_of(pid: int, path: str) -> Path:
        return Path(path)

    def libraries(process: psutil.Process) -> str:
        maps = getattr(process, "memory_maps", list)()
        return "\n".join(f" {mapping.path}" for mapping in maps)

    def thread_names(process: psutil.Process) -> frozenset[str]:
        return frozenset()

    def has_own_network(pid: int) -> bool:
        return False
