"""What the probes add up to: where an address leads, and whether it is open."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..agent.engines import ENGINES
from ..base import deadline
from ..base.addresses import is_loopback, needs_scope, with_port
from ..base.text import listed
from ..model.evidence import Evidence
from ..model.machine import adapter_towards
from ..model.plan import Endpoint, NetworkPath
from ..model.probes import Outcome, Probe, Purpose, Quality
from .engines import fixed_ports
from .routes import wrong_turn

Reach = Literal["open", "blocked", "nat", "dead", "not-checked"]
PortState = Literal["open", "blocked", "not-checked"]

OUTCOMES: dict[Outcome, str] = {
    "open": "it connected",
    "dropped": "there was no answer, so the packets are dropped silently",
    "refused": "the connection was refused",
    "rejected": "it was rejected as unreachable or prohibited",
    "nobody": "no machine has that address",
    "no-route": "there is no route to it",
    "stranger": "another program answered",
}


class Network:
    def __init__(self, evidence: Evidence) -> None:
        self.machines, self._evidence = evidence.machines, evidence
        self._between: dict[tuple[int, int | None], list[Probe]] = defaultdict(list)
        for probe in evidence.probes:
            if probe.purpose != "pairing":
                self._between[probe.source, probe.target].append(probe)
        self.probed = bool(self._between)
        self._at: dict[tuple[int, int | None, str], list[Probe]] = defaultdict(list)
        for probe in itertools.chain(*self._between.values()):
            self._at[probe.source, probe.target, probe.address].append(probe)
        self.reach = functools.cache(self._reach)

    def probes(
        self, source: int, target: int, address: str, purpose: Purpose | None = None
    ) -> list[Probe]:
        deadline.check()
        return [
            probe for probe in self._at[source, target, address] if purpose in (None, probe.purpose)
        ]

    def source_address(self, source: int, target: int, address: str) -> str | None:
        return next((probe.source_address for probe in self.probes(source, target, address)), None)

    def _reach(self, source: int, target: int, address: str) -> Reach:
        """Whether the source can open the target's data ports at this address."""
        if is_loopback(address) or needs_scope(address):
            return "dead"
        if self.machines[source].adapter_of(address):
            return "dead"
        if not (probes := self.probes(source, target, address, "data")):
            return "dead" if self._private_adapter(source, target, address) else "not-checked"
        if all(probe.outcome == "open" for probe in probes):
            return "open"
        if self._wrong_turn(source, target, address):
            return "dead"
        if self._proven(source, target, address):
            return "blocked"
        if self.translated(target, source, address):
            return "nat"
        if any(probe.outcome in ("no-route", "nobody", "stranger") for probe in probes):
            return "dead"
        # Silence beyond a router may be a firewall, or an address that the router never heard of.
        if self._firewall_blocks(source, target, address):
            return "blocked"
        adapter = self.machines[target].adapter_of(address)
        better = self._proven_addresses(source, target)
        return "dead" if better or not adapter or adapter.kind == "virtual" else "blocked"

    def only_a_vpn_answers(self, source: int, target: int, address: str) -> bool:
        """As at two sites, and also at one site whose firewalls admit only the VPN."""
        machine, better = self.machines[target], self._proven_addresses(source, target)
        kinds = [a.kind if a else None for a in map(machine.adapter_of, [address, *better])]
        return kinds[0] in ("wired", "wifi") and set(kinds[1:]) == {"vpn"}

    def _firewall_blocks(self, source: int, target: int, address: str) -> bool:
        ends = self.source_address(source, target, address), address
        return self.only_a_vpn_answers(source, target, address) and any(
            reading.blockers and (reading.need.peer, reading.need.local) == ends
            for reading in self._evidence.readings
            if reading.machine == target
        )

    def _proven_addresses(self, source: int, target: int) -> list[str]:
        tried = {probe.address for probe in self._between[source, target]}
        return [address for address in tried if self._proven(source, target, address)]

    def port_state(self, source: int, target: int, address: str, port: int) -> PortState:
        probes = self.probes(source, target, address, "master")
        outcomes = [probe.outcome for probe in probes if probe.port == port]
        if source == target and "no-route" in outcomes:  # as for 0.0.0.0 on Windows
            return "not-checked"
        return "not-checked" if not outcomes else "open" if "open" in outcomes else "blocked"

    def translated(self, source: int, target: int, own_address: str) -> Probe | None:
        """A connection from this address that arrived as if from some other machine."""
        for probe in self._between[source, target]:
            foreign = probe.seen_as and not self.machines[source].adapter_of(probe.seen_as)
            if foreign and probe.source_address == own_address:
                return probe
        return None

    def open_probe(self, one: int, other: int, endpoints: Sequence[Endpoint]) -> Probe | None:
        """A connection that opened between two machines on a path, in either direction."""
        probes = [
            *self.probes(other, one, endpoints[one].address),
            *self.probes(one, other, endpoints[other].address),
        ]
        return next(
            (probe for probe in probes if probe.outcome == "open" and probe.source_address), None
        )

    def qualities(self, endpoints: Sequence[Endpoint]) -> list[Quality]:
        return [q for q in self._evidence.qualities if q.address == endpoints[q.target].address]

    def why_dead(self, source: int, target: int, address: str) -> str:
        caller = self.machines[source]
        if is_loopback(address):
            return f"{address} is loopback, so {caller.label} reaches only itself there."
        if needs_scope(address):
            return (
                f"{address} is link-local, so {caller.label} cannot tell which adapter leads to it."
            )
        if twin := caller.adapter_of(address):
            return (
                f"{caller.label} has {address} too, on {twin.name}, so it would connect to itself."
            )
        if (adapter := self.machines[target].adapter_of(address)) and not adapter.up:
            return f"{adapter.name} on {self.machines[target].label} is down, or has no link."
        if name := self._private_adapter(source, target, address):
            return f"{name} is a virtual adapter, and {caller.label} is not on its network."
        probes = self.probes(source, target, address, "data")
        if turn := self._wrong_turn(source, target, address):
            return " ".join([*self.account(probes), turn])
        silent = any(probe.outcome in ("dropped", "rejected", "refused") for probe in probes)
        either = ["Either no route leads there, or a firewall closes it."] if silent else []
        return " ".join([*self.account(probes), *either])

    def account(self, probes: Sequence[Probe]) -> list[str]:
        """A sentence for each different thing that happened to these probes."""
        ports: dict[tuple[int, str, Outcome], list[int]] = defaultdict(list)
        for probe in probes:
            ports[probe.source, probe.address, probe.outcome].append(probe.port)
        return [
            f"{self.machines[source].label} tried {_ports_at(address, tried)}: {OUTCOMES[how]}."
            for (source, address, how), tried in ports.items()
        ]

    def _private_adapter(self, source: int, target: int, address: str) -> str:
        """All that can be said of an address when the machines never paired."""
        adapter = self.machines[target].adapter_of(address)
        if not (self._evidence.unpaired and adapter and adapter.kind == "virtual"):
            return ""
        return "" if adapter_towards(address, self.machines[source].adapters) else adapter.name

    def _wrong_turn(self, source: int, target: int, address: str) -> str:
        """How the routes of either machine keep every probe of this address from opening."""
        there = self.probes(source, target, address)
        back = self.probes(target, source, self.source_address(source, target, address) or "")
        opened = any(probe.outcome == "open" for probe in (*there, *back))
        if not there or opened or address in self._evidence.met_at:
            return ""
        for probe in there[0], *back[:1]:
            machine = self.machines[probe.source]
            if turn := wrong_turn(machine, probe):
                return f"{machine.label} {turn.what}."
        return ""

    def _proven(self, source: int, target: int, address: str) -> bool:
        """Whether something shows that this address leads from the source to the target."""
        there = self.probes(source, target, address)
        if any(probe.outcome == "open" for probe in there):
            return True
        if any(probe.seen_as == address for probe in self._between[target, source]):
            return True
        if any(probe.outcome == "stranger" for probe in there):
            return False
        met = address in self._evidence.met_at and not self.translated(target, source, address)
        return met or any(probe.neighbour for probe in there)


