"""Facts that Linux keeps in /proc and /sys."""

import os
import platform
import re
import shutil
import socket
from collections.abc import Sequence
from pathlib import Path

import psutil

from ..base.files import read_or_nothing
from ..base.values import PortRange
from ..model.machine import NO_ROUTE, Adapter, AdapterKind, Address, Enclosure, System
from .processes import capture

_TOOL_PATIENCE = 3.0
_PUBLIC_ADDRESSES = ("8.8.8.8", "2001:4860:4860::8888")
"""Those whose route the model servers look up."""
_VETH_MBPS = 10000
_DOCKER_DESKTOP = "192.168.65."
"""The network of its virtual machine, where its name server is."""
_TAP = 0x2
_VPN_NAMES = ("wg", "tailscale", "zt", "tun", "ppp", "nordlynx", "ham", "nebula", "cscotun")
_VIRTUAL_NAMES = (
    *("docker", "br-", "virbr", "vboxnet", "vmnet", "veth", "vnet", "lxcbr", "lxdbr", "incusbr"),
    *("podman", "cni", "flannel", "cali", "dummy", "ifb"),
)


class Linux:
    name: System = "linux"
    python_in_environment: tuple[str, ...] = ("bin/python",)

    def devices(self) -> dict[str, Adapter]:
        indices = {name: index for index, name in socket.if_nameindex()}
        stats = psutil.net_if_stats().items()
        return {name: _adapter(name, s.isup, s.mtu, indices.get(name, 0)) for name, s in stats}

    def in_gloo_order(self, addresses: Sequence[Address]) -> tuple[Address, ...]:
        return tuple(addresses)

    def ephemeral_ports(self) -> PortRange:
        low, high = (
            read_or_nothing("/proc/sys/net/ipv4/ip_local_port_range") or "32768 60999"
        ).split()
        return int(low), int(high)

    def enclosure(self) -> Enclosure:
        release = platform.release().lower()
        if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
            return _container(release)
        if "microsoft" not in release or "standard" not in release:
            return "none"
        answer = capture(["wslinfo", "--networking-mode"], _TOOL_PATIENCE)
        mode = answer.stdout.strip() if answer else ""  # a WSL without wslinfo has only NAT
        return (
            "wsl2-mirrored" if mode == "mirrored" else "none" if mode == "bridged" else "wsl2-nat"
        )

    def neighbours(self) -> set[str] | None:
        table = read_or_nothing("/proc/net/arp")
        if not table:
            return None
        rows = (line.split() for line in table.splitlines()[1:])
        found = {row[0] for row in rows if int(row[2], 16) & 2}
        if six := capture(["ip", "-6", "neigh"], _TOOL_PATIENCE):
            found |= {line.split()[0] for line in six.stdout.splitlines() if "lladdr" in line}
        return found

    def default_source(self) -> str | None:
        """This only reads the routing table."""
        for address in _PUBLIC_ADDRESSES:
            if (answer := capture(["ip", "route", "get", address], _TOOL_PATIENCE)) is None:
                return None
            if source := re.search(r" src ([0-9a-f.:]+)", answer.stdout):
                return source[1]
        return NO_ROUTE

    def installed_pythons(self) -> list[str]:
        on_path = filter(None, map(shutil.which, ("python", "python3")))
        return [*on_path, *map(str, sorted(Path.home().glob(".pyenv/versions/3*/bin/python")))]


def _adapter(name: str, up: bool, mtu: int, index: int) -> Adapter:
    folder = Path("/sys/class/net", name)
    text = read_or_nothing(folder / "speed").strip()  # NCCL goes by this file too
    speed = int(text) if text.isdecimal() else None
    has_hardware = (folder / "device").exists() or any(folder.glob("lower_*"))
    nominal, is_part = speed == _VETH_MBPS and not has_hardware, any(folder.glob("upper_*"))
    return Adapter(name, _kind(name), up, (), mtu, speed, "", index, nominal, is_part)


def _container(release: str) -> Enclosure:
    in_wsl = "microsoft" in release
    if "linuxkit" in release or (
        in_wsl and _DOCKER_DESKTOP in read_or_nothing(Path("/etc/resolv.conf"))
    ):
        return "docker-desktop"
    # pasta and slirp4netns give it one tap device. pasta copies the machine's name and address.
    up = [name for name, state in psutil.net_if_stats().items() if state.isup and name != "lo"]
    flags = (read_or_nothing(Path("/sys/class/net", name, "tun_flags")) or "0" for name in up)
    if up and all(int(text, 16) & _TAP for text in flags):
        return "container-nat"
    return "container-wsl2" if in_wsl else "container"


def _kind(name: str) -> AdapterKind:
    folder = Path("/sys/class/net", name)
    device_type = read_or_nothing(folder / "uevent")
    if name == "lo":
        return "loopback"
    if "DEVTYPE=wlan" in device_type or name.startswith("wl"):
        return "wifi"
    if name.startswith(_VIRTUAL_NAMES):
        return "virtual"
    is_tunnel = "DEVTYPE=wireguard" in device_type or (folder / "tun_flags").exists()
    if is_tunnel or name.startswith(_VPN_NAMES):
        return "vpn"
    if "DEVTYPE=bridge" in device_type and not any((folder / "brif").glob("*")):
        return "virtual"
    return "wired"
