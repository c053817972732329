"""From readings to the smallest set of changes. A peer's readings are not trusted."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ..model.firewall import (
    BlockAllTurnedOff,
    Change,
    DisabledRule,
    FirewallResult,
    KeptRule,
    Lines,
    Need,
    Opening,
    Reading,
)
from . import ports
from .defender import commands as defender
from .linux import firewalld, iptables, nftables, saved, ufw
from .route import peer_address

Blocker = tuple[Need, FirewallResult]

TOOLS = {
    "ufw": ufw,
    "firewalld": firewalld,
    "nftables": nftables,
    "iptables": iptables,
    "defender": defender,
}
_RANGES_PER_RULE = 7
"""iptables' multiport takes 15 numbers."""


def possible_blockers(readings: Sequence[Reading]) -> list[Blocker]:
    """The firewalls that block. If there are none, those that may block."""
    pairs = [(reading.need, result) for reading in readings for result in reading.walls]
    blocking = [(need, result) for need, result in pairs if result.verdict == "blocks"]
    unknown = [(need, result) for need, result in pairs if result.verdict == "unknown"]
    likely = [(need, result) for need, result in unknown if not result.unlikely]
    return blocking or likely or unknown


def plan(blockers: Sequence[Blocker]) -> list[Change]:
    changes: list[Change] = []
    wanted: dict[Opening, ports.Ports] = defaultdict(int)
    for need, result in blockers:
        if result.firewall not in TOOLS or result.managed or result.setting:
            continue
        with contextlib.suppress(ValueError):
            for opening in _openings(need, result):
                wanted[opening] |= ports.of(need.ports)
        if result.firewall == "defender":
            changes += map(DisabledRule, result.block_rules)
            changes += [BlockAllTurnedOff(result.shielded)] if result.shielded else []
    for opening, union in wanted.items():
        spans = ports.ranges(union)
        # A rich rule holds one range, and so the user may have one of two already.
        step = 1 if opening.firewall == "firewalld" else _RANGES_PER_RULE
        changes += (
            replace(opening, ports=spans[start : start + step])
            for start in range(0, len(spans), step)
        )
    return list(filter(_can_be_written, dict.fromkeys(changes)))


def to_paste(readings: Sequence[Reading], firewalls: Collection[str]) -> list[Change]:
    """The changes to these firewalls, and then the copies that make them last."""
    changes = plan([pair for pair in possible_blockers(readings) if pair[1].firewall in firewalls])
    in_use = {file for reading in readings for file in reading.boot_files}
    copies = (saved.keeping(one, in_use) for one in changes if isinstance(one, Opening))
    return [*changes, *(copy for copy in copies if copy and _can_be_written(copy))]


def _openings(need: Need, result: FirewallResult) -> Iterator[Opening]:
    by_interface = result.firewall == "ufw" or (result.firewall == "firewalld" and not result.zone)
    for chain in result.chains or (None,):
        yield Opening(
            result.firewall,
            need.direction,
            str(peer_address(need.peer)),
            (),
            chain if result.firewall in ("nftables", "iptables") else None,
            result.interface if by_interface else "",
            result.twin,
            result.zone,
            result.policy,
            result.program,
        )


def lines(change: Change, sudo: str = "") -> Lines:
    """Raises ValueError for a change that cannot be written safely."""
    if isinstance(change, KeptRule):
        lines(change.rule)
        return saved.lines(change, sudo)
    if not isinstance(change, Opening):
        return defender.lines(change)
    peer = peer_address(change.peer)
    if peer.is_unspecified or "%" in change.peer or change.firewall not in TOOLS:
        raise ValueError("this is not a rule for one peer")
    written: Lines = TOOLS[change.firewall].lines(change, sudo)
    return written


def _can_be_written(change: Change) -> bool:
    try:
        lines(change)
    except ValueError:
        return False
    return True
