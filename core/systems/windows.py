"""Facts that Windows gives through interfaces which are not translated."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Sequence

from ..base.values import PortRange
from ..model.machine import Adapter, AdapterKind, Address, Enclosure, System
from .processes import capture

_TOOL_PATIENCE = 5.0
_DEFAULT_EPHEMERAL = (49152, 65535)
_STORE_STAND_IN = r"\microsoft\windowsapps\python.exe"
_NEIGHBOUR = re.compile(r"^ *([\da-f:.]{3,45})\S* +(?!(?:00-){5})(?:\w\w-){5}", re.MULTILINE)
_VPN = re.compile(
    r"vpn|wireguard|wintun|tailscale|zerotier|\btap-|anyconnect|hamachi|pangp|fortinet|nordlynx"
    r"|juniper|sonicwall|zscaler|cloudflare",
    re.IGNORECASE,
)
# The host's side of a virtual network. "Microsoft Hyper-V Network Adapter" is a guest's real one.
_VIRTUAL = re.compile(
    r"vethernet|hyper-v virtual|\bwsl\b|virtualbox|vmnet|wi-fi direct|bluetooth|loopback",
    re.IGNORECASE,
)
_LOOPBACK_TYPE, _WIFI_TYPE, _TUNNEL_TYPES = 24, 71, (23, 53, 131)


def adapter_kind(name: str, description: str, iana_type: int) -> AdapterKind:
    text = f"{name} {description}"
    if iana_type == _LOOPBACK_TYPE:
        return "loopback"
    if iana_type in _TUNNEL_TYPES or _VPN.search(text):
        return "vpn"
    if _VIRTUAL.search(text):
        return "virtual"
    return "wifi" if iana_type == _WIFI_TYPE else "wired"


def dynamic_range(netsh_output: str) -> PortRange:
    """The words are translated, but the start and the count are the only numbers."""
    numbers = [int(n) for n in re.findall(r":\s*(\d+)\s*$", netsh_output, re.MULTILINE)]
    if len(numbers) == 2 and 0 < numbers[0] < sum(numbers) <= 65536:
        return numbers[0], sum(numbers) - 1
    return _DEFAULT_EPHEMERAL


class Windows:
    name: System = "windows"
    python_in_environment: tuple[str, ...] = ("Scripts/python.exe", "python.exe")

    def devices(self) -> dict[str, Adapter]:
        """psutil leaves out an adapter whose description is not ASCII."""
        return _adapter_table()

    def in_gloo_order(self, addresses: Sequence[Address]) -> tuple[Address, ...]:
        return tuple(sorted(addresses, key=lambda address: ":" not in address.ip))

    def ephemeral_ports(self) -> PortRange:
        answer = capture(["netsh", "int", "ipv4", "show", "dynamicport", "tcp"], _TOOL_PATIENCE)
        return dynamic_range(answer.stdout if answer else "")

    def enclosure(self) -> Enclosure:
        return "none"

    def default_source(self) -> str | None:
        return None  # Only the model servers go by it, and none runs on Windows.

    def neighbours(self) -> set[str] | None:
        """arp lists only IPv4. Without both tables, a missing address would prove nothing."""
        tools = ["arp", "-a"], ["netsh", "interface", "ipv6", "show", "neighbors"]
        answers = [capture(tool, _TOOL_PATIENCE) for tool in tools]
        tables = [answer.stdout for answer in answers if answer and not answer.returncode]
        rows = _NEIGHBOUR.findall("\n".join(tables)) if len(tables) == len(tools) else ()
        return set(rows) or None

    def installed_pythons(self) -> list[str]:
        found = [*filter(None, [shutil.which("python")]), *_registered_pythons()]
        # The Store's stand-in for python.exe opens a shop window instead of running.
        return [path for path in found if not path.lower().endswith(_STORE_STAND_IN)]


def _registered_pythons() -> list[str]:
    """The interpreters that the `py` launcher offers, from the registry keys of PEP 514."""
    found: list[str] = []
    if sys.platform == "win32":
        import winreg

        def children(root: int, path: str) -> list[str]:
            with contextlib.suppress(OSError), winreg.OpenKey(root, path) as key:
                count = winreg.QueryInfoKey(key)[0]
                return [f"{path}\\{winreg.EnumKey(key, n)}" for n in range(count)]
            return []

        for root in (winreg.HKEY_CURRENT_USER, winreg.HKEY_LOCAL_MACHINE):
            for company in children(root, "Software\\Python"):
                for tag in children(root, company):
                    path = f"{tag}\\InstallPath"
                    with contextlib.suppress(OSError), winreg.OpenKey(root, path) as key:
                        found.append(os.path.join(winreg.QueryValue(key, ""), "python.exe"))
                    with contextlib.suppress(OSError), winreg.OpenKey(root, path) as key:
                        found.append(winreg.QueryValueEx(key, "ExecutablePath")[0])
    return found


def _adapter_table() -> dict[str, Adapter]:
    """Each adapter by its friendly name, from GetAdaptersAddresses."""
    table: dict[str, Adapter] = {}
    if sys.platform == "win32":
        import ctypes
        from ctypes import c_char, c_int, c_int64, c_ulong, c_void_p, c_wchar_p

        class Entry(ctypes.Structure):
            _fields_ = [
                ("length_and_index", c_ulong * 2),
                ("next", c_void_p),
                ("guid_addresses_and_suffix", c_void_p * 6),
                ("description", c_wchar_p),
                ("friendly_name", c_wchar_p),
                ("physical_address", c_char * 8),
                ("its_length_and_flags", c_ulong * 2),
                ("mtu", c_int),  # signed, so that "unknown" reads as -1
                ("type", c_ulong),
                ("status", c_ulong),
                ("index_and_zones", c_ulong * 17),
                ("prefixes", c_void_p),
                ("bits_a_second", c_int64),
            ]

        size = c_ulong(2**20)
        buffer = ctypes.create_string_buffer(size.value)
        failed = ctypes.windll.iphlpapi.GetAdaptersAddresses(0, 0, None, buffer, ctypes.byref(size))
        address = None if failed else ctypes.addressof(buffer)
        while address:
            entry = Entry.from_address(address)
            name, text = entry.friendly_name, (entry.description or "")[:256]
            kind, speed = adapter_kind(name, text, entry.type), entry.bits_a_second // 10**6
            table[name] = Adapter(name, kind, entry.status == 1, (), max(entry.mtu, 0), speed, text)
            address = entry.next
    return table
