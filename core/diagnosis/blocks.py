"""The connections that the job needs and that do not open, and whose doing that is."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..agent.engines import Engine, Ports
from ..base.values import PortRange
from ..model.firewall import Need, Reading
from ..model.probes import Probe
from ..plan.engines import fixed_ports, own_address, ports_to_open
from ..plan.paths import meets_block
from .situation import Situation

Link = tuple[int, int, str]
"""Source, target, and the target's address."""


@dataclass(frozen=True)
class Block:
    source: int
    target: int
    address: str
    probes: tuple[Probe, ...]
    """Every probe of the blocked kinds, with those that opened."""
    master_ports: tuple[int, ...]
    data: bool
    stops_job: bool
    engine_ports: tuple[tuple[Engine, Ports], ...] = ()

    @property
    def to_itself(self) -> bool:
        return self.source == self.target

    @property
    def source_address(self) -> str | None:
        return next((probe.source_address for probe in self.probes if probe.source_address), None)


def find_blocks(s: Situation) -> list[Block]:
    """On the path that the user has now, and on the best one."""
    master_ports: dict[Link, set[int]] = defaultdict(set)
    for link, port in _master_links(s):
        alive = link[0] == link[1] or s.network.reach(*link) in _ALIVE
        if alive and s.network.port_state(*link, port) == "blocked":
            master_ports[link].add(port)
    data: dict[Link, bool] = {}
    for link, needed in _data_links(s):
        if s.network.reach(*link) == "blocked":
            data[link] = data.get(link, False) or needed
    of_engines = {link: shut for link, _ in _data_links(s) if (shut := _shut_to_engines(s, link))}
    blocks = []
    for link in dict.fromkeys([*master_ports, *data, *of_engines]):
        ports = tuple(sorted(master_ports.get(link, ())))
        probes = [probe for probe in s.network.probes(*link, "master") if probe.port in ports]
        probes += s.network.probes(*link, "data") if link in data else []
        probes += s.network.probes(*link, "engine") if link in of_engines else []
        stops = bool(ports) or data.get(link, False)
        fixed = of_engines.get(link, ())
        blocks.append(Block(*link, tuple(probes), ports, link in data, stops, fixed))
    return blocks


def _shut_to_engines(s: Situation, link: Link) -> tuple[tuple[Engine, Ports], ...]:
    probes = s.network.probes(*link, "engine") if s.network.reach(*link) in _ALIVE else []
    shut = [probe.port for probe in probes if probe.outcome != "open"]
    return tuple(
        (engine, ports)
        for engine, ports in fixed_ports(s.engines, head=link[1] == s.master)
        if any(ports.first <= port <= ports.last for port in shut)
    )


def suspected_blocks(s: Situation) -> Iterator[Block]:
    """Silent links beside a VPN. Only reading the firewalls tells them from a missing route."""
    for link in dict(_data_links(s)):
        if s.network.reach(*link) == "dead" and s.network.only_a_vpn_answers(*link):
            yield Block(*link, tuple(s.network.probes(*link, "data")), (), True, False)


_ALIVE = ("open", "blocked")


def _master_links(s: Situation) -> Iterator[tuple[Link, int]]:
    master, port = s.master_as_is, s.slots[s.master_as_is].port
    for source in s.others(master) if port else ():
        # Where its own MASTER_ADDR is wrong, the master's says which address was meant.
        named = (filter(s.is_masters, s.master_addresses(index)) for index in (source, master))
        links = [(source, master, a) for a in next(filter(None, map(list, named)), [])]
        if not links and s.path:
            links = [(source, master, s.path.endpoints[master].address)]
        if port and all(s.network.port_state(*link, port) != "open" for link in links):
            yield from ((link, port) for link in links[:1])
    own = [(master, master, address) for address in s.master_addresses(master)]
    if port and all(s.network.port_state(*link, port) != "open" for link in own):
        yield from ((link, port) for link in own)
    if s.path and s.port:
        address = s.path.endpoints[s.master].address
        yield from (((source, s.master, address), s.port) for source in range(len(s.machines)))


