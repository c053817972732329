"""Rules of unhang's for an address that the peer has lost, and that a stranger may get."""

import contextlib
from collections.abc import Collection, Sequence

from ..base.errors import UnhangError
from ..model.firewall import Opening, OutdatedRule
from ..model.machine import Machine
from . import journal, offers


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
        is_new = bool(holder and not entry.peer_name)
        is_outdated = not holder and entry.peer_name in names
        with contextlib.suppress(UnhangError):
            if path in offered:
                if not (is_outdated or (is_new and rule.peer not in blocked)):
                    continue
                if not offers.is_pasted(rule):
                    journal.forget(path)
                    continue
                if is_outdated:  # from now on, unhang may remove it
                    journal.name_peer(journal.record(rule), entry, entry.peer_name)
                    journal.forget(path)
            if holder and is_new:
                journal.name_peer(path, entry, holder.name)
            elif is_outdated:
                found.append(OutdatedRule(me, rule.peer, entry.peer_name))
    return tuple(dict.fromkeys(found))
