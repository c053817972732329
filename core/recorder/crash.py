"""Has Python write a rank's stacks to a file when a signal such as SIGABRT ends it.

A rank that gloo aborts takes its flight recorder with it, so this is all that says where it was.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal

SUFFIX = ".crash"
_FATAL = ("SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV")


def note_crashes(folder: str) -> None:
    """Only on Linux, and only if the job does not handle these signals itself."""
    with contextlib.suppress(Exception):
        if not _is_any_taken():
            path = os.path.join(folder, f"{os.getpid()}{SUFFIX}")
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            faulthandler.enable(file)
            os.register_at_fork(after_in_child=lambda: _silence(file, path))


def _is_any_taken() -> bool:
    """Python does not know of the handlers that a library has set, so the kernel is asked."""
    with open("/proc/self/status", "rb") as status:
        masks = [int(line[7:], 16) for line in status if line.startswith((b"SigCgt", b"SigIgn"))]
    return any(mask >> (getattr(signal, name) - 1) & 1 for mask in masks for name in _FATAL)


def _silence(file: int, path: str) -> None:
    """The crash of a data loader's process is not that of its rank."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
        if os.path.samestat(os.fstat(file), os.stat(path)):  # the job may have reused the number
            os.dup2(nowhere.fileno(), file, inheritable=False)
