"""Making the proposed changes on this machine, and undoing them."""

import contextlib
import socket
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from ..base.errors import UnhangError
from ..base.text import listed
from ..model.firewall import Change, CommandFailed, KeptRule, Need, NoAnswer, Opening, Reading
from ..systems.local import SYSTEM
from ..systems.program import command_here
from . import journal, offers
from .by_system import BY_SYSTEM, Administrator
from .linux import saved
from .planning import TOOLS, lines, plan, possible_blockers
from .proposal import describe, explain, propose, saved_in, summarise


def apply(readings: Sequence[Reading], *, graphical: bool, outdated: Collection[str] = ()) -> str:
    """Opens this machine's firewall for the readings' needs, also for after a reboot.

    It first removes unhang's rules for the `outdated` addresses. Returns what was done.
    """
    blockers = possible_blockers(readings)
    if not blockers:
        return "The firewall needs no change."
    if not plan(blockers):
        advice = propose(readings, SYSTEM.name).summary
        raise UnhangError(f"unhang cannot change this firewall. {advice}")
    by_program: dict[str, list[Need]] = defaultdict(list)
    for program, need in dict.fromkeys(
        (result.program, need) for need, result in blockers if result.firewall in TOOLS
    ):
        by_program[program].append(need)
    with contextlib.closing(BY_SYSTEM[SYSTEM.name].administrator(graphical)) as admin:

        def read_again() -> list[Reading]:
            return [
                Reading(readings[0].machine, need, found)
                for program, needs in by_program.items()
                for need, found in zip(needs, admin.read(needs, program), strict=True)
            ]

        removed = _undo(admin, _entries_for(outdated), []) if outdated else ()
        # The rules may have changed since, and root sees which firewall really blocks.
        current = [pair for reading in read_again() for pair in possible_blockers([reading])]
        changes = [change for change in plan(current) if not admin.in_effect(change)]
        _make(admin, changes)
        offers.withdraw()
        for reading in read_again():
            if reading.blockers:
                left = f" {undo_command()} undoes the change." if changes else ""
                still = " ".join(explain(reading, "this machine"))
                raise UnhangError(f"unhang's rule is not enough. {still}{left}")
        kept = _keep(admin)
    sentences = [f"Made {describe(one)}." for one in changes if not isinstance(one, Opening)]
    if len(sentences) < len(changes):
        allowed, lasts = summarise(changes)
        sentences.append(f"Allowed {allowed}." if kept else f"Allowed {allowed}. {lasts}")
    if changes:
        sentences.append(f"{undo_command()} undoes this change.")
    else:
        sentences.append("The firewall already has the rules that are needed.")
    return " ".join([*removed, *sentences, kept]).strip()


def not_kept() -> list[Opening]:
    """The rules that unhang has added on this machine, and that a reboot removes."""
    return saved.not_saved(_own_changes())


def _own_changes() -> list[Change]:
    return [entry.change for entry in journal.own_entries().values()]


def _entries_for(addresses: Collection[str]) -> dict[Path, journal.Entry]:
    entries = journal.own_entries().items()
    return {
        p: e for p, e in entries if isinstance(e.change, Opening) and e.change.peer in addresses
    }


def _keep(admin: Administrator) -> str:
    """A rule that cannot be kept still works until a reboot, so that is no error."""
    places, problems = [], []
    # Also those that were saved before: the user may have restored the file since.
    running = [change for change in _own_changes() if not isinstance(change, KeptRule)]
    for opening in filter(admin.in_effect, saved.not_saved(running)):
        why = f"unhang does not know how this machine loads its {opening.firewall} rules at boot."
        if kept := saved.keeping(opening, saved.files_in_use()):
            try:
                # A copy that the user has saved is not unhang's to remove.
                _make(admin, [] if admin.in_effect(kept) else [kept])
                places.append(saved_in(kept))
                continue
            except UnhangError as error:
                why = error.reason if isinstance(error, CommandFailed) else str(error)
        problems.append(
            f"Could not keep {describe(opening)}, so a reboot removes it. {why} "
            f"Add this where your rules are loaded at boot: {lines(opening).make}"
        )
    done = [f"The rule stays after a reboot: it is saved in {listed(places)}."] if places else []
    return "\n".join([*done, *problems])


def undo_command() -> str:
    return f"`{command_here()} undo`"


def _make(admin: Administrator, changes: Sequence[Change]) -> None:
    if not changes:
        return
    entries = {change: journal.record(change) for change in changes}
    try:
        admin.execute([lines(change).make for change in changes])
        if missing := [change for change in changes if not admin.in_effect(change)]:
            raise UnhangError(f"This change had no effect: {describe(missing[0])}.")
    except UnhangError as error:
        if not isinstance(error, NoAnswer):
            with contextlib.suppress(UnhangError):
                for change, path in entries.items():
                    if not admin.in_effect(change):
                        journal.forget(path)
        raise


def pending() -> bool:
    """Whether `undo` has anything to do on this machine."""
    try:
        return any(journal.load(path).host == socket.gethostname() for path in journal.files())
    except UnhangError:
        return True


def undo(*, graphical: bool, only: Collection[str] | None = None) -> tuple[str, ...]:
    """Undoes all changes, or `only` the rules for some addresses. Returns a sentence for each."""
    entries, problems = _entries_for(only or ()), []
    for path in journal.files() if only is None else ():
        try:
            entries[path] = journal.load(path)
        except UnhangError as error:
            problems.append(str(error))
    if problems and not entries:
        raise UnhangError(" ".join(problems))
    if not entries:
        return ()
    try:
        admin = BY_SYSTEM[SYSTEM.name].administrator(graphical)
    except UnhangError as error:
        by_hand = (lines(entry.change).undo for entry in entries.values())
        raise UnhangError("\n".join([str(error), *dict.fromkeys(by_hand)])) from None
    with contextlib.closing(admin):
        return _undo(admin, entries, problems)


def _undo(
    admin: Administrator, entries: dict[Path, journal.Entry], problems: list[str]
) -> tuple[str, ...]:
    done = []
    made = list(filter(admin.in_effect, dict.fromkeys(entry.change for entry in entries.values())))
    try:
        admin.execute([lines(change).undo for change in made])
    except UnhangError as error:
        problems.append(str(error))
    for path, entry in entries.items():
        what = describe(entry.change)
        if admin.in_effect(entry.change):
            problems.append(f"Could not undo {what}, so it stays in the journal.")
        elif entry.change not in made and entry.host != socket.gethostname():
            done.append(f"Run `unhang undo` on {entry.host} to undo {what}.")
        else:
            journal.forget(path)
            done.append(f"{'Undone' if entry.change in made else 'Already undone'}: {what}.")
    if problems:
        raise UnhangError(" ".join([*problems, *done]))
    return tuple(done)
