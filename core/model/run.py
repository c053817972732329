"""One start of the user's job, as `unhang status` tells of it."""

from typing import Literal

from ..base.values import Value

RunState = Literal["running", "finished", "failed", "stopped", "unknown"]


class RunMachine(Value, frozen=True, kw_only=True):
    name: str
    state: RunState
    status: int | None = None
    reason: str = ""
    """Why it has failed or does not serve, or what is known of one whose state is unknown."""
    stage: str = ""
    """How far its model server has come."""
    deadline: float | None = None
    """While it stops: the time of day at which its ranks are killed."""
    out_of_reach: bool = False


class Run(Value, frozen=True, kw_only=True):
    name: str
    command: str = ""
    """With secrets masked."""
    state: RunState = "unknown"
    commit: str = ""
    started: float | None = None
    """In seconds since 1970, like `ended`."""
    ended: float | None = None
    restarts: int = 0
    pace: str = ""
    """The time of a step, and what holds the job back, as a sentence."""
    machines: tuple[RunMachine, ...] = ()
