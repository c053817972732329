"""Rules of unhang's for an address that the peer has lost, and that a stranger may get."""

import contextlib
from collections.abc import Collection, Sequence
from pathlib import Path

from ..base.errors import UnhangError
from ..model.firewall import Need, Opening, OutdatedRule
from ..model.machine import Machine
from . import journal
from .reading import read


def review(
    machines: Sequence[Machine], me: int, blocked: Collection[str] = ()
) -> tuple[OutdatedRule, ...]:
    """Also notes whose address each rule names, to notice when that changes.

    A rule for a machine that is not in this checkup may still be right, and is left alone.
    `blocked` are the addresses to or from which a connection has failed.
    """
    found = []
    names = {machine.name for index, machine in enumerate(machines) if index != me}
    offered = journal.own_entries(journal.OFFERED)
    for path, entry in (journal.own_entries() | offered).items():
        if not isinstance(rule := entry.change, Opening):
            continue
        holder = next((machine for machine in machines if machine.adapter_of(rule.peer)), None)
        with contextlib.suppress(UnhangError):
            if holder and not entry.peer_name and not (path in offered and rule.peer in blocked):
                journal.name_peer(path, entry, holder.name)
            elif not holder and entry.peer_name in names:
                if path in offered and not _take_over(path, entry, rule):
                    continue
                found.append(OutdatedRule(me, rule.peer, entry.peer_name))
    return tuple(dict.fromkeys(found))


def _take_over(path: Path, entry: journal.Entry, rule: Opening) -> bool:
    """Moves a pasted rule into the journal, unless the firewall shows that it is not there."""
    need = Need(rule.direction, rule.peer, rule.ports, rule.interface)
    results = read([need], 0, rule.program)[0].walls
    if is_there := any(r.firewall == rule.firewall and r.verdict != "blocks" for r in results):
        journal.name_peer(journal.record(rule), entry, entry.peer_name)
    journal.forget(path)
    return is_there
