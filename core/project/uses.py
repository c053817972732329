"""While a job runs: what this machine's ranks have used, from their journal."""

import collections
import contextlib
import functools
import itertools
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import psutil

from ..agent.masking import MASK
from ..model.uses import MAX_USES, Stage, Use, Uses
from ..recorder.uses import FOLDER_VARIABLE, HOLD
from . import names, variables
from .files import Files, digest_of
from .findings import SETTINGS_IN, named_in
from .history import History
from .journal import Journal
from .memory import Memory

LONGEST_HOLD = 20.0
"""If the host has not answered by then, or large files are still being read, the job goes on."""
_WHILE_STARTING, _WHILE_TRAINING = 0.03, 0.5
_SMALL = 2**20
_MAX_LISTED = 100
_LIBRARY = re.compile(r"\.(so(\.\d+)*|pyd|dll)$")
_ENV_FILE = re.compile(r"\.env(\.[^/]*)?$")


class UseWatcher:
    """It holds back the first step if the ranks have used something that was not compared."""

    def __init__(
        self, environment: Mapping[str, str], root: int, is_cleared: Callable[[], bool]
    ) -> None:
        """`is_cleared` says whether the host has compared all machines at their first step."""
        self._root, self._is_cleared = root, is_cleared
        folder = Path(environment[FOLDER_VARIABLE])
        self._journal, self._environment = Journal(folder), environment
        self._setup = setup = self._journal.setup
        self._folders = names.Folders(
            Path(names.on_disk(setup.site.folders[names.PROJECT])), environment
        )
        self._memory = Memory(self._folders.project)
        self._places, self._allowed = set(setup.places), named_in(setup.allowed)
        self._found: dict[tuple[str, bool, str], list[Use]] = {}
        self._in_doubt: dict[tuple[str, bool, str], None] = {}
        self._env_files: dict[str, dict[str, str]] = {}
        self._stepped_at: float | None = None
        self._holding, self._over = True, threading.Event()
        self._hold = folder / HOLD
        self.uses = Uses(site=setup.site, allowed=setup.allowed)
        """The latest."""
        self._hold.touch()
        self._threads = [threading.Thread(target=f, daemon=True) for f in (self._run, self._beat)]
        for thread in self._threads:
            thread.start()

    @classmethod
    def of(
        cls, environment: Mapping[str, str], root: int, is_cleared: Callable[[], bool]
    ) -> "UseWatcher | None":
        """For the job below the process `root`, if its machines were compared."""
        with contextlib.suppress(OSError, ValueError, KeyError):
            return cls(environment, root, is_cleared)
        return None

    def finish(self) -> None:
        """The job has ended. `uses` is then complete."""
        self._over.set()
        for thread in self._threads:
            thread.join(LONGEST_HOLD)
        self._journal.mark(over=True)

    def _run(self) -> None:
        try:
            while not self._over.wait(_WHILE_STARTING if self._holding else _WHILE_TRAINING):
                self._look()
            self._look()
        finally:
            self._release()

    def _beat(self) -> None:
        """Apart, because reading a large file takes long."""
        while not self._over.wait(1):
            self._journal.mark(over=False)
            if self._stepped_at and time.monotonic() - self._stepped_at > LONGEST_HOLD:
                self._release()
            with contextlib.suppress(OSError):
                os.utime(self._hold)

    def _release(self) -> None:
        self._holding = False
        with contextlib.suppress(OSError):
            self._hold.unlink()

    def _look(self) -> None:
        journal = self._journal
        is_new = journal.read(self._folders)
        if journal.has_stepped and not self._stepped_at:
            self._stepped_at = time.monotonic()
            for name in self._open_and_unequal():
                journal.uses.setdefault((name, False), "read")
        if is_new:
            self._take_in()
        if journal.has_stepped and self._holding and (self._is_cleared() or not self._has_doubts()):
            self._release()
        stage: Stage = "starting"
        if journal.has_stepped:
            stage = "held" if self._holding else "training"
        if not is_new and stage == self.uses.stage:
            return
        self.uses = Uses(
            site=self._setup.site,
            stage=stage,
            files=tuple(itertools.islice(self._current(), MAX_USES)),
            variables=dict(itertools.islice(self._variables(), MAX_USES)),
            secrets={
                name: name in self._environment
                for name in list(journal.other_variables)[: MAX_USES // 2]
                if variables.is_secret(name, self._environment.get(name, "A1" * 12))
            }
            | dict(list(journal.credentials.items())[: MAX_USES // 2]),
            allowed=self._setup.allowed,
        )

    def _variables(self) -> Iterator[tuple[str, str | None]]:
        """Each .env file counts as one more, since a job may use it without the environment."""
        read, loaded = self._journal.own_variables, dict[str, str]()
        for file, settings in self._env_files.items():
            loaded = settings | loaded
            used = {
                n: v for n, v in settings.items() if n not in (*self._allowed, *self._environment)
            }
            texts = sorted(pair for pair in used.items() if pair[1] not in (MASK, variables.A_PATH))
            yield f"{SETTINGS_IN}{file}"[:256], variables.checksum(repr(texts))
        for name in itertools.filterfalse(variables.belongs_to_a_machine, read):
            value = self._environment.get(name)
            yield name, loaded.get(name) if value is None else variables.shown(name, value)

    def _open_and_unequal(self) -> Iterator[str]:
        """Compiled code, such as HDF5's, opens its files unseen. It usually keeps them open."""
        found = _files_open_below(self._root) if self._setup.unequal else ()
        for name in self._setup.unequal if found else ():
            is_library = _LIBRARY.search(name)
            is_open = os.path.realpath(self._folders.path(name)) in found
            if is_open and not is_library and self._is_input(name, name.rpartition("/")[2]):
                yield name

    def _take_in(self) -> None:
        for name, is_here in self._journal.credentials.items():
            is_new = is_here and name not in self._env_files
            if is_new and _ENV_FILE.search(name) and not names.matches(name, self._allowed):
                self._env_files[name] = variables.settings_in(self._folders.path(name))
        for (name, late), access in self._journal.uses.items():
            key = name, late, access
            if key in self._found or names.matches(name, self._allowed):
                continue
            if access == "listed":
                is_wanted = sum(key[2] == "listed" for key in self._in_doubt) < _MAX_LISTED
                self._found[key] = list(self._listed(name)) if is_wanted and not late else []
            elif access == "read":
                self._found[key] = list(self._read(name, late))
            else:
                self._found[key] = [Use(name, "missed", late)]
            if self._found[key] and not self._is_known_equal(name, access):
                self._in_doubt[key] = None

    def _current(self) -> Iterator[Use]:
        """What is in doubt comes first, and of that, what exists."""
        doubts = sorted(self._in_doubt, key=lambda key: key[2] == "missed")
        for key in dict.fromkeys([*doubts, *self._found]):
            name, late, access = key
            if access != "missed":
                yield from () if name in self._journal.logs else self._found[key]
            elif self._is_still_missed(name, late):
                yield Use(name, "missed", late, standing=self._setup.unequal.get(name))

    def _is_still_missed(self, name: str, late: bool) -> bool:
        """A file that the job has made in time, or waited for, is not."""
        if self._journal.uses[name, late] != "missed" or self._journal.is_cache(name):
            return False
        is_own_result = not late and self._journal.has_stepped and self._journal.origin(name)
        return bool(is_own_result) or not os.path.exists(self._folders.path(name))

    def _is_known_equal(self, name: str, access: str) -> bool:
        unequal = self._setup.unequal
        if not names.is_within(name, self._places) or names.is_within(name, unequal):
            return False
        if access == "listed":
            return name not in self._unequal_in
        return (
            access == "missed" or self._is_as_at_the_start(name) or bool(self._journal.origin(name))
        )

    def _is_as_at_the_start(self, name: str) -> bool:
        with contextlib.suppress(OSError):
            return os.stat(self._folders.path(name)).st_ctime_ns <= self._journal.began
        return False

    def _has_doubts(self) -> bool:
        """A file that another machine reads, and that is missed here, is in doubt there."""
        if any(self._env_files.values()):
            return True
        unsure = (n for n in self._journal.own_variables if n not in self._setup.compared_variables)
        if any(n in self._environment and not variables.belongs_to_a_machine(n) for n in unsure):
            return True
        return any(
            access != "missed" or name in self._setup.unequal for name, _, access in self._in_doubt
        )

    def _read(self, name: str, late: bool) -> Iterator[Use]:
        path = self._folders.path(name)
        is_full = len(self._in_doubt) > MAX_USES or len(self._found) > MAX_USES
        if not os.path.isfile(path) or (is_full and name not in self._setup.unequal):
            return
        with contextlib.suppress(OSError):
            status = os.stat(path)
            age = (self._journal.began - status.st_mtime_ns) / 1e9
            if origin := self._journal.origin(name):
                yield Use(name, "read", late, status.st_size, age, "", origin)
                return
            written = self._history.written(name, status)
            file = self._files.refresh(name) if status.st_size > _SMALL else None
            digest = file.digest if file else digest_of(path)
            origin, standing = written.origin if written else "", self._setup.unequal.get(name)
            yield Use(name, "read", late, status.st_size, age, digest, origin, standing)

    def _listed(self, folder: str) -> Iterator[Use]:
        for name in self._unequal_in.get(folder, [])[:_MAX_LISTED]:
            if (standing := self._setup.unequal[name]) == "lacks":
                yield Use(name, "not-listed")
            elif standing == "outdated" and self._is_input(name, name.rpartition("/")[2]):
                yield Use(name, "listed", standing=standing)
        if self._is_known_equal(folder, "listed"):
            return
        kinds: collections.Counter[str] = collections.Counter()
        with contextlib.suppress(OSError), os.scandir(self._folders.path(folder)) as entries:
            for entry in entries:
                name = self._folders.name(entry.path)
                if entry.is_file() and self._is_input(name, entry.name):
                    kinds[os.path.splitext(name)[1]] += 1
        for kind, number in kinds.most_common(5):
            yield Use(f"{folder}/*{kind}", "counted", size=number)

    def _is_input(self, name: str, last_part: str) -> bool:
        if last_part.startswith(".") or names.is_left_out(last_part):
            return False
        is_output = self._history.has_written(name) and name in self._setup.unequal
        is_allowed = names.matches(name, self._allowed)
        return not (is_output or is_allowed) and self._is_as_at_the_start(name)

    @functools.cached_property
    def _unequal_in(self) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for name in self._setup.unequal:
            found[names.parent(name)].append(name)
        return dict(found)

    @functools.cached_property
    def _history(self) -> History:
        return History(self._folders, self._memory)

    @functools.cached_property
    def _files(self) -> Files:
        return Files(self._folders, self._memory, self._history)


def _files_open_below(root: int) -> set[str]:
    """Open for reading, or mapped."""
    found: set[str] = set()
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(root).children(recursive=True):
            with contextlib.suppress(psutil.Error, OSError):
                files = process.open_files()
                found.update(f.path for f in files if getattr(f, "mode", "r").startswith("r"))
                found.update(mapped.path for mapped in process.memory_maps())
    return found
