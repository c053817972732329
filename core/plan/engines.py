"""Which engines the machines are set up for, and the address that each would advertise."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..agent.engines import ENGINES, Engine, Ports
from ..base.addresses import canonical, parse_ip
from ..base.values import PortRange
from ..model.machine import NO_ROUTE, Machine


class OwnAddress(NamedTuple):
    address: str
    """As the engine takes it, which need not be an IP address."""
    variable: str
    """The one that chose it. Empty when the engine chose by itself."""


def engines_of(machines: Sequence[Machine]) -> list[Engine]:
    """Those that every machine has, or that a setting names."""
    return [
        engine
        for engine in ENGINES
        if all(engine.package in machine.engines.versions for machine in machines)
        or any(engine.address_variable in machine.variables for machine in machines)
    ]


def own_address(engine: Engine, machine: Machine) -> OwnAddress | None:
    """None if the machine's routes could not be read."""
    variables = {**machine.engines.variables, **machine.variables}
    for name in engine.address_variable, engine.fallback_address:
        if value := variables.get(name):
            return OwnAddress(canonical(value), name)
    adapter = machine.adapter(variables.get(engine.fallback_adapter, ""))
    if adapter and adapter.usual_address:
        return OwnAddress(adapter.usual_address, engine.fallback_adapter)
    address = machine.default_source
    if address == NO_ROUTE and engine.falls_back_to_name:
        address = next(iter(machine.own_name.addresses), NO_ROUTE)
    return OwnAddress(address, "") if address else None


def advertised_by_engines(machines: Sequence[Machine], index: int) -> list[str]:
    """Only the machine's own addresses, since a setting must not send probes elsewhere."""
    found = filter(None, (own_address(e, machines[index]) for e in engines_of(machines)))
    return [a for a, _ in found if parse_ip(a) and machines[index].adapter_of(a)]


def fixed_ports(engines: Sequence[Engine], *, head: bool) -> Iterator[tuple[Engine, Ports]]:
    return ((e, ports) for e in engines for ports in e.ports if head or ports.on_every_machine)


def probed_ports(engines: Sequence[Engine], *, head: bool) -> list[int]:
    """The ends and the middle of each range."""
    ranges = [ports for _, ports in fixed_ports(engines, head=head)]
    return sorted({port for r in ranges for port in (r.first, (r.first + r.last) // 2, r.last)})


def ports_to_open(ports: Ports, machine: Machine) -> list[PortRange]:
    """Without those at which another program of the machine listens."""
    taken = sorted(port for port in machine.engines.services if ports.first <= port <= ports.last)
    edges = zip([ports.first - 1, *taken], [*taken, ports.last + 1], strict=True)
    return [(low + 1, high - 1) for low, high in edges if high - low > 1]
