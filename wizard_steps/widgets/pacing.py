"""Spreads the building of widgets over many turns of the event loop, so that input is served."""

import time
from collections.abc import Callable

import shiboken6
from PySide6.QtCore import QObject, QTimer

TURN_SECONDS = 0.006
"""No new part is begun after this. Laying out and painting what was built takes longer still."""
BREATH_MS = 6
"""Between one turn and the next."""

Job = Callable[[], object]


class _Turn:
    def __init__(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds
        self.built = self.put_off = False


_turns: list[_Turn] = []
_waiting: list[tuple[QObject, Job]] = []
_rested_at = 0.0


def paced(owner: QObject, refresh: Job, seconds: float = TURN_SECONDS) -> None:
    """Calls `refresh` now, and again `later` for as long as `may_build` has put something off."""
    global _rested_at
    _turns.append(turn := _turns[-1] if _turns else _Turn(seconds))
    try:
        refresh()
    finally:
        _turns.pop()
    if turn.built:
        _rested_at = time.monotonic() + BREATH_MS / 1000
    if turn.put_off:
        later(owner, refresh)


def may_build() -> bool:
    """Each turn builds at least one part."""
    if not _turns:
        return True
    turn = _turns[-1]
    turn.put_off = turn.built and time.monotonic() > turn.deadline
    turn.built = True
    return not turn.put_off


def use_up_turn() -> None:
    """For work that cannot be put off, and takes about as long as building a part."""
    if _turns:
        _turns[-1].built = True
        _turns[-1].deadline -= TURN_SECONDS


def is_resting() -> bool:
    """Something has just been built, and may still have to be laid out and painted."""
    return time.monotonic() < _rested_at


def later(owner: QObject, job: Job) -> None:
    """Runs `job` in a turn of its own, unless `owner` has gone by then."""
    if (owner, job) not in _waiting:
        _waiting.append((owner, job))
        if len(_waiting) == 1:
            QTimer.singleShot(BREATH_MS, _run_next)


def _run_next() -> None:
    due = None if is_resting() else _waiting.pop(0)
    others = bool(_waiting)
    try:
        if due and shiboken6.isValid(due[0]):
            paced(*due)
    finally:
        if others:
            QTimer.singleShot(BREATH_MS, _run_next)
