"""Dials that failed because the dialler's own routes send them the wrong way."""

from typing import NamedTuple

from ..addresses import in_network
from ..machine.model import Machine
from .model import Dial
from .neighbours import adapter_towards

_USUAL_PREFIX = 24


class WrongTurn(NamedTuple):
    what: str
    """Follows the machine's name in a sentence."""
    advice: str


def wrong_turn(machine: Machine, dial: Dial) -> WrongTurn | None:
    if dial.outcome in ("open", "refused"):
        return None
    if dial.outcome == "no-route":
        return _narrow_netmask(machine, dial.address)
    via = machine.adapter_of(dial.source_address or "")
    if (
        via
        and via.kind == "virtual"
        and adapter_towards(dial.address, [via])
        and not dial.neighbour
    ):
        return WrongTurn(
            f"routes {dial.address} into {via.name}, a virtual adapter on the same subnet",
            f"Remove {via.name}, or move it to another subnet (in Docker: default-address-pools).",
        )
    direct = adapter_towards(dial.address, machine.adapters)
    beside_vpn = via and via.kind == "vpn" and not adapter_towards(dial.address, [via])
    if via and beside_vpn and direct and direct.kind in ("wired", "wifi"):
        return WrongTurn(
            f"routes {dial.address} into the VPN {via.name} instead of {direct.name}",
            "Disconnect the VPN, or let it leave the local network alone (split tunnelling).",
        )
    return None


def _narrow_netmask(machine: Machine, address: str) -> WrongTurn | None:
    for adapter in machine.adapters:
        for own in adapter.addresses if adapter.up and adapter.kind in ("wired", "wifi") else ():
            beside = ":" not in address and in_network(address, own.ip, _USUAL_PREFIX)
            if beside and not in_network(address, own.ip, own.prefix):
                return WrongTurn(
                    f"has {own.ip}/{own.prefix} on {adapter.name}, a subnet without {address}",
                    f"Give {adapter.name} the netmask that the other machine has.",
                )
    return None
