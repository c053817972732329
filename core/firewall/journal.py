"""The changes that unhang has made, or was about to make.

Each has its own file, so that two runs cannot collide, and a damaged file affects no other.
"""

import contextlib
import hashlib
import os
import socket
from pathlib import Path

import msgspec
import platformdirs
from msgspec.structs import replace

from ..base.errors import UnhangError
from ..base.values import Value
from ..model.firewall import Change, KeptRule
from .planning import lines

FORMATS = (1, 2)
"""A kept rule has format 2."""
MADE, OFFERED = "firewall-journal", "firewall-offers"


class Entry(Value, frozen=True, omit_defaults=True):
    format: int
    host: str
    """Machines can share a home folder."""
    change: Change
    peer_name: str = ""
    """The host name of the machine that had the rule's address, once a checkup has seen it."""


def folder(name: str = MADE) -> Path:
    return platformdirs.user_state_path("unhang", appauthor=False) / name


def files(name: str = MADE) -> list[Path]:
    return sorted(folder(name).glob("*.json"))


def own_entries(name: str = MADE) -> dict[Path, Entry]:
    """Those of this machine that can be read."""
    entries = {}
    for path in files(name):
        with contextlib.suppress(UnhangError):
            entries[path] = load(path)
    return {path: entry for path, entry in entries.items() if entry.host == socket.gethostname()}


def record(change: Change, name: str = MADE) -> Path:
    """Returns once the entry would survive a power cut."""
    entry = Entry(2 if isinstance(change, KeptRule) else 1, socket.gethostname(), change)
    path = folder(name) / f"{hashlib.sha256(_encoded(entry)).hexdigest()[:16]}.json"
    _write(path, entry)
    return path


def name_peer(path: Path, entry: Entry, name: str) -> None:
    """The file keeps its time, by which a launch script tells that a reboot came after it."""
    with contextlib.suppress(OSError):
        written = path.stat().st_mtime
        _write(path, replace(entry, peer_name=name))
        os.utime(path, (written, written))


def _encoded(entry: Entry) -> bytes:
    return msgspec.json.format(msgspec.json.encode(entry))


def _write(path: Path, entry: Entry) -> None:
    draft = path.with_suffix(f".{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(_encoded(entry) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        with contextlib.suppress(PermissionError):  # Windows cannot open a folder.
            descriptor = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    except OSError as error:
        raise UnhangError(
            f"Cannot write the firewall journal in {path.parent}: {error.strerror}. "
            "Without it, unhang could not undo a change, so it changed nothing."
        ) from None


def load(path: Path) -> Entry:
    try:
        content = path.read_bytes()
        if (found := msgspec.json.decode(content, type=dict)["format"]) not in FORMATS:
            raise UnhangError(f"{path} has format {found}, and this unhang reads 1 and 2.")
        entry = msgspec.json.decode(content, type=Entry)
        lines(entry.change)
    except (OSError, KeyError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UnhangError(
            f"The journal entry {path} is damaged ({error}). unhang did not change it. "
            "Remove its rule yourself, then the file. Most rules have unhang in a name or comment."
        ) from None
    return entry


def forget(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise UnhangError(f"Cannot remove the journal entry {path}: {error.strerror}.") from None
