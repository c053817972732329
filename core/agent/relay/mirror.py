"""Keeps folders the same on two sides that share no disk. Only one side writes each file."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import threading
import time
from typing import Any, BinaryIO, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

Message = Tuple[Dict[str, Any], bytes]
Name = Tuple[int, str]
"""The number of a folder, and a path in it."""
_Part = Tuple[Optional[int], bytes]
"""Bytes, and where they go. None begins the file anew."""
_Reading = Tuple[int, bytes, List[_Part]]
"""The size and the tail of a `_Copy`, and what brings it up to date."""

CHUNK = 2**20
_TAIL = 2**14
"""A file up to this size may be rewritten in place. Larger ones grow, or are mapped."""
_SETTLED = 2.0
"""Until a file is so old, it can change again and keep its time."""
_BLOCK = 2**13
_DRAFT = ".relay-draft"


class Folder(NamedTuple):
    path: str
    mapped: str = ""
    """Files whose names end so are mapped into memory, and change with no new time."""
    theirs_only: bool = False
    """It is the user's. Only files that have come from the other side are followed, and one
    more. None is removed."""
    but: str = ""


class _Copy(NamedTuple):
    """What the other side has of a file."""

    inode: int
    size: int
    modified: int
    """-1 while it must be read again, and 0 while it must be sent again."""
    tail: bytes
    """Its last bytes, by which one that has only grown is known. All of a mapped file."""


class Mirror:
    def __init__(self, folders: Sequence[Folder]) -> None:
        self.folders = folders
        self._copies: dict[Name, _Copy | None] = {}
        """None stands for a folder."""
        self._theirs: set[Name] = set()
        self._lock = threading.Lock()

    def doubt(self) -> None:
        """After a lost link: send this side's files again, over what the other side has."""
        with self._lock:
            for name in self._copies.keys() - self._theirs:
                copy = self._copies.pop(name)
                if copy:
                    self._copies[name] = _Copy(copy.inode, 0, 0, b"")

    def changes(self) -> Iterator[Message]:
        for name in dict.fromkeys([*self._listing(), *self._copies.copy()]):
            more = True
            while more:
                with self._lock:  # not while sending, which waits for the other side
                    found = self._changes_of(name)
                yield from found
                more = any(len(data) == CHUNK for _, data in found)

    def apply(self, change: dict[str, Any], data: bytes) -> None:
        name = number, relative = change["folder"], change["path"]
        is_outside = {"", ".", ".."} & set(relative.split("/"))
        if is_outside or (change["kind"] == "gone" and self.folders[number].theirs_only):
            return
        path = os.path.join(self.folders[number].path, relative)
        with self._lock, contextlib.suppress(OSError):  # a full disk must not end the job
            self._copies.pop(name, None)
            if change["kind"] == "gone":
                self._theirs.discard(name)
                shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)
                return
            self._theirs.add(name)
            folder = path if change["kind"] == "folder" else os.path.dirname(path)
            os.makedirs(folder, 0o700, exist_ok=True)
            try:
                if change["kind"] == "file":
                    _write(path, change["at"], data, change["size"], change["mode"] & 0o666 | 0o600)
            finally:
                now = os.stat(path)
                copy = _Copy(now.st_ino, now.st_size, now.st_mtime_ns, data[-_TAIL:])
                self._copies[name] = copy if change["kind"] == "file" else None

    def _listing(self) -> Iterator[Name]:
        for number, (top, _, theirs_only, but) in enumerate(self.folders):
            if but:
                yield number, but
            for folder, folders, files in () if theirs_only else os.walk(top):
                for entry in (*folders, *sorted(files)):  # a run's state after its log and request
                    if not entry.endswith(_DRAFT):
                        yield number, os.path.join(folder, entry)[len(top) + 1 :]

    def _changes_of(self, name: Name) -> list[Message]:
        path, about = os.path.join(self.folders[name[0]].path, name[1]), _about(name)
        try:
            now = os.stat(path, follow_symlinks=name[1] == self.folders[name[0]].but)
            if stat.S_ISREG(now.st_mode):
                return self._new_bytes(name, path, now)
        except FileNotFoundError:
            known = self._copies.pop(name, False) is not False
            return [({**about, "kind": "gone"}, b"")] if known else []
        except OSError:
            return []
        if name in self._copies or not stat.S_ISDIR(now.st_mode):
            return []
        self._copies[name] = None
        return [({**about, "kind": "folder"}, b"")]

    def _new_bytes(self, name: Name, path: str, now: os.stat_result) -> list[Message]:
        old, ending = self._copies.get(name), self.folders[name[0]].mapped
        mapped = ending and path.endswith(ending)
        if old and old[:3] == (now.st_ino, now.st_size, now.st_mtime_ns):
            return []
        self._theirs.discard(name)
        with open(path, "rb") as file:
            now = os.fstat(file.fileno())
            old = old if old and old.inode == now.st_ino else None
            size, tail, parts = (_read_all if mapped else _read_end)(file, old)
        settled = not mapped and abs(time.time() - now.st_mtime) > _SETTLED
        self._copies[name] = _Copy(now.st_ino, size, now.st_mtime_ns if settled else -1, tail)
        change = {**_about(name), "kind": "file", "size": max(size, now.st_size)}
        return [({**change, "mode": now.st_mode, "at": at}, data) for at, data in parts]


def _about(name: Name) -> dict[str, Any]:
    return {"folder": name[0], "path": name[1]}


def _read_all(file: BinaryIO, old: _Copy | None) -> _Reading:
    new = file.read()
    if not old:
        return len(new), new, [(None, new)]
    starts = range(0, len(new), _BLOCK) if new != old.tail else ()
    blocks = ((at, new[at : at + _BLOCK]) for at in starts)
    return len(new), new, [(at, b) for at, b in blocks if b != old.tail[at : at + _BLOCK]]


def _read_end(file: BinaryIO, old: _Copy | None) -> _Reading:
    if old and os.pread(file.fileno(), len(old.tail), old.size - len(old.tail)) == old.tail:
        data = os.pread(file.fileno(), CHUNK, old.size)
        parts: list[_Part] = [(old.size, data)] if data or not old.modified else []
        return old.size + len(data), (old.tail + data)[-_TAIL:], parts
    data = file.read(CHUNK)
    return len(data), data[-_TAIL:], [(None, data)]


def _write(path: str, at: int | None, data: bytes, size: int, mode: int) -> None:
    """A new file appears whole. One that has grown stays the file that its readers have open."""
    target = f"{path}.{os.getpid()}{_DRAFT}" if at is None else path
    with open(os.open(target, os.O_WRONLY | os.O_CREAT, mode), "wb", buffering=0) as file:
        file.seek(at or 0)
        file.write(data)
        if os.fstat(file.fileno()).st_size > size:
            file.truncate(size)
    if at is None:
        os.replace(target, path)
