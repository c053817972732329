"""Reading what users saved, and writing without losing what was there."""

import contextlib
import itertools
import json
import os
import secrets
import stat
from pathlib import Path
from typing import BinaryIO

from .errors import BadInput


def open_to_read(path: Path) -> BinaryIO:
    """A pipe that nobody writes to reads as empty, where `open` would wait for ever."""
    at_once = getattr(os, "O_NONBLOCK", 0)
    try:
        file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | at_once))  # noqa: SIM115
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise BadInput(f"{str(path)[:80]!r} is not the name of a file.") from None
    found = os.fstat(file.fileno())
    is_device = stat.S_ISCHR(found.st_mode) or stat.S_ISBLK(found.st_mode)
    if is_device and not (file.isatty() or os.path.samestat(found, os.stat(os.devnull))):
        file.close()
        raise BadInput(f"{path} is a device, not a file.")
    if at_once:
        os.set_blocking(file.fileno(), True)
    return file


def too_large(what: object, limit: int) -> BadInput:
    return BadInput(f"{what} is larger than the limit of {limit / 2**20:g} MB.")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with open_to_read(path) as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise too_large(path, limit)
    return data


def read_text(path: Path, limit: int) -> str:
    """UTF-8, or what a byte-order mark says. Bytes that do not fit become U+FFFD."""
    data = read_bytes(path, limit)
    return data.decode(json.detect_encoding(data), "replace")


def ensure_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Not tempfile, which on Windows retries without end in a folder that an ACL forbids.
        (probe := folder / f".{secrets.token_hex(4)}").touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise BadInput(f"Cannot write to the folder {folder}: {error.strerror}.") from None


def save(
    path: Path, content: bytes, *, executable: bool = False, over: bytes | None = None
) -> None:
    """Write a file. A different file of that name is kept as NAME.1.bak, unless it holds `over`."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        if not (path.is_file() and path.read_bytes() == content):
            draft.write_bytes(content)  # first, so that a full disk disturbs nothing
            keep_copy(path, content if over is None else over)
            draft.replace(path)
        if executable:
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None


def keep_copy(path: Path, content: bytes) -> None:
    """Move aside a file that is about to be replaced by other content."""
    names = (path.with_name(f"{path.name}.{n}.bak") for n in itertools.count(1))
    # With a shared home folder, another machine may be moving the same file just now.
    with contextlib.suppress(FileNotFoundError):
        if path.read_bytes() != content:
            path.rename(next(name for name in names if not os.path.lexists(name)))


def read_or_nothing(path: str | Path) -> str:
    """For the files of /proc and /sys, and others that need not be there."""
    try:
        return Path(path).read_bytes().decode(errors="replace")
    except OSError:
        return ""
