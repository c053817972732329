"""A process in a container has one id there, and another on the machine."""

from __future__ import annotations

import contextlib
import os

from ..processes import birth


def ids_of(pid: int) -> list[int]:
    """From the one here to the one that it knows itself by. Empty where the system has none."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        for line in file:
            if line.startswith(b"NSpid:"):
                return list(map(int, line.split()[1:]))
    return []


def id_here(inside: int, born: int) -> int:
    """Zero if it has ended."""
    everyone = map(int, filter(str.isdecimal, os.listdir("/proc")))
    return next((pid for pid in everyone if birth(pid) == born and ids_of(pid)[-1:] == [inside]), 0)
