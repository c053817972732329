"""The rules that unhang has shown for pasting, so that it can notice when they are outdated.

One counts as pasted once a checkup has found it in effect, and has named its peer.
"""

import contextlib
from collections.abc import Sequence

from ..base.errors import UnhangError
from ..base.files import read_or_nothing
from ..model.firewall import Need, Opening, Reading
from ..systems.local import SYSTEM
from . import journal
from .by_system import BY_SYSTEM
from .linux import saved
from .planning import to_paste
from .reading import read


def note(readings: Sequence[Reading]) -> None:
    """For the fix that rests on these readings of this machine."""
    made = [entry.change for entry in journal.own_entries().values()]
    known = {change.peer for change in made if isinstance(change, Opening)}
    with contextlib.suppress(UnhangError):
        for change in to_paste(readings, BY_SYSTEM[SYSTEM.name].firewalls):
            if isinstance(change, Opening) and change.peer not in known:
                journal.record(change, journal.OFFERED)


def is_pasted(rule: Opening) -> bool:
    """For one whose path has opened. ufw and firewalld are known to be on, also without root."""
    need = Need(rule.direction, rule.peer, rule.ports, rule.interface)
    walls = read([need], 0, rule.program)[0].walls
    verdicts = {wall.verdict for wall in walls if wall.firewall == rule.firewall}
    if rule.firewall in ("nftables", "iptables") and "allows" not in verdicts:
        copy = saved.keeping(rule, saved.files_in_use())
        return bool(copy and rule.label in read_or_nothing(copy.file))
    return bool(verdicts) and "blocks" not in verdicts


def withdraw() -> None:
    """Those that do not count as pasted, once unhang has opened the firewall itself."""
    with contextlib.suppress(UnhangError):
        for path, entry in journal.own_entries(journal.OFFERED).items():
            if not entry.peer_name:
                journal.forget(path)
