"""The ways in which the machines could be connected, judged and ranked."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from ..base.addresses import needs_scope, version
from ..model.machine import KIND_ORDER, AdapterKind, Machine
from ..model.plan import Endpoint, NetworkPath, endpoint_at
from .layout import JobLayout
from .speeds import adapters_at, is_faster, rating

Endpoints = tuple[Endpoint, ...]

_MAX_COMPARED = 64
_STATES = ("open", "one-way", "not-checked", "blocked", "dead")


def find_paths(layout: JobLayout) -> tuple[NetworkPath, ...]:
    """Best first, with one path for each combination of adapters."""
    judged = [judge(layout, endpoints) for endpoints in dict.fromkeys(_candidates(layout))]
    usable = [path for path in judged if path.usable][:_MAX_COMPARED]
    judged.sort(key=lambda path: _preference(layout, path, usable))
    best: dict[tuple[str, ...], NetworkPath] = {}
    for path in judged:
        best.setdefault(tuple(endpoint.interface for endpoint in path.endpoints), path)
    return tuple(best.values())


def path_as_is(layout: JobLayout) -> Endpoints | None:
    advertised = [layout.advertised(index) for index in range(len(layout.machines))]
    return tuple(endpoints[0] for endpoints in advertised) if all(advertised) else None


def equals_of(
    layout: JobLayout, path: NetworkPath, paths: Sequence[NetworkPath]
) -> list[Endpoints]:
    """This path, and those of other cables that are as fast. NCCL spreads its data over them."""
    machines, found = layout.machines, [path.endpoints]
    rated = rating(adapters_at(machines, path.endpoints))
    for other in paths if rated and not layout.alone else ():
        if (
            other.state == "open"
            and rating(adapters_at(machines, other.endpoints)) == rated
            and not is_faster(machines, path, other)
            and not any(quality.lossy for quality in layout.network.qualities(other.endpoints))
            and version(other.endpoints[0].address) == version(path.endpoints[0].address)
            and all(
                one.interface != two.interface
                for taken in found
                for one, two in zip(taken, other.endpoints, strict=True)
            )
        ):
            found.append(other.endpoints)
    return found


def meets_block(layout: JobLayout, endpoints: Endpoints, source: int, target: int) -> bool:
    """Whether the job would connect to any of the data ports that did not open."""
    address, high = endpoints[target].address, layout.backend.highest_port(layout.machines[target])
    probes = layout.network.probes(source, target, address, "data")
    if layout.servers:  # Their queues connect in both directions, to any port.
        return any(probe.outcome != "open" for probe in probes)
    shut = any(probe.outcome != "open" and probe.port <= high for probe in probes)
    return shut and layout.backend.connects(endpoints[source].address, address)


def port_for(layout: JobLayout, endpoints: Endpoints) -> int | None:
    """The best master port: free, and if possible open to every machine."""
    free, address = layout.free_ports(layout.master), endpoints[layout.master].address
    others = [index for index in range(len(endpoints)) if index != layout.master]
    for port in free:
        states = {layout.network.port_state(i, layout.master, address, port) for i in others}
        is_open = states <= {"open"} and not _closed(layout, layout.master, address, port)
        if is_open or port == layout.evidence.choices.port:
            return port
    return next(iter(free), None)


def kinds(layout: JobLayout, endpoints: Endpoints) -> list[AdapterKind]:
    return [a.kind if a else "virtual" for a in adapters_at(layout.machines, endpoints)]


def judge(layout: JobLayout, endpoints: Endpoints) -> NetworkPath:
    problems = sorted(_problems(layout, endpoints), key=lambda p: -_STATES.index(p[0]))
    fine = "It stays on this machine." if layout.alone else "It connects in every direction."
    state, note = problems[0] if problems else ("open", fine)
    qualities = layout.network.qualities(endpoints)
    speeds = [quality.mbps for quality in qualities if quality.mbps is not None]
    delays = [statistics.median(quality.latency_ms) for quality in qualities if quality.latency_ms]
    return NetworkPath(endpoints, state, note, min(speeds, default=None), max(delays, default=None))  # type: ignore[arg-type]


def _problems(layout: JobLayout, endpoints: Endpoints) -> Iterator[tuple[str, str]]:
    machines, network = layout.machines, layout.network
    if len({version(endpoint.address) for endpoint in endpoints}) > 1:
        yield "dead", "It mixes IPv4 and IPv6."
    port = port_for(layout, endpoints)
    if port and _closed(layout, layout.master, endpoints[layout.master].address, port):
        yield "blocked", f"{machines[layout.master].label} cannot reach its own port {port}."
    for source, target in itertools.permutations(range(len(machines)), 2):
        address = endpoints[target].address
        pair = f"{machines[source].label} cannot reach {machines[target].label}"
        reach = network.reach(source, target, address)
        if reach == "dead":
            yield "dead", network.why_dead(source, target, address)
        elif reach == "nat" and target == layout.master:
            yield "dead", f"{machines[target].label} is behind NAT."
        elif reach == "not-checked":
            yield "not-checked", f"{address} has not been tested."
        elif target == layout.master and port and _closed(layout, source, address, port):
            yield "blocked", f"{pair} on port {port}."
        elif reach != "open":
            needed = meets_block(layout, endpoints, source, target)
            yield (
                "blocked" if needed else "one-way",
                f"{pair} on {'the' if needed else 'some'} data ports.",
            )
    for quality in network.qualities(endpoints):
        if quality.mtu_limit:
            yield "blocked", f"Packets larger than {quality.mtu_limit} bytes are lost."
    for machine, endpoint in zip(machines, endpoints, strict=True):
        if not layout.backend.can_use(machine, endpoint):
            where = f"{endpoint.address} on {machine.label}"
            yield "blocked", f"No setting makes {layout.backend.title} use {where}."


def _closed(layout: JobLayout, source: int, address: str, port: int) -> bool:
    return layout.network.port_state(source, layout.master, address, port) == "blocked"


def _candidates(layout: JobLayout) -> Iterator[Endpoints]:
    """Each probed address, together with the addresses from which the others connect to it."""
    machines = layout.machines
    if layout.alone:
        for adapter in machines[0].adapters:
            usable = [a.ip for a in adapter.addresses if adapter.up and not needs_scope(a.ip)]
            yield from ((Endpoint(adapter.name, address),) for address in usable[:2])
        return
    tried = ((d.target, d.address) for d in layout.evidence.probes if d.purpose == "data")
    for target, address in dict.fromkeys(tried):
        if target is not None:
            sources = (
                layout.network.source_address(n, target, address) for n in range(len(machines))
            )
            addresses = [address if n == target else found for n, found in enumerate(sources)]
            if endpoints := _endpoints(machines, addresses):
                yield endpoints
    if layout.network.probed:
        yield from filter(None, [path_as_is(layout), layout.evidence.choices.path])


def _endpoints(machines: Sequence[Machine], addresses: Sequence[str | None]) -> Endpoints | None:
    found = [endpoint_at(m, a) for m, a in zip(machines, addresses, strict=True) if a]
    return tuple(found) if len(found) == len(machines) and all(e.interface for e in found) else None


def _preference(
    layout: JobLayout, path: NetworkPath, usable: Sequence[NetworkPath]
) -> tuple[object, ...]:
    pairs = list(zip(layout.machines, path.endpoints, strict=True))
    found = kinds(layout, path.endpoints)
    named = sum(layout.backend.is_named(machine, endpoint.interface) for machine, endpoint in pairs)
    master_addresses = {a for n in range(len(pairs)) for a in layout.master_addresses(n)}
    return (
        0 if path.usable else _STATES.index(path.state),
        -sum(machine.preferences.interface == endpoint.interface for machine, endpoint in pairs),
        -named,
        not all(layout.backend.can_use(machine, endpoint) for machine, endpoint in pairs),
        path.state != "open",
        layout.alone and found != ["loopback"],
        any(quality.lossy for quality in layout.network.qualities(path.endpoints)),
        0 if layout.alone else sum(is_faster(layout.machines, other, path) for other in usable),
        "wifi" in found,
        path.endpoints != path_as_is(layout),
        path.endpoints[layout.master].address not in master_addresses,
        max(map(KIND_ORDER.index, found)),
        version(path.endpoints[0].address),
    )
