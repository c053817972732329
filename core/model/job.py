"""What was seen of a running job. The rules of watch and inspect are pure functions of this."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from ..base.errors import BadInput
from ..base.values import MAX_MACHINES, Ip, Name, Text, Value
from ..recorder.call_names import DDP_BACKWARD
from .engines import EngineProcess
from .findings import MAX_EXCERPTS, Excerpt

DEFAULT_STALL = 30.0
"""Longer than ranks take to import torch side by side, and far below torch's own timeouts."""
MAX_RANKS = 4096
MAX_MEMBERS = 256
"""For one machine. The oldest that have ended are forgotten first."""

Rank = Annotated[int, Meta(ge=-(2**31), le=2**31)]
Seconds = Annotated[float, Meta(ge=-1e12, le=1e12)]

Stage = Literal["before", "unknown", "store", "backend", "ready"]
"""Before init, in one of its two phases, or past it."""


def checked_stall(seconds: float) -> float:
    if not 0 < seconds < 1e9:
        raise BadInput("The stall time must be a number of seconds above 0.")
    return seconds


class Entry(Value, frozen=True, array_like=True):
    """One call into torch.distributed."""

    number: int
    """Its place among all the calls of its process."""
    name: Name
    kind: Literal["call", "async", "wait", "span"]
    """A span holds computation too, as DDP's backward pass does."""
    stream: Name
    """Calls that must meet have the same stream and the same turn."""
    turn: int
    ranks: tuple[Rank, ...]
    """Who takes part. Empty for the whole world."""
    detail: Name
    """The arguments on which the ranks must agree."""
    location: Text
    entered: Seconds
    left: Seconds | None = None
    failed: bool = False
    via: Name = ""
    """The call into a library that the user's line makes, if that is not this call itself."""
    tag: int = 0
    """That of a point-to-point call. For `new_group`, the number by which torch names the group."""
    timeout: Seconds = 0.0
    callers: tuple[Name, ...] = ()
    """The user's lines that led to `location`, from the nearest. Not those that led to init."""
    dtype: Name = ""
    """The type of the tensors on which the ranks must agree, if the flight recorder gave it."""

    @property
    def is_point_to_point(self) -> bool:
        return ">" in self.stream

    @property
    def takes_any_sender(self) -> bool:
        return " any>" in self.stream


class Loader(Value, frozen=True, array_like=True):
    """One pass over a DataLoader."""

    location: Text
    turn: int
    """Its place among the passes that this line has begun."""
    batches: int
    after_init: Seconds = 0.0
    """When it began, from the start of init."""
    over_after_init: Seconds | None = None
    """When its iterator was let go. Some loops keep it for longer."""


class Crash(Value, frozen=True):
    """A signal such as SIGABRT has ended the process."""

    cause: Name
    """Python's name for it, such as "Aborted" or "Segmentation fault"."""
    location: Text
    in_background: bool
    """It came from a thread that runs no Python. `location` is then that of the main thread."""


class Raised(Value, frozen=True):
    error: Text
    location: Text


class Teardown(Value, frozen=True):
    """The process has left its group, and neither works nor ends."""

    place: Text = ""
    stack: tuple[Text, ...] = ()
    holds_python: bool = False
    """It waits in compiled code with Python's lock, so no other thread can run Python."""
    joins: bool = False
    """The script is over, and Python waits for its threads, processes and queues."""
    seconds: Seconds = 0.0


class NcclRank(Value, frozen=True):
    """A process on any machine that NCCL's RAS service has singled out."""

    state: Literal["behind", "silent", "dead"]
    pid: int
    address: Ip
    rank: Rank | None = None
    detail: Name = ""


