"""What one imagined process does."""

import ast
from dataclasses import dataclass, field

from .values import Val

UNSEEN = "a function of another module"
"""Stands for a call that may hold any collective."""
FORWARD = "forward"
DECISION = "a decision"
"""Stands for telling a framework's loop to stop, save or evaluate."""
Facts = frozenset[tuple[str, bool]]
"""The undecided conditions on the way to a statement, and which way each went."""


@dataclass(frozen=True)
class Test:
    """A test of the rank, which this process passed or failed."""

    node: ast.expr | ast.stmt | ast.ExceptHandler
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
    own: Test | None = None
    """The test around it that each rank makes for itself."""
    facts: Facts = frozenset()
    empty: bool = False
    """It returns None."""

    def can_skip(self, facts: Facts) -> bool:
        return not any((condition, not way) in facts for condition, way in self.facts)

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
    rounds: tuple[Val, ...] = ()
    """The lengths of the loops around it, or tuples of the values that fix them."""
    skipped_by: dict[int, Exit] = field(default_factory=dict)
    """Exits that may be taken before it, by line."""
    label: str = ""
    """What the script calls, which may hide the collective."""
    only_if: str = ""
    """The setting without which it does not wait."""
    sure: bool = True
    """The object that it is called on is known, and not guessed."""
    own: Test | None = None
    facts: Facts = frozenset()
    size: Val | None = None
    """A tensor that must have the same size on all ranks."""
    members: Val | None = None
    """The ranks of a new group."""
    once: bool = False
    """Only the first of several in a row waits, as when DDP broadcasts its buffers."""


@dataclass(frozen=True)
class Transfer:
    """A send or a receive that blocks."""

    sends: bool
    line: int
    peer: Val
    tag: Val
    plain: bool
    """It is under no undecided test."""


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
    spawn: Spawn | None


@dataclass
class Trace:
    rank: int
    local: int
    """The rank on its machine."""
    collectives: list[Collective] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    inits: list[Init] = field(default_factory=list)
    placements: list[Placement] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    failed: bool = False
    """It alone ends in an exception, so the launcher ends the job."""


@dataclass(frozen=True)
class Run:
    """The ranks' traces from one starting point."""

    traces: list[Trace]
    whole: bool
    """From the top of the script, and not from a function that nothing in the file calls."""
