"""Everything that a checkup observed. The rules and the plan are pure functions of this."""

from typing import Annotated, Literal

from msgspec import Meta

from .firewall.model import Reading
from .machine.model import Machine
from .probes.model import Dial, Quality
from .trial.model import Trial, TrialKind
from .values import MAX_MACHINES, Ip, Name, Text, Value


class Unpaired(Value, frozen=True):
    """Pairing has not succeeded. What was dialled is among the dials."""

    waited: float
    wanted: int
    """How many machines the checkup is for."""
    announced: tuple[Ip, ...] = ()
    """Addresses at which the other side has announced itself, so it is running."""
    notes: tuple[Text, ...] = ()


class Check(Value, frozen=True):
    name: Name
    state: Literal["passed", "failed", "not-checked", "crashed"]
    reason: Text = ""


class Evidence(Value, frozen=True):
    machines: Annotated[tuple[Machine, ...], Meta(max_length=MAX_MACHINES)] = ()
    """The host first."""
    unpaired: Unpaired | None = None
    dials: tuple[Dial, ...] = ()
    qualities: tuple[Quality, ...] = ()
    readings: tuple[Reading, ...] = ()
    trials: tuple[Trial, ...] = ()
    crashes: tuple[Check, ...] = ()

    def trial(self, kind: TrialKind) -> Trial | None:
        return next((trial for trial in reversed(self.trials) if trial.kind == kind), None)
