"""Commands that give the ends of a cable their addresses. unhang only shows them."""

import ipaddress
from collections.abc import Iterator, Sequence

from ..base.addresses import in_network, parse_ip, version
from ..model.findings import Fix
from ..model.machine import Adapter, Address, Machine
from ..systems.traits import TRAITS


def set_address(adapter: Adapter) -> Address | None:
    """Its IPv4 address, other than one that it took for itself for want of DHCP."""
    ips = ((address, parse_ip(address.ip)) for address in adapter.addresses)
    return next((a for a, ip in ips if ip and version(a.ip) == 4 and not ip.is_link_local), None)


def address_fixes(machines: Sequence[Machine], ends: Sequence[Sequence[Adapter]]) -> dict[int, Fix]:
    """`ends` has each machine's adapters. Those in the same place of their lists get one subnet."""
    subnets = _free_subnets(machines)
    wanted: dict[int, dict[str, str]] = {}
    for cable in zip(*ends, strict=False):
        known = next(filter(None, map(set_address, cable)), None)
        subnet = ipaddress.ip_network((known.ip, known.prefix), False) if known else next(subnets)
        free = (ip for ip in subnet.hosts() if not any(m.adapter_of(str(ip)) for m in machines))
        for index, adapter in enumerate(cable):
            if not set_address(adapter) and (ip := next(free, None)):
                wanted.setdefault(index, {})[adapter.name] = f"{ip}/{subnet.prefixlen}"
    return {
        index: TRAITS[machines[index].system].give_addresses(machines[index], addresses)
        for index, addresses in wanted.items()
    }


def _free_subnets(machines: Sequence[Machine]) -> Iterator[ipaddress.IPv4Network]:
    taken = {a for machine in machines for adapter in machine.adapters for a in adapter.addresses}
    starts = [
        f"{start}.{n}.0" for start in ("192.168", "10.200", "172.31") for n in range(100, 120)
    ]

    def is_taken(start: str) -> bool:
        return any(in_network(start, a.ip, min(a.prefix, 24)) for a in taken if version(a.ip) == 4)

    return (ipaddress.IPv4Network(f"{start}/24") for start in starts if not is_taken(start))