class Member(Value, frozen=True, kw_only=True):
    """One process, from one `init_process_group` until it leaves that group."""

    pid: int
    parent: int = 0
    machine: int = 0
    launcher: bool = False
    """A torchrun that meets the other machines' torchruns. Its rank is its node rank."""
    torch: Name = ""
    backend: Name = ""
    rank: Rank | None = None
    world_size: Rank | None = None
    address: Name = ""
    port: int | None = None
    meeting: Text = ""
    """Where the ranks meet, when that is not an address and a port."""
    location: Text = ""
    launched: dict[Name, Text] = {}
    """The distributed variables that the process was started with."""
    variables: dict[Name, Text] = {}
    """The same at init."""
    spawned: int = 0
    """How many processes the `mp.spawn` that made this one started."""
    stage: Stage = "store"
    started: Seconds = 0.0
    entered: Seconds = 0.0
    ready: Seconds | None = None
    ended: Seconds | None = None
    ending: Literal["", "left", "raised", "vanished"] = ""
    error: Text = ""
    error_location: Text = ""
    handled: bool = False
    """It left its group during an exception, which has not ended the process."""
    buffered: bool = False
    """Its standard output holds back whole lines."""
    gpu: Name = ""
    gradient_bytes: int = 0
    calls: tuple[Entry, ...] = ()
    """The first and the latest."""
    stack: tuple[Text, ...] = ()
    """Innermost frame last."""
    busy: bool = False
    """It computes, or runs the user's code."""
    has_remote_peers: bool = False
    """It is connected to another machine, where a world of unknown size may have more ranks."""
    resolved: tuple[Ip, ...] | None = None
    """What `address` means on its machine. None if that was not looked up."""
    connecting: tuple[tuple[Ip, int], ...] = ()
    """Connections that it has asked for, with no answer."""
    timeout: Seconds = 0.0
    """The one given to init, if any."""
    collectives: tuple[Entry, ...] = ()
    """From torch's flight recorder, which does not say when one ended: `left` repeats `entered`."""
    collectives_current: bool = False
    """None has started or ended since the recorder was read."""
    place: Text = ""
    """The user's line in `stack`."""
    worked_at: Text = ""
    """The latest `place` at which it stayed outside torch.distributed."""
    still_seconds: Seconds = 0.0
    """For how long it has stayed on that line, with no new call."""
    computes: bool = False
    suspended: bool = False
    """A signal such as SIGSTOP has stopped it."""
    loaders: tuple[Loader, ...] = ()
    trains_alone: Text = ""
    """Where it made a backward pass outside the world that its launcher planned."""
    crash: Crash | None = None
    teardown: Teardown | None = None
    handling: Raised | None = None
    """A new exception during which it made its latest call, if that call has not succeeded."""
    nccl_says: tuple[NcclRank, ...] = ()

    def shifted(self, seconds: float) -> "Member":
        """On another clock."""

        def later(moment: float | None) -> float | None:
            return None if moment is None else moment + seconds

        def all_later(calls: tuple[Entry, ...]) -> tuple[Entry, ...]:
            return tuple(replace(c, entered=c.entered + seconds, left=later(c.left)) for c in calls)

        return replace(
            self,
            started=self.started + seconds,
            entered=self.entered + seconds,
            ready=later(self.ready),
            ended=later(self.ended),
            calls=all_later(self.calls),
            collectives=all_later(self.collectives),
        )

    @property
    def history(self) -> tuple[Entry, ...]:
        """From both sources, so a collective can be in it twice."""
        return *self.calls, *self.collectives

    @property
    def backward_passes(self) -> list[Entry]:
        return [call for call in self.calls if call.name == DDP_BACKWARD]


class Arrival(Value, frozen=True):
    """A gloo rank's record in the store."""

    rank: Rank
    host: Name = ""
    address: Ip | None = None
    port: int | None = None


class Store(Value, frozen=True):
    port: int
    address: Name
    outcome: Literal["answered", "refused", "unreachable", "dropped", "foreign"]
    clients: int | None = None
    arrivals: tuple[Arrival, ...] = ()
    holder: Name = ""
    """The program that listens there, if it is on this machine."""


class BuildLock(Value, frozen=True):
    """The file that a process waits on while an extension of torch is built."""

    pid: int
    path: Text
    held: bool
    """A process on this machine has it open."""
    older: bool
    """Than the process that waits."""


class MachineSnapshot(Value, frozen=True, kw_only=True):
    """One machine's part of the job."""

    name: Name
    began: Seconds = 0.0
    now: Seconds = 0.0
    members: Annotated[tuple[Member, ...], Meta(max_length=MAX_MEMBERS)] = ()
    starting: tuple[int, ...] = ()
    """Ids of the processes that may yet call init."""
    addresses: tuple[Ip, ...] = ()
    own_name: tuple[Ip, ...] | None = None
    """What the host name resolves to. None if that was not looked up."""
    stores: tuple[Store, ...] = ()
    traffic: bool = False
    """Data moves over its adapters."""
    status: int | None = None
    """The exit status of the watched command."""
    interrupted: bool = False
    engines: Annotated[tuple[EngineProcess, ...], Meta(max_length=MAX_MEMBERS)] = ()
    early: Annotated[tuple[Member, ...], Meta(max_length=MAX_MEMBERS)] = ()
    """Ranks that `inspect` has found before their init."""
    locks: tuple[BuildLock, ...] = ()
    excerpts: Annotated[tuple[Excerpt, ...], Meta(max_length=MAX_EXCERPTS)] = ()
    """The code at its ranks' places."""

    def placed(self, machine: int, seconds: float) -> "MachineSnapshot":
        """As that machine of a job, on a clock that is so far ahead."""
        members = tuple(replace(m.shifted(seconds), machine=machine) for m in self.members)
        return replace(self, began=self.began + seconds, now=self.now + seconds, members=members)


class Job(Value, frozen=True):
    snapshots: Annotated[tuple[MachineSnapshot, ...], Meta(min_length=1, max_length=MAX_MACHINES)]
    """With all times on one clock."""
    stall: float
    """How long a wait must last to need explaining. Zero for inspect, which has no times."""
    lateness: float = 0.0
    """How long a machine that is not watched may take to join, before that is an error."""

    def __post_init__(self) -> None:
        if any(m.machine != n for n, here in enumerate(self.snapshots) for m in here.members):
            raise ValueError("it lists a process under another machine")
