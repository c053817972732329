"""Rules of unhang's for an address that the peer has lost, and that a stranger may get."""

import contextlib
from collections.abc import Sequence

from ..base.errors import UnhangError
from ..model.firewall import Opening, OutdatedRule
from ..model.machine import Machine
from . import journal


def review(machines: Sequence[Machine], me: int) -> tuple[OutdatedRule, ...]:
    """Also notes in the journal whose address each rule names, to notice when that changes.

    A rule for a machine that is not in this checkup may still be right, and is left alone.
    """
    found = []
    names = {machine.name for index, machine in enumerate(machines) if index != me}
    for path, entry in journal.own_entries().items():
        if not isinstance(rule := entry.change, Opening):
            continue
        holder = next((machine for machine in machines if machine.adapter_of(rule.peer)), None)
        if holder and not entry.peer_name:
            with contextlib.suppress(UnhangError):
                journal.name_peer(path, entry, holder.name)
        elif not holder and entry.peer_name in names:
            found.append(OutdatedRule(me, rule.peer, entry.peer_name))
    return tuple(dict.fromkeys(found))
