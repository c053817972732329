"""What the ranks of the user's own job did, on one clock."""

from ..values import Value


class Call(Value, frozen=True):
    """One rank's init or collective, in seconds since the job began."""

    rank: int | None
    machine: str
    name: str
    entered: float
    left: float | None = None
    location: str = ""


class Timeline(Value, frozen=True):
    calls: tuple[Call, ...] = ()
    seconds: float = 0.0
