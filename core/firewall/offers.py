"""The rules that unhang has shown for pasting, so that it can notice when they are outdated.

One counts as pasted once a checkup has found its path open, and has named its peer.
"""

import contextlib
from collections.abc import Sequence

from ..base.errors import UnhangError
from ..model.firewall import Opening, Reading
from ..systems.local import SYSTEM
from . import journal
from .by_system import BY_SYSTEM
from .planning import to_paste


def note(readings: Sequence[Reading]) -> None:
    """For the fix that rests on these readings of this machine."""
    made = [entry.change for entry in journal.own_entries().values()]
    known = {change.peer for change in made if isinstance(change, Opening)}
    with contextlib.suppress(UnhangError):
        for change in to_paste(readings, BY_SYSTEM[SYSTEM.name].firewalls):
            if isinstance(change, Opening) and change.peer not in known:
                journal.record(change, journal.OFFERED)


def withdraw() -> None:
    """Those that do not count as pasted, once unhang has opened the firewall itself."""
    with contextlib.suppress(UnhangError):
        for path, entry in journal.own_entries(journal.OFFERED).items():
            if not entry.peer_name:
                journal.forget(path)
