"""Everything that a checkup observed. The rules and the plan are pure functions of this."""

from typing import Annotated, Literal

from msgspec import Meta, field

from ..base.values import MAX_MACHINES, Ip, Name, Text, Value
from .firewall import OutdatedRule, Reading
from .machine import Machine
from .plan import Choices
from .probes import Probe, Quality, RdmaTest
from .sweep import Sweep
from .trial import Trial, TrialKind

AS_IS_CHECK = "trial as is"


class Unpaired(Value, frozen=True):
    """Pairing has not succeeded. What was tried is among the probes."""

    waited: float
    wanted: int
    """How many machines the checkup is for."""
    announced: tuple[Ip, ...] = ()
    """Addresses at which the other side has announced itself, so it is running."""
    notes: tuple[Text, ...] = ()
    still_trying: bool = False


class Check(Value, frozen=True):
    name: Name
    state: Literal["passed", "failed", "not-checked", "crashed"]
    reason: Text = ""

    @property
    def title(self) -> str:
        """For people. Programs rely on `name`, so that never changes."""
        return "the test with your current settings" if self.name == AS_IS_CHECK else self.name


class Before(Value, frozen=True):
    """What the probes showed before a firewall was opened."""

    probes: tuple[Probe, ...]
    readings: tuple[Reading, ...]


class Evidence(Value, frozen=True):
    machines: Annotated[tuple[Machine, ...], Meta(max_length=MAX_MACHINES)] = ()
    """The host first."""
    waiting_for: Annotated[int, Meta(ge=0)] = 0
    """Above 0 until all the machines are paired."""
    unpaired: Unpaired | None = None
    met_at: tuple[Ip, ...] = ()
    """The addresses between which pairing connected."""
    probes: tuple[Probe, ...] = ()
    qualities: tuple[Quality, ...] = ()
    readings: tuple[Reading, ...] = ()
    outdated_rules: tuple[OutdatedRule, ...] = ()
    trials: tuple[Trial, ...] = ()
    crashes: tuple[Check, ...] = ()
    before: Before | None = None
    choices: Choices = field(default_factory=Choices)
    sweep: Sweep | None = None
    """Measured on request, after the verdict. No rule reads it."""
    rdma_tests: tuple[RdmaTest, ...] = ()

    def __post_init__(self) -> None:
        before = self.before or Before((), ())
        between: list[Probe | Quality | RdmaTest] = [*self.probes, *before.probes]
        between += [*self.qualities, *self.rdma_tests]
        named = [
            *(index for probe in between for index in (probe.source, probe.target)),
            *(reading.machine for reading in (*self.readings, *before.readings)),
            *(rule.machine for rule in self.outdated_rules),
            *(lane.machine for trial in self.trials for lane in trial.lanes),
            *self.choices.variables,
            self.choices.master,
        ]
        if any(index is not None and index >= len(self.machines) for index in named):
            raise ValueError("it names a machine that is not listed")
        if self.choices.path is not None and len(self.choices.path) != len(self.machines):
            raise ValueError("its chosen path does not have one adapter a machine")

    def trial(self, kind: TrialKind) -> Trial | None:
        return next((trial for trial in reversed(self.trials) if trial.kind == kind), None)
