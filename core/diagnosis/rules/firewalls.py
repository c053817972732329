"""Blocked ports: one finding for each machine to change, with one fix that opens them all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from ...base.text import listed
from ...firewall.ports import in_words
from ...firewall.proposal import explain, firewall_name, propose
from ...model import codes
from ...model.findings import Finding, Fix, Severity
from ...model.firewall import Need, Reading
from ...model.machine import BEHIND_A_PROXY
from .. import wsl
from ..blocks import Block, culprits, find_blocks, needs, readings, suspected_blocks
from ..rule import rule
from ..situation import Situation
from . import unpaired

CODES = (codes.MASTER_PORT_BLOCKED, codes.DATA_PORTS_BLOCKED, codes.ENGINE_PORTS_BLOCKED)


def needs_by_machine(s: Situation) -> dict[int, tuple[Need, ...]]:
    """What each machine should look for in its firewall."""
    blocks = [*find_blocks(s), *suspected_blocks(s)]
    pairs = dict.fromkeys(pair for block in blocks for pair in needs(s, block).items())
    return {index: tuple(need for n, need in pairs if n == index) for index, _ in pairs}


def to_open(s: Situation, index: int) -> list[Reading]:
    """The readings on which this machine's fix rests."""
    if s.evidence.unpaired:
        return unpaired.to_open(s, index)
    blamed = (readings(s, block) for block in find_blocks(s) if index in culprits(s, block))
    return [found[index] for found in blamed if index in found]


@rule(certain=True)
def blocked_ports(s: Situation) -> Iterator[Finding]:
    blamed: dict[int | None, list[Block]] = defaultdict(list)
    for block in find_blocks(s):
        behind_nat = s.machines[block.target].enclosure in BEHIND_A_PROXY and not block.to_itself
        for culprit in () if behind_nat else culprits(s, block):
            blamed[culprit].append(block)
    for culprit, blocks in blamed.items():
        yield _finding(s, culprit, blocks)


@rule()
def outdated_rules(s: Situation) -> Iterator[Finding]:
    for old in s.evidence.outdated_rules:
        label = s.label(old.machine)
        yield s.finding(
            codes.FIREWALL_RULE_OUTDATED,
            old.machine,
            f"{label}'s firewall was opened for {old.address}, which is no longer "
            f"{old.peer_name}'s address.",
            ["Whichever machine gets that address next can use the rule."],
            Fix(
                f"Use --fix or Apply on {label} to replace the rule, or `unhang undo` to remove "
                f"it. To keep {old.peer_name}'s address from changing, reserve it in your router."
            ),
            "warning",
        )


def _finding(s: Situation, culprit: int | None, blocks: Sequence[Block]) -> Finding:
    at_master = [block for block in blocks if block.master_ports]
    at_data = [block for block in blocks if block.data]
    wall, evidence = _wall(s, culprit), []
    for block in blocks:
        evidence += s.network.account(block.probes)
        for index, reading in readings(s, block).items():
            if culprit in (None, index):
                evidence += explain(reading, s.label(index))
    severity = _severity(s, blocks)
    of_engines = _engine_ports(s, wall, [block for block in blocks if block.engine_ports])
    if not (at_master or at_data):
        return s.finding(
            CODES[2], culprit, of_engines, evidence, _fix(s, culprit, blocks), severity
        )
    data = ""
    if at_data:
        data = f"{wall} stops {_who(s, at_data)} on the data ports, which PyTorch opens at random"
        data += " after the master port." if any(b.target == s.master for b in at_data) else "."
    if not any(block.stops_job for block in blocks):
        evidence.append(
            "This does not stop gloo today, because gloo connects only from the higher address to "
            "the lower one, and uses only part of the port range. It would stop NCCL, and it can "
            "stop gloo when an address changes."
        )
    ports = listed(port for block in at_master for port in block.master_ports)
    master = at_master and f"{wall} stops {_who(s, at_master)} on port {ports}, the master port."
    summary, *symptoms = (text for text in (master, data, of_engines) if text)
    code = CODES[0] if at_master else CODES[1]
    finding = s.finding(code, culprit, summary, evidence, _fix(s, culprit, blocks), severity)
    return msgspec.structs.replace(finding, symptoms=tuple(symptoms))


def _engine_ports(s: Situation, wall: str, blocks: Sequence[Block]) -> str:
    shut = dict.fromkeys(pair for block in blocks for pair in block.engine_ports)
    uses = [f"{in_words([(p.first, p.last)])} ({engine.title}: {p.use})" for engine, p in shut]
    return f"{wall} stops {_who(s, blocks)} on {listed(uses)}." if shut else ""


def _severity(s: Situation, blocks: Sequence[Block]) -> Severity:
    """A trial can pass by luck when only some ports are open, and it has no server's queues."""
    tried = (probe for block in blocks for probe in block.probes if probe.purpose != "engine")
    by_luck = s.servers or any(probe.outcome == "open" for probe in tried)
    stops = any(block.stops_job for block in blocks)
    return "error" if stops and (by_luck or not s.passed_as_is) else "warning"


def _wall(s: Situation, culprit: int | None) -> str:
    if culprit is None:
        return "A device between the machines"
    names = [firewall_name(wall) for reading in to_open(s, culprit) for wall in reading.blockers]
    return f"{s.label(culprit)}'s firewall" + (f" ({listed(names)})" if names else "")


def _who(s: Situation, blocks: Sequence[Block]) -> str:
    sources: dict[int, list[str]] = defaultdict(list)
    for block in blocks:
        who = "its own rank 0" if block.to_itself else s.label(block.source)
        sources[block.target].append(who)
    targets: dict[str, list[str]] = defaultdict(list)
    for target, labels in sources.items():
        targets[listed(labels)].append(s.label(target))
    return listed(f"{who} from reaching {listed(whom)}" for who, whom in targets.items())


def _fix(s: Situation, culprit: int | None, blocks: Sequence[Block]) -> Fix:
    found = to_open(s, culprit) if culprit is not None else []
    flows = [need for block in blocks for need in needs(s, block).values()]
    if culprit is not None and wsl.hyper_v_may_block(s.machines[culprit], found):
        peers = (need.peer for need in flows if need.direction == "in")
        ports = [port for block in blocks for port in block.master_ports]
        port = next(iter(ports), s.port_preferences[0])
        fix = wsl.open_hyper_v_firewall(s.machines[culprit], peers, port)
    elif culprit is not None and found:
        fix = propose(found, s.machines[culprit].system)
    else:
        allowed = listed(
            f"from {need.peer} to {need.local} on {in_words(need.ports)}"
            for need in flows
            if need.direction == "in"
        )
        where = "the router, access point or security group" if culprit is None else "the firewall"
        also = " If there is none, check that both machines use the same network."
        fix = Fix(f"In {where}, allow TCP {allowed}.{also if culprit is None else ''}")
    return s.with_detour(fix) if any(block.stops_job for block in blocks) else fix
