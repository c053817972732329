"""The end of a copy. Files arrive out of the job's sight, and are then put in place whole."""

import contextlib
import errno
import os
import secrets
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import xxhash

from ..base.errors import UnhangError
from . import names
from .files import Files, digest_of
from .messages import FOLDER, Arrival, Space

_COUNTED = 300
"""So many files are looked at for the progress bar, and the rest are guessed from a sample."""


class Receiver:
    def __init__(self, folders: names.Folders, files: Files) -> None:
        self._folders, self._files = folders, files
        self._work = Path(folders.project, names.WORK_FOLDER)
        self._incoming: dict[str, str] = {}
        """For each folder from which names start."""
        self._expected: dict[str, None] = {}
        self._kept = (
            self._work / "kept" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        )

    def expect(self, sizes: Mapping[str, int]) -> Space:
        """The largest come first."""
        self._expected |= dict.fromkeys(sizes)
        start = names.split(largest := next(iter(sizes)))[0]
        if start not in self._incoming:
            self._incoming[start] = str(self._choose_incoming(start, largest))
        incoming, arrived = self._incoming[start], {}
        for folder in {os.path.dirname(self._staged(name)) for name in sizes}:
            os.makedirs(folder, exist_ok=True)
        Path(mark := _draft_of(os.path.join(incoming, ""))).touch()
        for name, size in sizes.items():
            if (found := self._size(name)) > size:
                os.unlink(self._staged(name))
            elif found:
                arrived[name] = found
            if not size:
                Path(self._staged(name)).touch()
        free = shutil.disk_usage(incoming).free
        return Space(names.sendable(incoming), free, arrived, self._folders.name(mark))

    def count_arrived(self) -> int:
        expected = list(self._expected)
        largest, rest = expected[:_COUNTED], expected[_COUNTED:]
        step = len(rest) // _COUNTED + 1
        return sum(map(self._size, largest)) + step * sum(map(self._size, rest[::step]))

    def verify(self, digests: Mapping[str, str]) -> list[str]:
        self._expected.clear()
        damaged = [n for n, digest in digests.items() if digest_of(self._staged(n)) != digest]
        for name in damaged:
            Path(self._staged(name)).unlink(missing_ok=True)
        return damaged

    def put_in_place(self, arrivals: Sequence[Arrival]) -> str:
        made: set[str] = set()
        for arrival in arrivals:
            try:
                self._put(arrival, made)
            except OSError as error:
                raise _unwritable(arrival.name, error.strerror) from None
        return names.sendable(str(self._kept)) if self._kept.exists() else ""

    def tidy(self) -> None:
        """After a whole copy. What is left there belongs to earlier ones."""
        for incoming in self._incoming.values():
            shutil.rmtree(incoming, ignore_errors=True)

    def _put(self, arrival: Arrival, made: set[str]) -> None:
        name, file = arrival.name, arrival.file
        path, before = self._folders.path(name), self._files.found.get(name)
        if file and file.digest == FOLDER and os.path.isdir(path) and not (before and before.link):
            with contextlib.suppress(OSError):  # some programs find the latest checkpoint by this
                os.utime(path, ns=(file.modified, file.modified))
                os.chmod(path, file.mode & 0o777 | 0o700)
            self._files.refresh(name)
            return
        if file is None and before and before.digest == FOLDER:
            with contextlib.suppress(OSError):  # it stays if it holds logs, or the user's files
                os.rmdir(path)
            self._files.found.pop(name)
            return
        if (folder := os.path.dirname(path)) not in made:
            self._make_folder(names.parent(name))
            made.add(folder)
        if os.path.lexists(path) and not (file and before and file.link and before.link):
            # It may have been changed since the survey.
            now = self._files.refresh(name) if before else None
            is_safe = not arrival.keep and now and before and now.digest == before.digest
            if not is_safe or os.path.isdir(path) or (file and file.digest == FOLDER):
                self._keep(name, path)
        self._files.found.pop(name, None)
        if file is None:
            return
        if file.digest == FOLDER:
            os.mkdir(path, file.mode & 0o777 | 0o700)
        elif file.link:
            os.symlink(names.on_disk(file.link), draft := _draft_of(path))
            os.replace(draft, path)
            self._files.found[name] = file
        else:
            staged = self._staged(name)
            os.chmod(staged, file.mode & 0o777 | 0o600)
            os.utime(staged, ns=(file.modified, file.modified))
            _move(staged, path)
        self._files.refresh(name, file.digest)

    def _make_folder(self, name: str) -> None:
        for folder in reversed(names.lineage(name)):
            path, found = self._folders.path(folder), self._files.found.get(folder)
            if found and found.digest != FOLDER:  # a file or a link, where the host has a folder
                self._keep(folder, path)
                del self._files.found[folder]
        os.makedirs(self._folders.path(name), exist_ok=True)

    def _keep(self, name: str, path: str) -> None:
        self._make_work_folder()
        start, rest = names.split(names.on_disk(name))
        kept = self._kept / ("" if start == names.PROJECT else f"outside-{_key(start)}") / rest
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, kept)

    def _choose_incoming(self, start: str, largest: str) -> Path:
        """On the disk to which most of it goes."""
        self._make_work_folder()
        path = Path(self._folders.path(largest))
        if not os.access(_nearest(path), os.W_OK):
            raise _unwritable(names.area(largest), f"{_nearest(path)} is read-only for this user")
        if _nearest(path).stat().st_dev == self._work.stat().st_dev:
            return self._work / f"incoming-{_key(start)}"
        if (agreed := names.area(largest)) != largest:
            os.makedirs(self._folders.path(agreed), exist_ok=True)
        return _nearest(path) / f"{names.WORK_FOLDER}-incoming"

    def _make_work_folder(self) -> None:
        if not self._work.exists():
            self._work.mkdir(0o700, parents=True)
            (self._work / ".gitignore").write_text("*\n")

    def _staged(self, name: str) -> str:
        start, rest = names.split(name)
        return os.path.join(self._incoming[start], names.on_disk(rest))

    def _size(self, name: str) -> int:
        try:
            return os.stat(self._staged(name)).st_size
        except OSError:
            return 0


def _unwritable(name: str, why: str | None) -> UnhangError:
    return UnhangError(
        f"{name} cannot be written: {why}. To leave it out, add --allow-differences {name}."
    )


def _key(start: str) -> str:
    return xxhash.xxh32_hexdigest(start.encode())


def _nearest(path: Path) -> Path:
    return next(folder for folder in path.parents if folder.is_dir())


def _draft_of(path: str) -> str:
    return os.path.join(os.path.dirname(path), f"{names.WORK_FOLDER}-{secrets.token_hex(4)}")


def _move(source: str, target: str) -> None:
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        draft = Path(_draft_of(target))
        try:
            shutil.copy2(source, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        os.unlink(source)
