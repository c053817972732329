"""What this project's earlier runs on this machine read and wrote."""

import os
import shutil
import time
from collections.abc import Sequence

import xxhash

from ..base.values import Value
from . import names
from .journal import Journal
from .memory import Memory
from .messages import MAX_NAMES, Written

_KEPT_SECONDS = 7 * 24 * 3600
"""A journal that is silent for so long belongs to no running job."""


class _Reads(Value, frozen=True):
    command: str = ""
    names: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()


class _Stored(Value, frozen=True):
    reads: dict[str, _Reads] = {}
    """Of the latest command, for each script."""
    written: dict[str, tuple[Written, int]] = {}
    """With the time until which the job ran, in nanoseconds."""


class History:
    def __init__(self, folders: names.Folders, memory: Memory) -> None:
        self._folders, self._memory = folders, memory
        self._stored: _Stored = memory.load("history", _Stored)

    def catch_up(self) -> None:
        """Takes in the journals of the runs since the last time."""
        journals = sorted(Journal.all_in(self._memory.folder), key=lambda journal: journal.until)
        for journal in journals:
            journal.read(self._folders)
            self._take_in(journal)
        if journals:
            self._memory.save("history", self._stored)
        for journal in journals:
            if journal.is_over or time.time() - journal.until / 1e9 > _KEPT_SECONDS:
                shutil.rmtree(journal.folder, ignore_errors=True)

    def written(self, name: str, status: os.stat_result) -> Written | None:
        """If the file has not been changed since."""
        found = self._stored.written.get(name)
        # On Windows, st_ctime is when the file was made.
        if found and found[0].times and max(status.st_ctime_ns, status.st_mtime_ns) <= found[1]:
            return found[0]
        return None

    def has_written(self, name: str) -> bool:
        return name in self._stored.written

    def emptied(self) -> dict[str, str]:
        """Folders from which all that a job wrote has gone, with the latest such run."""
        gone: dict[str, str] = {}
        alive: set[str] = set()
        for name, (written, _) in self._stored.written.items():
            if os.path.lexists(self._folders.path(name)):
                alive.update(names.lineage(name))
            elif written.times:
                gone |= {f: max(written.run, gone.get(f, "")) for f in names.lineage(name)}
        return {f: run for f, run in gone.items() if f not in alive and f != names.split(f)[0]}

    def reads(self, script: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The files and the variables."""
        found = self._stored.reads.get(script, _Reads())
        return found.names, found.variables

    def used_by(self, script: str, command: Sequence[str]) -> tuple[str, ...]:
        found = self._stored.reads.get(script, _Reads())
        return found.names if found.command == digest_of_command(command) else ()

    def _take_in(self, journal: Journal) -> None:
        stored, setup = self._stored, journal.setup
        stored.written.update((n, (w, journal.until)) for n, w in journal.written.items())
        for name in list(stored.written)[: -10 * MAX_NAMES]:
            del stored.written[name]
        earlier = stored.reads.get(setup.script, _Reads())
        earlier = earlier if earlier.command == setup.command else _Reads()
        # What the run made for itself before its first step, the next one can make again.
        used = [n for n, _ in journal.uses if not journal.is_cache(n)]
        stored.reads[setup.script] = _Reads(
            setup.command,
            tuple(dict.fromkeys([*used, *earlier.names]))[: MAX_NAMES // 4],
            tuple(dict.fromkeys([*journal.own_variables, *earlier.variables]))[: MAX_NAMES // 4],
        )


def digest_of_command(command: Sequence[str]) -> str:
    return xxhash.xxh3_64_hexdigest(os.fsencode("\0".join(command)))
