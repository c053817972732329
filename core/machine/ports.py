"""Who holds a port on this machine."""

import contextlib
import errno
from collections.abc import Iterable

import psutil

from ..base.addresses import parse_ip
from ..base.sockets_worker import bound_socket
from ..base.values import PortRange
from ..model.machine import BusyPort

_RESERVED = (errno.EACCES, 10013)  # the second is for Windows


def busy_ports(ports: Iterable[int]) -> tuple[BusyPort, ...]:
    return tuple(busy for port in ports if (busy := _try(port)))


def services_among(ranges: Iterable[PortRange], own_program: str) -> tuple[int, ...]:
    """The ports at which programs with another name can be reached from outside."""
    found = set()
    with contextlib.suppress(psutil.Error, OSError, RuntimeError):
        listeners = [c for c in psutil.net_connections("tcp") if c.status == psutil.CONN_LISTEN]
        addresses = [(parse_ip(c.laddr.ip), c.laddr.port) for c in listeners if c.laddr]
        found = {port for ip, port in addresses if ip and not ip.is_loopback}
    inside = (port for low, high in ranges for port in sorted(found) if low <= port <= high)
    holders = (_holder(port) or BusyPort(port) for port in inside)
    return tuple(held.port for held in holders if not held.program.startswith(own_program))


def _try(port: int) -> BusyPort | None:
    try:
        bound_socket(port).close()
    except OSError as error:
        return _holder(port) or BusyPort(port, reserved=error.errno in _RESERVED)
    return None


def _holder(port: int) -> BusyPort | None:
    with contextlib.suppress(psutil.Error, OSError, RuntimeError):
        for connection in psutil.net_connections("tcp"):
            on_port = connection.laddr and connection.laddr.port == port
            if on_port and connection.status == psutil.CONN_LISTEN and connection.pid:
                return BusyPort(port, psutil.Process(connection.pid).name()[:256], connection.pid)
    return None
