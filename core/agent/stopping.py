"""The one rule for stopping a machine's ranks. Pure.

Asked, they get one signal and then time to save. Unasked, they are stopped only when all of them
wait for a rank that is gone.
"""

from __future__ import annotations

import enum
import signal
from dataclasses import dataclass

SAVE_SECONDS = 30.0
"""As under torchrun."""
IDLE_SECONDS = 5.0
"""Instead of that, for ranks that have never left init. Python cannot act on a signal there."""
LONGER_SECONDS = 300.0
SURE_SECONDS = 3.0
"""A rank may still leave a wait that the other rank's last message has ended."""


class Action(enum.Enum):
    NOTHING = enum.auto()
    SIGNAL = enum.auto()
    KILL = enum.auto()


@dataclass(frozen=True)
class Request:
    """What is asked of a machine. Asking twice is the same as asking once."""

    signal: int = 0
    """Stop, with this signal."""
    wait: float = 0.0
    """Allow at least so many seconds, from the signal."""
    now: bool = False
    gone: tuple[int, ...] = ()
    """Ranks that have ended on other machines. -1 stands for any that init would wait for."""

    def plus(self, other: Request) -> Request:
        return Request(
            self.signal or other.signal,
            max(self.wait, other.wait),
            self.now or other.now,
            tuple(sorted({*self.gone, *other.gone})),
        )


@dataclass(frozen=True)
class Ranks:
    """What is known of this machine's."""

    started: bool = True
    all_wait: bool = False
    """Each is in init, or in a call with a rank that is gone."""
    have_worked: bool = True
    """One has joined a world, and may have something to save."""
    allowed: float = 0.0
    """The seconds that their own torchrun would give them."""


class Stop:
    def __init__(self) -> None:
        self.request = Request()
        self.asked = False
        self.began: float | None = None
        self.deadline = float("inf")
        self._waiting_since: float | None = None
        self._gone_since: float | None = None

    def take(self, request: Request, *, asked: bool = True) -> None:
        self.asked |= asked and bool(request.signal) and not self.request.signal
        self.request = self.request.plus(request)

    def wait_longer(self) -> None:
        if self.began is not None:
            self.take(Request(wait=self.deadline - self.began + LONGER_SECONDS))

    def next_action(self, now: float, ranks: Ranks) -> Action:
        self._waiting_since = _since(self._waiting_since, ranks.all_wait, now)
        self._gone_since = _since(self._gone_since, ranks.all_wait and bool(self.request.gone), now)
        if self._gone_since is not None and now - self._gone_since >= SURE_SECONDS:
            self.take(Request(signal.SIGTERM), asked=False)
        if not self.request.signal:
            return Action.NOTHING
        action = Action.NOTHING
        if self.began is None:
            action, self.began = Action.SIGNAL, now
        usual = max(SAVE_SECONDS, ranks.allowed)
        if self._waiting_since is not None and not ranks.have_worked:
            usual = min(usual, max(0.0, self._waiting_since - self.began) + IDLE_SECONDS)
        self.deadline = self.began + max(usual, self.request.wait)
        if self.request.now or not ranks.started or now >= self.deadline:
            return Action.KILL
        return action


def _since(moment: float | None, holds: bool, now: float) -> float | None:
    return None if not holds else now if moment is None else moment
