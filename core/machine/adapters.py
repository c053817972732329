"""This machine's network adapters."""

import os
import socket

import psutil
from msgspec.structs import replace

from ..base.addresses import canonical, is_loopback, needs_scope, parse_ip
from ..model.machine import MAX_ADDRESSES, Adapter, Address, NetworkTool
from ..systems.local import SYSTEM

MAX_ADAPTERS = 256
_UNKNOWN_SPEED = 65535


def read_adapters() -> tuple[Adapter, ...]:
    devices, adapters = SYSTEM.devices(), []
    for name, entries in psutil.net_if_addrs().items():
        if not (device := devices.get(name) or devices.get(name.partition(":")[0])):  # as eth0:1
            continue
        found = [
            Address(canonical(entry.address), _prefix(entry.address, entry.netmask))
            for entry in entries
            if entry.family in (socket.AF_INET, socket.AF_INET6)
        ][:MAX_ADDRESSES]
        if found and all(is_loopback(address.ip) for address in found):
            device = replace(device, kind="loopback")
        if (speed := device.speed_mbps or 0) <= 0 or speed == _UNKNOWN_SPEED:
            device = replace(device, speed_mbps=None)
        adapters.append(replace(device, name=name, addresses=SYSTEM.in_gloo_order(found)))
    # A container host has hundreds of adapters without an address; those are the ones to lose.
    adapters.sort(key=lambda a: all(needs_scope(address.ip) for address in a.addresses))
    return tuple(adapters[:MAX_ADAPTERS])


def network_tool() -> NetworkTool | None:
    """Where both are there, netplan leaves the adapters to NetworkManager."""
    if os.path.isdir("/run/NetworkManager"):
        return "NetworkManager"
    return "netplan" if os.path.isdir("/etc/netplan") else None


def _prefix(address: str, netmask: str | None) -> int:
    mask = parse_ip(netmask or "")
    return int(mask).bit_count() if mask is not None else (64 if ":" in address else 32)
