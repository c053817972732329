"""The signals and keys with which a user stops a job."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import threading
from typing import Callable, Iterable, Iterator

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
ENDING = tuple(getattr(signal, name) for name in _NAMES if hasattr(signal, name))
WARNINGS = tuple(getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name))
"""What schedulers send before a job's time is up."""


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    """Signals that are ignored, as under nohup, stay ignored for the job to inherit."""
    in_charge = threading.current_thread() is threading.main_thread()
    taken = [n for n in numbers if in_charge and signal.getsignal(n) not in (signal.SIG_IGN, None)]
    before = {n: signal.signal(n, lambda number, _: handler(number)) for n in taken}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def has_keyboard() -> bool:
    """Not in the background, where reading from the terminal would suspend this process."""
    with contextlib.suppress(OSError):
        return os.isatty(0) and (sys.platform == "win32" or os.tcgetpgrp(0) == os.getpgrp())
    return False


def enter_pressed() -> bool:
    if not has_keyboard():
        return False
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.kbhit() and msvcrt.getwch() == "\r"
    else:
        with contextlib.suppress(OSError):
            return bool(select.select([0], [], [], 0)[0]) and b"\n" in os.read(0, 1024)
        return False
