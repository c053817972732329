"""What is in the way of a job on this machine."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import os
import re
import shutil
import socket
import struct
import sys
from typing import Callable, Sequence

from . import commands
from .plan import Node, Plan


class Refusal(Exception):
    def __init__(self, reason: str, status: int = 1) -> None:
        super().__init__(reason)
        self.status = status


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _packed_addresses(node: Node) -> list[bytes]:
    """Those of the planned interface, in the planned family."""
    six = ":" in node.address
    if sys.platform == "win32":
        luid, table = ctypes.create_string_buffer(8), ctypes.c_void_p()
        library = ctypes.windll.iphlpapi
        library.ConvertInterfaceAliasToLuid(node.interface, luid)
        library.GetUnicastIpAddressTable(int(family_of(node.address)), ctypes.byref(table))
        start = table.value or 0
        count = ctypes.c_uint32.from_address(start).value
        rows = [ctypes.string_at(start + 8 + 80 * n, 80) for n in range(count)]
        return [row[8:24] if six else row[4:8] for row in rows if row[32:40] == luid.raw]
    else:
        import fcntl

        ipv4 = bytes(4) if six else socket.inet_aton(node.address)
        query = struct.pack("16sH2x4s16x", os.fsencode(node.interface), socket.AF_INET, ipv4)
        with socket.socket() as probe:
            if not struct.unpack_from("H", fcntl.ioctl(probe, 0x8913, query), 16)[0] & 0x40:
                where = f"{node.interface} is down on {node.label}"
                raise Refusal(f"{where}. Check its cable or its Wi-Fi.")
            if not six:  # the planned one, or else the first
                return [fcntl.ioctl(probe, 0x8915, query)[20:24]]
        with open("/proc/net/if_inet6") as file:
            lines = map(str.split, file)
            return [bytes.fromhex(line[0]) for line in lines if line[5] == node.interface]


def follow_address(plan: Plan, say: Callable[[str], None]) -> None:
    """Puts the address that this machine has now into the plan."""
    node, found = plan.own, []
    with contextlib.suppress(OSError):
        if node.address.startswith("127.") or sys.platform == "darwin":
            return
        found = [socket.inet_ntop(family_of(node.address), a) for a in _packed_addresses(node)]
    name, old, interface = node.label, node.address, node.interface
    if old not in found:
        usable = [new for new in found if not new.startswith(("127.", "169.254.", "fe80:"))]
        if not usable:
            lacks = f"{name} no longer has {old} on an interface {interface}"
            raise Refusal(f"{lacks}. Run unhang again.")
        new = node.address = usable[0]
        say(f"{name} now has the address {new} on {interface}, not {old}, and uses that.")
        if plan.me == 0 and plan.nodes[1:] and new != plan.master:
            say(f"On the other machines, add this before the other arguments: --master {new}")
        if os.name != "nt":  # the host name may give the old address
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    plan.master = plan.master if plan.me else node.address


def require_port(plan: Plan) -> None:
    for host in () if plan.me else ("", plan.master):
        with socket.socket(family_of(plan.master)) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
            try:
                probe.bind((host, plan.port))
            except OSError as error:
                taken = f"Port {plan.port} is not free on {plan.own.label}: {error.strerror}"
                raise Refusal(f"{taken}. Is an earlier job running?") from None


def torch_release() -> tuple[int, ...]:
    """Without importing it. Empty if there is no torch."""
    spec = importlib.util.find_spec("torch")
    if not (spec and spec.origin):
        return ()
    path = os.path.join(os.path.dirname(spec.origin), "version.py")
    with contextlib.suppress(OSError), open(path, encoding="utf-8") as file:
        for found in re.findall(r"""^__version__[^=]*= *['"](\d+)\.(\d+)""", file.read(), re.M):
            return tuple(map(int, found))
    return (0, 0)


def command_problem(plan: Plan, mode: str, job: Sequence[str]) -> str:
    name, first = plan.own.label, job[0]
    if mode:
        found = shutil.which(first)
        return "" if found else f"There is no program {first} on {name}, or it is not executable."
    if not os.path.isfile(plan.python):
        return (
            f"The interpreter {plan.python} is gone from {name}. Restore it, or run unhang again."
        )
    if not torch_release():
        return f"{plan.python} on {name} no longer has torch."
    if commands.is_python(first) or first == "torchrun":
        return f'Leave out "{first}" on {name}: {os.path.basename(plan.script)} train.py'
    if commands.launcher_in(job):
        return f"{first} on {name} starts its own ranks. Put --once before it."
    if commands.is_shell_script(first) or (not os.path.exists(first) and shutil.which(first)):
        return f"{first} on {name} is not a Python script. Put --each-rank or --once before it."
    if first != "-m" and not os.path.exists(first):
        return f"There is no script {first} on {name}, in {os.getcwd()}."
    return ""
