"""Which machine's copy of each file is the right one. Pure.

The host's is, unless a job has written a later one elsewhere. What a job wrote on several machines
at the same point is each machine's own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..model.uses import Standing
from . import names
from .messages import FOLDER, File

HOST = 0

Copies = Sequence[File | None]
"""Of one name, on each machine."""


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    source: int
    target: int
    new: File | None
    """None if it was removed on the host, and must go out of the job's way."""
    old: File | None

    @property
    def size(self) -> int:
        """Of what must travel."""
        return self.new.size if self.new and not self.new.link else 0

    @property
    def is_folder(self) -> bool:
        return all(file.digest == FOLDER for file in (self.new, self.old) if file)

    @property
    def keeps(self) -> bool:
        """Whether what it replaces may exist nowhere else."""
        return self.old is not None and (self.new is None or self.old.agreed != "unchanged")


@dataclass(frozen=True)
class Past:
    """What tells a file that was removed on the host from one that it never had."""

    emptied: Mapping[str, str]
    """The host's folders from which a job's files have gone, with the name of that run."""
    matters: Callable[[str], bool]
    """Whether a job has written it, or would notice it."""


def is_same(one: File | None, other: File | None) -> bool:
    if one is None or other is None:
        return one is other
    return bool(one.digest) and one.digest == other.digest


def changes_to(name: str, copies: Copies, past: Past) -> Iterator[Change]:
    source = _source(name, copies, past)
    if source is None:
        return
    new = copies[source]
    for target, old in enumerate(copies):
        if target != source and not is_same(new, old) and not _is_own(new, old):
            yield Change(name, source, target, new, old)


def _source(name: str, copies: Copies, past: Past) -> int | None:
    ours = copies[HOST]
    written = {n: file.written for n, file in enumerate(copies) if file and file.written}
    latest = max(written, key=lambda n: (written[n].run, written[n].times, -n), default=None)
    if ours:
        is_untouched = HOST in written or ours.agreed == "unchanged"
        return latest if latest is not None and is_untouched else HOST
    removed_after = max(past.emptied.get(folder, "") for folder in names.lineage(name))
    if latest is not None and written[latest].run > removed_after:
        file = copies[latest]
        if file and file.agreed != "unchanged":
            return latest
    was_here = any(file and file.agreed != "never" for file in copies)
    return HOST if removed_after or (was_here and (written or past.matters(name))) else None


def _is_own(new: File | None, old: File | None) -> bool:
    return bool(new and old and new.written and old.written) and _origin(new) == _origin(old)


def _origin(file: File | None) -> str:
    return file.written.origin if file and file.written else ""


def standings(copies: Copies, changes: Sequence[Change]) -> list[Standing]:
    """Of a file that stays unequal, with the changes that were not made."""
    outdated = {change.target for change in changes}
    return [
        "lacks" if file is None else "outdated" if machine in outdated else "other"
        for machine, file in enumerate(copies)
    ]