def _data_links(s: Situation) -> Iterator[tuple[Link, bool]]:
    for endpoints in s.ways_in_use:
        for source, target in itertools.permutations(range(len(endpoints)), 2):
            address = endpoints[target].address
            yield (source, target, address), meets_block(s, endpoints, source, target)
    # A server's queues can be on another network than its ranks.
    for source, target in itertools.permutations(range(len(s.machines)), 2):
        for own in filter(None, (own_address(e, s.machines[target]) for e in s.servers)):
            yield (source, target, own.address), True


def needs(s: Situation, block: Block) -> dict[int, Need]:
    """What the firewall at each end must allow."""
    if (source_address := block.source_address) is None:
        return {}
    ports: list[PortRange] = [(port, port) for port in block.master_ports]
    ports += [s.machines[block.target].ephemeral_ports] if block.data else []
    for _, fixed in block.engine_ports:
        ports += ports_to_open(fixed, s.machines[block.target])
    seen = (probe.seen_as for probe in s.network.probes(block.source, block.target, block.address))
    arrives_from = next(filter(None, seen), source_address)
    inward = need(s, block.target, "in", arrives_from, block.address, ports)
    outward = need(s, block.source, "out", block.address, source_address, ports)
    return {block.target: inward} | ({} if block.to_itself else {block.source: outward})


def need(
    s: Situation,
    index: int,
    way: Literal["in", "out"],
    peer: str,
    local: str | None,
    ports: list[PortRange],
) -> Need:
    adapter = s.machines[index].adapter_of(local or "")
    apart = [p for p in ports if not any(q != p and q[0] <= p[0] <= p[1] <= q[1] for q in ports)]
    return Need(way, peer, tuple(dict.fromkeys(apart)), adapter.name if adapter else "", local)


def reading_of(s: Situation, index: int, wanted: Need | None) -> Reading | None:
    return next((r for r in s.evidence.readings if (r.machine, r.need) == (index, wanted)), None)


def readings(s: Situation, block: Block) -> dict[int, Reading]:
    found = {index: reading_of(s, index, wanted) for index, wanted in needs(s, block).items()}
    return {index: reading for index, reading in found.items() if reading}


def stopped_by_a_rule(s: Situation) -> Iterator[Probe]:
    """The probes for which a firewall has been read, and blocks that very port."""
    for block in find_blocks(s):
        for reading in readings(s, block).values():
            spans = [span for wall in reading.blockers for span in wall.ports or reading.need.ports]
            yield from (p for p in block.probes if any(a <= p.port <= b for a, b in spans))


def culprits(s: Situation, block: Block) -> list[int | None]:
    """The machines to change. None stands for a device between them."""
    read = readings(s, block)
    if guilty := [index for index, reading in read.items() if reading.blockers]:
        return list(guilty)
    if block.to_itself:
        return [block.target]
    if s.machines[block.target].enclosure == "wsl2-mirrored":
        return [block.target]  # Windows has a firewall of its own in front of it
    unread = [i for i in (block.target, block.source) if i not in read or not read[i].clear]
    if len(unread) == 2 and _only_this_source_fails(s, block):
        return [block.source]
    return [unread[0] if unread and not _device_blocks_the_way_back(s, block) else None]


def _device_blocks_the_way_back(s: Situation, block: Block) -> bool:
    """It is then a likelier cause of this direction too than a rule that could not be read."""
    ends = (block.target, block.source, block.source_address)
    back = (b for b in find_blocks(s) if (b.source, b.target, b.address) == ends)
    return any([r.clear for r in readings(s, b).values()] == [True, True] for b in back)


def _only_this_source_fails(s: Situation, block: Block) -> bool:
    """With a third machine: it gets in where this source does not, and is not reached by it."""
    thirds = [index for index in s.others(block.source) if index != block.target]
    if not thirds or not s.path:
        return False
    gets_in = (s.network.reach(third, block.target, block.address) == "open" for third in thirds)
    reached = (s.network.reach(block.source, n, s.path.endpoints[n].address) for n in thirds)
    return any(gets_in) and "open" not in reached
