"""This machine's files, with digests of their whole contents. Only what has changed is read."""

import contextlib
import os
import stat
import threading
import time
import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import xxhash
from msgspec.structs import replace

from ..base.values import Value
from . import names
from .history import History
from .memory import Memory
from .messages import BUCKETS, FOLDER, File

MAX_FILES = 500_000
UNREADABLE = "unreadable"
_PIECE = 2**20
_TEXT = (".py", ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
"""In a small one, the kind of line end does not count."""
_SETTLED_NS = 2 * 10**9
"""A file that is changed again so soon may keep its times."""


class _Known(Value, frozen=True, array_like=True, gc=False):
    size: int
    modified: int
    changed: int
    digest: str
    agreed: str
    """The digest that it had when all machines last had the same."""


_UNKNOWN = _Known(-1, 0, 0, "", "")


def is_text(name: str, size: int) -> bool:
    return size < _PIECE and name.endswith(_TEXT)


def digest_of(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            if (size := os.fstat(file.fileno()).st_size) < _PIECE:
                whole = file.readall()
                same = whole.replace(b"\r\n", b"\n") if is_text(path, size) else whole
                return xxhash.xxh3_128_hexdigest(same)
            digest = xxhash.xxh3_128()
            while piece := file.read(_PIECE):
                digest.update(piece)
            return digest.hexdigest()
    except OSError:
        return UNREADABLE


def bucket_of(name: str) -> int:
    return zlib.crc32(name.encode()) % BUCKETS


class Files:
    def __init__(self, folders: names.Folders, memory: Memory, history: History) -> None:
        self._folders, self._memory, self._history = folders, memory, history
        self._known: dict[str, _Known] = memory.load("digests", dict[str, _Known])
        self._saved = dict(self._known)
        self._places: set[str] = set()
        self.found: dict[str, File] = {}
        self.too_large: list[str] = []
        self.linked: dict[str, str] = {}

    def scan(self, places: Sequence[str]) -> None:
        """Where a folder has too many files, the places within it still count."""
        for place in sorted(places, key=lambda name: len(names.lineage(name))):
            if names.is_within(place, self._places):
                continue
            found = {}
            for name, file in self._walk(place):
                found[name] = file
                if len(found) + len(self.found) > MAX_FILES:
                    self.too_large.append(place)
                    break
            else:
                self.found |= found
                self._places.add(place)
        self.found.pop(names.PROJECT, None)

    def buckets(self) -> list[list[str]]:
        buckets: list[list[str]] = [[] for _ in range(BUCKETS)]
        for name in self.found:
            buckets[bucket_of(name)].append(name)
        return buckets

    def summary(self, bucket: list[str]) -> str:
        """Empty if some file in it has not been read."""
        digests = [self.found[name].digest for name in bucket]
        lines = sorted(map("\0".join, zip(bucket, digests, strict=True)))
        return xxhash.xxh3_128_hexdigest("\0".join(lines).encode()) if all(digests) else ""

    def digests(self, wanted: Iterable[str]) -> dict[str, File | None]:
        wanted = [name for name in wanted if name in self.found]
        unread = [name for name in wanted if not self.found[name].digest]
        large = [name for name in unread if self.found[name].size > _PIECE]
        small = [name for name in unread if self.found[name].size <= _PIECE]

        def read(pending: list[str]) -> None:
            with contextlib.suppress(IndexError):
                while True:
                    self.refresh(pending.pop())

        # Threads help only with large files. Those of a pool would hold up an exit on Ctrl-C.
        threads = [threading.Thread(target=read, args=[large], daemon=True) for _ in large[:4]]
        for thread in threads:
            thread.start()
        read(small)
        for thread in threads:
            thread.join()
        return {name: self.found.get(name) for name in wanted}

    def refresh(self, name: str, digest: str = "") -> File | None:
        """Looks at one file again, and reads it unless its digest is known or given."""
        path, old = self._folders.path(name), self.found.pop(name, None)
        try:
            status = os.stat(path)
        except OSError:
            return None
        file = self._describe(name, status, old.link if old else "")
        if not file.digest:
            digest = digest or digest_of(path)
            agreed = self._known.get(name, _UNKNOWN).agreed
            is_settled = abs(time.time_ns() - status.st_mtime_ns) > _SETTLED_NS
            size = status.st_size if is_settled and digest != UNREADABLE else -1
            self._known[name] = _Known(size, status.st_mtime_ns, status.st_ctime_ns, digest, agreed)
            file = replace(file, digest=digest, agreed=_agreement(digest, agreed))
        self.found[name] = file
        return file

    def agree(self, unequal: Container[str]) -> None:
        for name, file in self.found.items():
            known = self._known.get(name, _UNKNOWN)
            if file.digest not in ("", known.agreed) and not names.is_within(name, unequal):
                self._known[name] = replace(known, agreed=file.digest)
        for name in self._known.keys() - self.found.keys():
            if names.is_within(name, self._places):
                del self._known[name]

    def save(self) -> None:
        if self._known != self._saved:
            self._memory.save("digests", self._known)

    def _describe(self, name: str, status: os.stat_result, link: str = "") -> File:
        known, mode = self._known.get(name, _UNKNOWN), stat.S_IMODE(status.st_mode)
        size, modified, changed = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if not stat.S_ISREG(status.st_mode):
            size, digest = 0, f"link {link}"[:256] if link else FOLDER
        elif known.size == size and known.modified == modified and known.changed == changed:
            digest = known.digest
        else:
            digest = ""
        written = self._history.written(name, status)
        return File(size, modified, mode, digest, link, _agreement(digest, known.agreed), written)

    def _walk(self, place: str) -> Iterator[tuple[str, File]]:
        top = self._folders.path(place)
        try:
            status = os.stat(top)
        except OSError:
            return
        if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
            yield place, self._describe(place, status)
        pending = [(top, "" if place == names.PROJECT else f"{place}/", top)]
        while pending:
            folder, prefix, root = pending.pop()
            for entry in _listing(folder):
                name, link, inner_root = prefix + names.sendable(entry.name), "", root
                if not prefix and names.split(name)[0] != names.PROJECT:
                    continue  # a folder called ~
                if entry.is_symlink() and not (link := _link_within(entry.path, root)):
                    inner_root = entry.path
                    if not self._may_follow(name, entry, root):
                        continue
                try:
                    status = entry.stat()
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode) and not link:
                    if names.holds_no_job_files(entry.path):
                        continue
                    pending.append((entry.path, f"{name}/", inner_root))
                elif not (link or stat.S_ISREG(status.st_mode)):
                    continue
                yield name, self._describe(name, status, link)

    def _may_follow(self, name: str, entry: os.DirEntry[str], root: str) -> bool:
        """What a link leads to counts as lying where the link is."""
        target = Path(os.path.realpath(entry.path))
        around = (os.path.realpath(p) for p in (os.path.dirname(entry.path), root, Path.home()))
        if any(Path(folder).is_relative_to(target) for folder in around):
            return False
        if any(map(names.is_left_out, target.parts[-2:])):
            return False
        if not target.exists():
            self.linked[name] = ""
        elif target.is_dir():
            if sum(names.is_within(name, [link]) for link in self.linked) > 4:
                return False  # links that lead to each other's folders
            self.linked[name] = names.sendable(str(target))
        return True


def _agreement(digest: str, agreed: str) -> Literal["never", "unchanged", "changed"]:
    return "never" if not agreed else "unchanged" if digest == agreed else "changed"


def _listing(folder: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if not names.is_left_out(entry.name))


def _link_within(path: str, root: str) -> str:
    folder = os.path.dirname(path)
    target = Path(os.path.normpath(os.path.join(folder, os.readlink(path))))
    if not target.is_relative_to(root) or names.is_left_out(target.name):
        return ""
    return names.sendable(Path(os.path.relpath(target, folder)).as_posix())
