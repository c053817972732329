"""What the ranks of a trial did."""

from typing import Literal

from ..base.values import Index, Name, Text, Value
from .machine import Backend

TrialStage = Literal["start", "store", "init", "barrier", "all-reduce", "ddp-step"]
"""`start` covers the launcher and the import of torch."""

STAGES: tuple[TrialStage, ...] = ("start", "store", "init", "barrier", "all-reduce", "ddp-step")

TrialKind = Literal["as-is", "planned", "rung"]
"""`planned` runs the launch script. A `rung` tries one layer alone."""


Rung = Literal["cuda", "nccl-local", "gloo", "nccl", "gloo-cuda"]
OPTIONAL_RUNG: Rung = "gloo"
"""Many NCCL jobs also make a gloo group. The others train even if this rung fails."""
LOCAL_RUNGS: tuple[Rung, ...] = ("cuda", "nccl-local")
"""Their ranks never connect to another machine."""


class Span(Value, frozen=True):
    """A stage of one rank, in seconds since the trial began on its machine."""

    stage: TrialStage
    began: float
    ended: float | None = None


class Lane(Value, frozen=True):
    machine: Index
    local_rank: int
    rank: int | None
    state: Literal["running", "passed", "failed", "stalled"] = "running"
    spans: tuple[Span, ...] = ()
    error: Text = ""
    stack: Text = ""
    """Where a failed or stalled rank was."""
    notes: tuple[Text, ...] = ()
    """Lines of the backend's log that say which interface and transport it used."""
    network: Name = ""
    """NCCL's name for its transport between machines: IB, Socket, or that of a plug-in."""
    devices: tuple[Name, ...] = ()
    """The adapters or RDMA devices that NCCL used, or the addresses that gloo used."""
    mbps: float | None = None
    """What the link carried for this rank in a large all-reduce."""

    @property
    def stage(self) -> TrialStage:
        return self.spans[-1].stage if self.spans else "start"


class Trial(Value, frozen=True):
    kind: TrialKind
    title: Name
    backend: Backend
    state: Literal["running", "passed", "failed", "not-checked"] = "running"
    lanes: tuple[Lane, ...] = ()
    seconds: float = 0.0
    """How long it has run, or ran. Spans without an end reach this far."""
    reason: Text = ""
    """Why it was not checked, or was cut short."""
    rung: Rung | None = None
    remedy: Name = ""
    """A variable that was set for this rung, after it had failed without."""
    plan_digest: Name = ""
    """Which plan's script a planned trial ran."""
    second_remedy: Name = ""
    """Set as well, after the rung had failed with each of the two alone."""
    final: bool = False
    """It failed and no remedy is left, so the job cannot run on the GPUs."""

    @property
    def remedies(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.remedy, self.second_remedy)))

    @property
    def networks(self) -> set[str]:
        return {lane.network for lane in self.lanes} - {""}

    @property
    def mbps(self) -> float | None:
        return min((lane.mbps for lane in self.lanes if lane.mbps), default=None)
