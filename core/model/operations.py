"""All that the host can ask of a machine. Nothing here carries a command, code or a path."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, Protocol, TypeVar, get_args

from msgspec import Meta

from ..base.errors import UnhangError
from ..base.values import MAX_MACHINES, MAX_PROCS, Ip, Name, Port, Text, Value
from .firewall import Need, OutdatedRule, Reading
from .machine import Backend, BusyPort, Lookup, Machine, Torch
from .probes import ProbeResult
from .sweep import Points
from .trial import Lane, TrialStage
from .variables import KNOWN

T = TypeVar("T")

MAX_TARGETS = 1024
Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Samples = Annotated[tuple[Annotated[float, Meta(ge=0, le=1e7)], ...], Meta(max_length=64)]
Lanes = Annotated[tuple[Lane, ...], Meta(max_length=MAX_PROCS)]


class Returns(Generic[T]):
    __slots__ = ()

    @classmethod
    def result_type(cls) -> Any:
        return get_args(cls.__orig_bases__[-1])[0]  # type: ignore[attr-defined]


class _Operation(Value, frozen=True, tag=True):
    pass


class Target(Value, frozen=True):
    address: Ip
    port: Port
    token: Token


class Listening(Value, frozen=True):
    master_ports: Annotated[tuple[Port, ...], Meta(max_length=32)]
    data_ports: Annotated[tuple[Port, ...], Meta(max_length=8)]
    busy: tuple[BusyPort, ...]


class Measured(Value, frozen=True):
    latency_ms: Samples
    round_trips: int
    resent: int | None
    mtu_limit: int | None


class Describe(_Operation, Returns[Machine], frozen=True):
    pass


class DescribeTorch(_Operation, Returns[Torch], frozen=True):
    pass


class LookUp(_Operation, Returns[Lookup], frozen=True):
    name: Text


class Listen(_Operation, Returns[Listening], frozen=True):
    """Listen on these ports, and on a few across the ephemeral range."""

    ports: Annotated[tuple[Port, ...], Meta(max_length=32)]
    token: Token


class StopListening(_Operation, Returns[None], frozen=True):
    pass


class Connect(_Operation, Returns[tuple[ProbeResult, ...]], frozen=True):
    targets: Annotated[tuple[Target, ...], Meta(max_length=MAX_TARGETS)]


class Measure(_Operation, Returns[Measured], frozen=True):
    target: Target
    round_trips: Annotated[int, Meta(ge=1, le=1000)]


class MeasureThroughput(_Operation, Returns[Samples], frozen=True):
    target: Target
    outward: bool


class ServeRdma(_Operation, Returns[Port], frozen=True):
    """Have perftest wait for one client on this RDMA port, until `StopListening`."""

    rdma_port: Name


class MeasureRdma(_Operation, Returns[float], frozen=True):
    rdma_port: Name
    address: Ip
    port: Port


class ReadFirewall(_Operation, Returns[tuple[Reading, ...]], frozen=True):
    needs: Annotated[tuple[Need, ...], Meta(max_length=4 * MAX_MACHINES)]


class ReviewRules(_Operation, Returns[tuple[OutdatedRule, ...]], frozen=True):
    """Compare the firewall rules that unhang has added with the machines' addresses."""


class OfferFix(_Operation, Returns[bool], frozen=True):
    """A machine that was started with `--fix` applies its own fix, and says that it did."""


class RunRanks(_Operation, Returns[Lanes], frozen=True):
    """Run the built-in job once for each set of variables."""

    backend: Backend
    ranks: Annotated[tuple[dict[Name, Text], ...], Meta(max_length=MAX_PROCS)]
    world_size: int
    until: TrialStage = "ddp-step"

    def __post_init__(self) -> None:
        if any(name not in KNOWN for variables in self.ranks for name in variables):
            raise ValueError("only distributed settings can be set")


class RunScript(_Operation, Returns[Lanes], frozen=True):
    """Render the launch script from this machine's own copy of the plan, and run it."""

    plan_digest: Name
    on_gpu: bool = False
    """With gloo too, which otherwise gets tensors on the CPU."""


class StopTrial(_Operation, Returns[None], frozen=True):
    pass


class RunSweep(_Operation, Returns[None], frozen=True):
    """Run the built-in sweep through this plan's script, if that has passed."""

    plan_digest: Name


class ReadSweep(_Operation, Returns[Points], frozen=True):
    pass


class StopSweep(_Operation, Returns[None], frozen=True):
    pass


Operation = (
    Describe
    | DescribeTorch
    | LookUp
    | Listen
    | StopListening
    | Connect
    | Measure
    | MeasureThroughput
    | ServeRdma
    | MeasureRdma
    | ReadFirewall
    | ReviewRules
    | OfferFix
    | RunRanks
    | RunScript
    | StopTrial
    | RunSweep
    | ReadSweep
    | StopSweep
)


class OperationFailed(UnhangError):
    """One operation failed, and the checkup may be able to go on without it."""


class MachineHandle(Protocol):
    """A machine, as the host sees it."""

    on_lanes: Callable[[tuple[Lane, ...]], None]

    async def perform(self, operation: Returns[T]) -> T: ...
