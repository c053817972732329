"""The lock that a rank waits for while another builds an extension of torch."""

import contextlib
import os

import psutil

from ...model.job import BuildLock
from ...systems.other_processes import file_of
from .processes import SeenProcess


def build_lock(seen: SeenProcess, processes: list[SeenProcess]) -> BuildLock | None:
    """The builder keeps the file open."""
    if not (seen.stack and seen.stack.build_folder):
        return None
    path = os.path.join(seen.stack.build_folder, "lock")
    with contextlib.suppress(OSError, psutil.Error):
        made = file_of(seen.pid, path).stat().st_mtime
        held = any(_has_open(other.process, path) for other in processes if other.torch)
        return BuildLock(seen.pid, path, held, older=made < seen.process.create_time())
    return None


def _has_open(process: psutil.Process, path: str) -> bool:
    end = os.path.join(os.path.basename(os.path.dirname(path)), "lock")  # links may lead there
    with contextlib.suppress(OSError, psutil.Error):
        return any(file.path.endswith(end) for file in process.open_files())
    return False
