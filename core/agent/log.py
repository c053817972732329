"""A machine's output, in at most three files of bounded size: the first, an earlier and the latest.

A position counts the bytes that the job has written. Each file says at which one it begins.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import threading
from typing import BinaryIO, Iterator

LARGEST_FILE, SMALLEST_FILE = 16 * 2**20, 2**16
SHARE_OF_DISK = 1 / 200
"""Of the free space, for each file, so that the job's own files still fit."""

_HEADING = b"[This continues the job's output after its first %d bytes.]\n"
_IS_HEADING = re.compile(re.escape(_HEADING).replace(b"%d", rb"(\d{1,18})"))


def open_private(path: str) -> BinaryIO:
    """To read and write. It is made if it is missing."""
    return open(path, "r+b", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o600))


def _span(file: BinaryIO) -> tuple[int, int, int]:
    """The position of its first byte of output, where that lies, and where the output ends."""
    heading = _IS_HEADING.match(file.read(100))
    first, at = (int(heading[1]), heading.end()) if heading else (0, 0)
    return first, at, first + file.seek(0, os.SEEK_END) - at


class Log:
    def __init__(self, path: str) -> None:
        self._path, self._limit = path, 0

    def write(self, position: int, data: bytes) -> None:
        """Writing the same again changes nothing. What finds no room is lost."""
        with contextlib.suppress(OSError):
            self._limit = self._limit or self._room()
            with open_private(self._path) as file:
                first, at, end = _span(file)
                if position < end or (position == end and end - first < self._limit):
                    file.seek(at + max(0, position - first))
                    file.write(data[max(0, first - position) :])
                    return
            if end > first:
                kept = ".earlier" if os.path.exists(self._path + ".first") else ".first"
                os.replace(self._path, self._path + kept)
            self._limit = self._room()
            with open_private(self._path) as file:
                file.write(_HEADING % position + data)

    def read(self, position: int, size: int) -> tuple[int, bytes]:
        """The output from there on, and its position. That is later if some is no longer kept."""
        found = position, b""
        for suffix in "", ".earlier", ".first":
            with contextlib.suppress(OSError), open(self._path + suffix, "rb") as file:
                first, at, end = _span(file)
                if end > position:
                    file.seek(at + max(0, position - first))
                    found = max(position, first), file.read(size)
                if first <= position:
                    break
        return found

    def end(self) -> int:
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            return _span(file)[2]
        return 0

    def _room(self) -> int:
        free = shutil.disk_usage(os.path.dirname(self._path)).free
        return max(SMALLEST_FILE, min(LARGEST_FILE, int(free * SHARE_OF_DISK)))

    def _copy(self, source: int) -> None:
        position = self.end()
        while data := os.read(source, SMALLEST_FILE):
            self.write(position, data)
            position += len(data)

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        """From here on, it takes the output of this process and of all that it starts."""
        self.write(0, b"")
        source, sink = os.pipe()
        if sys.platform == "win32":
            copier = threading.Thread(target=self._copy, args=[source], daemon=True)
            copier.start()
        else:
            # In a process of its own, so that the job can still write if the agent is killed.
            done, copying = os.pipe()
            if (child := os.fork()) == 0:
                try:
                    os.setsid()
                    os.close(sink)
                    if os.fork() == 0:
                        self._copy(source)
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
            os.close(source)
            os.close(copying)
            copier = threading.Thread(target=os.read, args=[done, 1], daemon=True)
        for stream in 1, 2:
            os.dup2(sink, stream)
        os.close(sink)
        try:
            yield
        finally:
            with open(os.devnull, "wb") as nowhere:
                for stream in 1, 2:
                    os.dup2(nowhere.fileno(), stream)
            if not copier.ident:
                copier.start()
            copier.join(1.0)  # a process that the job has left behind may keep the pipe open
