"""Spreads the building of a large page over several turns of the event loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class _Turn:
    deadline: float
    built: bool = False
    put_off: bool = False


_turns: list[_Turn] = []


def within(seconds: float, refresh: Callable[[], None]) -> bool:
    """Whether `refresh` got to the end. If not, call again: each turn builds at least one part."""
    _turns.append(turn := _Turn(time.monotonic() + seconds))
    try:
        refresh()
    finally:
        _turns.pop()
    return not turn.put_off


def may_build() -> bool:
    if not _turns:
        return True
    turn = _turns[-1]
    turn.put_off = turn.built and time.monotonic() > turn.deadline
    turn.built = True
    return not turn.put_off
