"""What one imagined process does."""

import ast
from dataclasses import dataclass, field

from .values import Val


@dataclass(frozen=True)
class Test:
    """A test of the rank, which this process passed or failed."""

    node: ast.expr
    value: Val
    doubts: int
    """How many undecided tests were open around it."""
    loops: int


@dataclass(frozen=True)
class Exit:
    """A return, break, continue or exit."""

    line: int
    word: str
    test: Test | None
    position: int
    """How many collectives came before it."""

    @property
    def is_own_failure(self) -> bool:
        return self.word == "raise" and self.test is not None


@dataclass
class Collective:
    name: str
    line: int
    callers: tuple[int, ...]
    test: Test | None
    doubts: int
    loops: int
    root: Val | None = None
    """`src` or `dst`."""
    rounds: tuple[int, ...] = ()
    """The lengths of the loops around it that depend on the rank."""
    skipped_by: dict[int, Exit] = field(default_factory=dict)
    """Exits that may be taken before it, by line."""


@dataclass(frozen=True)
class Spawn:
    line: int
    count: Val
    reimports: bool


@dataclass(frozen=True)
class Init:
    line: int
    backend: Val
    rank: Val
    world: Val
    address: Val
    port: Val
    by_url: bool
    spawn: Spawn | None
    conditional: bool
    by_rank: bool
    """It is under a test of the rank."""
    in_loop: bool


@dataclass(frozen=True)
class Placement:
    line: int
    device: Val
    selects: bool
    """It sets the current device, and does not only put something on one."""


@dataclass
class Trace:
    rank: int
    collectives: list[Collective] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    inits: list[Init] = field(default_factory=list)
    placements: list[Placement] = field(default_factory=list)
    failed: bool = False
    """It alone ends in an exception, so the launcher ends the job."""


@dataclass(frozen=True)
class Run:
    """The ranks' traces from one starting point."""

    traces: list[Trace]
    whole: bool
    """From the top of the script, and not from a function that nothing in the file calls."""
