"""What the dials add up to: where an address leads, and whether it is open."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..addresses import is_loopback, needs_scope, with_port
from ..evidence import Evidence
from ..launch.model import Endpoint, Path
from ..text import listed
from .model import Dial, Outcome, Purpose, Quality
from .neighbours import adapter_towards
from .routes import wrong_turn

Reach = Literal["open", "blocked", "nat", "dead", "not-checked"]
PortState = Literal["open", "blocked", "not-checked"]

OUTCOMES: dict[Outcome, str] = {
    "open": "it connected",
    "dropped": "no answer came, so the packets are dropped silently",
    "refused": "the connection was refused",
    "rejected": "it was rejected as unreachable or prohibited",
    "nobody": "no machine has that address",
    "no-route": "there is no route to it",
    "stranger": "something else answered there",
}


class Network:
    def __init__(self, evidence: Evidence) -> None:
        self.machines, self._evidence = evidence.machines, evidence
        self._between: dict[tuple[int, int | None], list[Dial]] = defaultdict(list)
        for dial in evidence.dials:
            if dial.purpose != "pairing":
                self._between[dial.source, dial.target].append(dial)
        self.probed = bool(self._between)
        self._at: dict[tuple[int, int | None, str], list[Dial]] = defaultdict(list)
        for dial in itertools.chain(*self._between.values()):
            self._at[dial.source, dial.target, dial.address].append(dial)
        self.reach = functools.cache(self._reach)

    def dials(
        self, source: int, target: int, address: str, purpose: Purpose | None = None
    ) -> list[Dial]:
        return [
            dial for dial in self._at[source, target, address] if purpose in (None, dial.purpose)
        ]

    def source_address(self, source: int, target: int, address: str) -> str | None:
        return next((dial.source_address for dial in self.dials(source, target, address)), None)

    def _reach(self, source: int, target: int, address: str) -> Reach:
        """Whether the source can open the target's data ports at this address."""
        if is_loopback(address) or needs_scope(address):
            return "dead"
        if self.machines[source].adapter_of(address):
            return "dead"
        if not (dials := self.dials(source, target, address, "data")):
            return "dead" if self._private_adapter(source, target, address) else "not-checked"
        if all(dial.outcome == "open" for dial in dials):
            return "open"
        if self._wrong_turn(source, target, address):
            return "dead"
        if self._proven(source, target, address):
            return "blocked"
        if self.translated(target, source, address):
            return "nat"
        if any(dial.outcome in ("no-route", "nobody", "stranger") for dial in dials):
            return "dead"
        # Silence beyond a router may be a firewall, or an address that the router never heard of.
        others = {dial.address for dial in self._between[source, target]}
        better = any(self._proven(source, target, other) for other in others)
        adapter = self.machines[target].adapter_of(address)
        return "dead" if better or not adapter or adapter.kind == "virtual" else "blocked"

    def port_state(self, source: int, target: int, address: str, port: int) -> PortState:
        dials = self.dials(source, target, address, "master")
        outcomes = [dial.outcome for dial in dials if dial.port == port]
        if source == target and "no-route" in outcomes:  # as for 0.0.0.0 on Windows
            return "not-checked"
        return "not-checked" if not outcomes else "open" if "open" in outcomes else "blocked"

    def translated(self, source: int, target: int, own_address: str) -> Dial | None:
        """A connection from this address that arrived as if from some other machine."""
        for dial in self._between[source, target]:
            foreign = dial.seen_as and not self.machines[source].adapter_of(dial.seen_as)
            if foreign and dial.source_address == own_address:
                return dial
        return None

    def open_dial(self, one: int, other: int, endpoints: Sequence[Endpoint]) -> Dial | None:
        """A connection that opened between two machines on a path, in either direction."""
        dials = [
            *self.dials(other, one, endpoints[one].address),
            *self.dials(one, other, endpoints[other].address),
        ]
        return next(
            (dial for dial in dials if dial.outcome == "open" and dial.source_address), None
        )

    def qualities(self, endpoints: Sequence[Endpoint]) -> list[Quality]:
        return [q for q in self._evidence.qualities if q.address == endpoints[q.target].address]

    def why_dead(self, source: int, target: int, address: str) -> str:
        dialler = self.machines[source]
        if is_loopback(address):
            return f"{address} is loopback, so when {dialler.label} dials it, it reaches itself."
        if needs_scope(address):
            return f"{address} is link-local, so {dialler.label} cannot tell where to dial it."
        if twin := dialler.adapter_of(address):
            return f"{dialler.label} has {address} too, on {twin.name}, so it would dial itself."
        if (adapter := self.machines[target].adapter_of(address)) and not adapter.up:
            return f"{adapter.name} on {self.machines[target].label} is down, or has no link."
        if name := self._private_adapter(source, target, address):
            return f"{name} is a virtual adapter, and {dialler.label} is not on its network."
        dials = self.dials(source, target, address, "data")
        if turn := self._wrong_turn(source, target, address):
            return " ".join([*self.account(dials), turn])
        silent = any(dial.outcome in ("dropped", "rejected", "refused") for dial in dials)
        either = ["Either no route leads there, or a firewall closes it."] if silent else []
        return " ".join([*self.account(dials), *either])

    def account(self, dials: Sequence[Dial]) -> list[str]:
        """A sentence for each different thing that happened to these dials."""
        ports: dict[tuple[int, str, Outcome], list[int]] = defaultdict(list)
        for dial in dials:
            ports[dial.source, dial.address, dial.outcome].append(dial.port)
        return [
            f"{self.machines[source].label} dialled {_ports_at(address, tried)}: {OUTCOMES[how]}."
            for (source, address, how), tried in ports.items()
        ]

    def _private_adapter(self, source: int, target: int, address: str) -> str:
        """All that can be said of an address when the machines never met, to dial it."""
        adapter = self.machines[target].adapter_of(address)
        if not (self._evidence.unpaired and adapter and adapter.kind == "virtual"):
            return ""
        return "" if adapter_towards(address, self.machines[source].adapters) else adapter.name

    def _wrong_turn(self, source: int, target: int, address: str) -> str:
        """How the routes of either machine keep every dial to this address from opening."""
        there = self.dials(source, target, address)
        back = self.dials(target, source, self.source_address(source, target, address) or "")
        opened = any(dial.outcome == "open" for dial in (*there, *back))
        if not there or opened or address in self._evidence.met_at:
            return ""
        for dial in there[0], *back[:1]:
            machine = self.machines[dial.source]
            if turn := wrong_turn(machine, dial):
                return f"{machine.label} {turn.what}."
        return ""

    def _proven(self, source: int, target: int, address: str) -> bool:
        """Whether something shows that this address leads from the source to the target."""
        there = self.dials(source, target, address)
        if any(dial.outcome == "open" for dial in there):
            return True
        if any(dial.seen_as == address for dial in self._between[target, source]):
            return True
        if any(dial.outcome == "stranger" for dial in there):
            return False
        met = address in self._evidence.met_at and not self.translated(target, source, address)
        return met or any(dial.neighbour for dial in there)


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
    purpose: Literal["master", "data"]
    ports: str
    state: PortState
    detail: str


def port_rows(evidence: Evidence, path: Path, master: int, port: int) -> list[PortRow]:
    """Each direction of a path, for the master port and for the data ports."""
    network, rows = Network(evidence), []
    for source, target in itertools.permutations(range(len(path.endpoints)), 2):
        address = path.endpoints[target].address
        if target == master:
            dials = [d for d in network.dials(source, target, address, "master") if d.port == port]
            rows.append(PortRow(source, target, "master", str(port), *_judge(network, dials)))
        low, high = evidence.machines[target].ephemeral_ports
        dials = network.dials(source, target, address, "data")
        rows.append(PortRow(source, target, "data", f"{low}–{high}", *_judge(network, dials)))
    own = network.dials(master, master, path.endpoints[master].address)
    if shut := [dial for dial in own if dial.port == port and dial.outcome != "open"]:
        rows.append(PortRow(master, master, "master", str(port), *_judge(network, shut)))
    return sorted(rows, key=lambda row: row.purpose != "master")


def _judge(network: Network, dials: Sequence[Dial]) -> tuple[PortState, str]:
    if not dials:
        return "not-checked", "This has not been dialled."
    is_open = all(dial.outcome == "open" for dial in dials)
    return "open" if is_open else "blocked", " ".join(network.account(dials))