def _ports_at(address: str, ports: Sequence[int]) -> str:
    if len(ports) == 1:
        return with_port(address, ports[0])
    if len(ports) > 3:
        return f"{address} on {len(ports)} ports from {min(ports)} to {max(ports)}"
    return f"{address} on ports {listed(sorted(ports))}"


@dataclass(frozen=True)
class PortRow:
    source: int
    target: int
    purpose: Purpose
    ports: str
    state: PortState
    detail: str


def port_rows(evidence: Evidence, path: NetworkPath, master: int, port: int) -> list[PortRow]:
    """Each direction of a path, for the master port, the data ports and those of engines."""
    network, rows = Network(evidence), []
    for source, target in itertools.permutations(range(len(path.endpoints)), 2):
        address = path.endpoints[target].address
        if target == master:
            probes = [
                d for d in network.probes(source, target, address, "master") if d.port == port
            ]
            rows.append(PortRow(source, target, "master", str(port), *_judge(network, probes)))
        low, high = evidence.machines[target].ephemeral_ports
        probes = network.probes(source, target, address, "data")
        rows.append(PortRow(source, target, "data", f"{low}–{high}", *_judge(network, probes)))
        tried = network.probes(source, target, address, "engine")
        for engine, (low, high, *_) in fixed_ports(ENGINES, head=True):
            if probes := [probe for probe in tried if low <= probe.port <= high]:
                ports = f"{engine.title}: {low}{f'–{high}' * (high > low)}"
                rows.append(PortRow(source, target, "engine", ports, *_judge(network, probes)))
    own = network.probes(master, master, path.endpoints[master].address)
    if shut := [probe for probe in own if probe.port == port and probe.outcome != "open"]:
        rows.append(PortRow(master, master, "master", str(port), *_judge(network, shut)))
    return sorted(rows, key=lambda row: row.purpose != "master")


def _judge(network: Network, probes: Sequence[Probe]) -> tuple[PortState, str]:
    if not probes:
        return "not-checked", "This has not been tested."
    is_open = all(probe.outcome == "open" for probe in probes)
    return "open" if is_open else "blocked", " ".join(network.account(probes))
