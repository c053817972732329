"""One run's folder, in which the ranks note what they use. `recorder/uses.py` writes the lines."""

import contextlib
import functools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from ..base.values import Value
from ..model.uses import Site, Standing
from ..recorder import uses as recorder
from . import names
from .messages import Written

_SETUP, _OVER, _ALIVE = "setup.json", "over", "alive"
_COMPILED = re.compile(r"__pycache__[/\\]([^/\\.]+)\.[^/\\]*\.pyc$")

Access = Literal["read", "missed", "listed"]


class Setup(Value, frozen=True):
    """What was known at the start."""

    run: str = ""
    site: Site = Site()
    script: str = ""
    command: str = ""
    places: tuple[str, ...] = ()
    unequal: dict[str, Standing] = {}
    allowed: tuple[str, ...] = ()
    compared_variables: tuple[str, ...] = ()


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.setup = msgspec.json.decode((folder / _SETUP).read_bytes(), type=Setup)
        self._places = set(self.setup.places)
        self.began = (folder / _SETUP).stat().st_mtime_ns
        self.uses: dict[tuple[str, bool], Access] = {}
        """By name, and by whether the first step had been taken."""
        self.own_variables: dict[str, None] = {}
        self.other_variables: dict[str, None] = {}
        """Those that only libraries read."""
        self.credentials: dict[str, bool] = {}
        """The project's files of that kind that the ranks have wanted, and whether each is here."""
        self.logs: set[str] = set()
        self.has_stepped = False
        self._names: dict[str, tuple[str, bool]] = {}
        self._written: dict[str, tuple[int, bool, bool]] = {}
        """How often, whether before the first step, and whether by appending."""
        self._offset = 0

    @classmethod
    def begin(cls, memory: Path, setup: Setup) -> Path:
        folder = memory / "runs" / re.sub(r"[^\w-]", "_", setup.run)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / _SETUP).write_bytes(msgspec.json.encode(setup))
        (folder / recorder.JOURNAL).write_bytes(b"")
        (folder / recorder.HOLD).touch()
        return folder

    @classmethod
    def all_in(cls, memory: Path) -> Iterator["Journal"]:
        for setup in memory.glob(f"runs/*/{_SETUP}"):
            with contextlib.suppress(OSError, ValueError):
                yield cls(setup.parent)

    @functools.cached_property
    def until(self) -> int:
        """The last sign of the job."""
        with contextlib.suppress(OSError):
            return max(file.stat().st_mtime_ns for file in self.folder.iterdir())
        return self.began

    @property
    def is_over(self) -> bool:
        return (self.folder / _OVER).exists()

    @property
    def is_running(self) -> bool:
        with contextlib.suppress(OSError):
            silent = time.time() - (self.folder / _ALIVE).stat().st_mtime
            return abs(silent) < recorder.HOLD_IS_STALE and not self.is_over
        return False

    def mark(self, *, over: bool) -> None:
        with contextlib.suppress(OSError):
            (self.folder / (_OVER if over else _ALIVE)).touch()

    @property
    def written(self) -> dict[str, Written]:
        return {name: self._describe(name) for name in self._written}

    def origin(self, name: str) -> str:
        """Empty unless this run has written it."""
        return self._describe(name).origin if name in self._written else ""

    def _describe(self, name: str) -> Written:
        times, _, appended = self._written[name]
        if appended:
            return Written(self.setup.run, times, "log")
        return Written(self.setup.run, times, "cache" if self.is_cache(name) else "result")

    def is_cache(self, name: str) -> bool:
        return self.has_stepped and name in self._written and self._written[name][1]

    def read(self, folders: names.Folders) -> bool:
        """The lines that are new, and whether there were any."""
        before = self._offset
        with contextlib.suppress(OSError), (self.folder / recorder.JOURNAL).open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    with contextlib.suppress(ValueError):
                        self._note(folders, *_fields(line))
        return self._offset > before

    def _note(self, folders: names.Folders, kind: str, number: int, paths: list[str]) -> None:
        if kind == recorder.STEP:
            self.has_stepped = True
        elif kind == recorder.VARIABLE:
            found = self.own_variables if number else self.other_variables
            found |= {name[:256]: None for name in paths if name.isidentifier()}
        elif paths:
            if kind == recorder.READ:  # Python reads this in place of the module, and writes it too
                paths = [_COMPILED.sub(r"\1.py", path) for path in paths]
            *source, (name, belongs) = (self._name(path, folders) for path in paths)
            if source:
                self._move(source[0][0], name, folders)
            elif belongs:
                self._note_file(kind, number, name)
            elif name.endswith(".log") and folders.belongs(f"{name}_"):
                self._note_log(kind, number, name)
            elif kind in (recorder.READ, recorder.MISSED) and _is_credential(name):
                self.credentials[name[:256]] = kind == recorder.READ

    def _name(self, path: str, folders: names.Folders) -> tuple[str, bool]:
        if path not in self._names:
            name = folders.name(path)
            is_named = names.split(name)[0] != names.PROJECT and names.is_within(name, self._places)
            self._names[path] = name, folders.belongs(name, typed=is_named)
        return self._names[path]

    def _note_file(self, kind: str, number: int, name: str) -> None:
        if kind in (recorder.WROTE, recorder.APPENDED):
            self._wrote(name, number or 1, appended=kind == recorder.APPENDED)
        elif kind == recorder.REMOVED:
            self._written[name] = (0, False, False)
        elif kind == recorder.READ:
            self.uses[name, bool(number)] = "read"
        elif kind == recorder.LISTED:
            self.uses[name, bool(number)] = "listed"
        elif kind == recorder.MISSED:
            self.uses.setdefault((name, bool(number)), "missed")

    def _note_log(self, kind: str, number: int, name: str) -> None:
        """One that the job only reads is its data."""
        if kind in (recorder.WROTE, recorder.APPENDED):
            self.logs.add(name)
        elif kind == recorder.READ and not number:
            self._note_file(kind, number, name)

    def _wrote(self, name: str, times: int, *, appended: bool = False) -> None:
        earlier = self._written.get(name, (0,))[0]
        self._written[name] = (max(times, earlier), not self.has_stepped, appended)

    def _move(self, source: str, target: str, folders: names.Folders) -> None:
        inside = [n for n in self._written if n == source or n.startswith(f"{source}/")]
        for name in inside or [source]:
            self._written.pop(name, None)
            if folders.belongs(moved := target + name[len(source) :]):
                self._wrote(moved, self._written.get(moved, (0,))[0] + 1)


def _is_credential(name: str) -> bool:
    in_project = names.split(name)[0] == names.PROJECT
    return in_project and bool(names.is_credential(name.rpartition("/")[2]))


def _fields(line: bytes) -> tuple[str, int, list[str]]:
    kind, number, *paths = os.fsdecode(line[:-1]).split("\0")
    return kind, int(number), [path.replace(recorder.LINE_BREAK, "\n") for path in paths]
