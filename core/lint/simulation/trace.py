"""What one imagined process does."""

import ast
from dataclasses import dataclass, field, replace

from ..source.script import Line, Script
from .values import Val

UNSEEN = "a function of another module"
"""Stands for a call that may hold any collective."""
FORWARD = "forward"
DECISION = "a decision"
"""Stands for telling a framework's loop to stop, save or evaluate."""
Way = tuple[Line, ...]
"""A line, after the calls that lead to it."""
Facts = frozenset[tuple[str, bool]]
"""The undecided conditions on the way to a statement, and which way each went."""


@dataclass(frozen=True)
class Test:
    """A test of the rank, which this process passed or failed."""

    node: ast.expr | ast.stmt | ast.ExceptHandler
    line: Line
    value: Val
    doubts: int
    """How many undecided tests were open around it."""
    loops: int
    depth: int = 0
    """How many calls."""

    @property
    def quoted(self) -> str:
        return "`" + ast.unparse(self.node).partition("\n")[0].rstrip(":")[:80] + "`"


@dataclass(frozen=True)
class Exit:
    """A return, break, continue or exit."""

    line: Line
    word: str
    test: Test | None
    position: int
    """How many collectives came before it."""
    own: Test | None = None
    """The test around it that each rank makes for itself."""
    facts: Facts = frozenset()
    empty: bool = False
    """It returns None."""
    callers: tuple[Line, ...] = ()

    def can_skip(self, facts: Facts) -> bool:
        return not any((condition, not way) in facts for condition, way in self.facts)

    @property
    def is_own_failure(self) -> bool:
        return self.word == "raise" and self.test is not None


@dataclass
class Collective:
    name: str
    line: Line
    callers: tuple[Line, ...]
    test: Test | None
    site: Line
    doubts: int
    loops: int
    root: Val | None = None
    """`src` or `dst`."""
    rounds: tuple[Val, ...] = ()
    """The lengths of the loops around it, or tuples of the values that fix them."""
    skipped_by: dict[Line, Exit] = field(default_factory=dict)
    """Exits that may be taken before it, by line."""
    label: str = ""
    """What the script calls, which may hide the collective."""
    only_if: str = ""
    """The name of the setting without which it does not wait."""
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
    withdrawn: bool = False
    """It is not compared: the ranks have since decided it together, or it is listed twice."""

    def line_in(self, other: Line | None) -> Line:
        """The line that leads to it in the file of this other line."""
        way = (
            line
            for line in (self.line, *reversed(self.callers))
            if other and line.script is other.script
        )
        return next(way, self.line)

    @property
    def way(self) -> list[Line]:
        """Its line, and the last call on the way to it in each file."""
        return [*{line.script: line for line in self.callers}.values(), self.line]


@dataclass(frozen=True)
class Transfer:
    """A send or a receive that blocks."""

    sends: bool
    line: Line
    peer: Val
    tag: Val
    plain: bool
    """It is under no undecided test."""


@dataclass(frozen=True)
class Spawn:
    line: Line
    count: Val
    reimports: bool


@dataclass(frozen=True)
class Init:
    line: Line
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
    scripts: tuple[Script, ...]
    """The files on the way to it."""


@dataclass(frozen=True)
class Placement:
    line: Line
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
    merged: set[Way] = field(default_factory=set)
    """The undecided tests whose two branches make the same calls, which are then listed once."""
    doubled: dict[Way, list[Collective]] = field(default_factory=dict)
    """For the other such tests: the calls of the second branch that the first makes too."""

    def drop_withdrawn(self) -> None:
        if gone := [n for n, call in enumerate(self.collectives) if call.withdrawn]:
            self.collectives = [call for call in self.collectives if not call.withdrawn]
            self.exits = [
                replace(how, position=how.position - sum(n < how.position for n in gone))
                for how in self.exits
            ]


@dataclass(frozen=True)
class Run:
    """The ranks' traces from one starting point."""

    traces: list[Trace]
    whole: bool
    """From the top of the script, and not from a function that nothing in the file calls."""

    def __post_init__(self) -> None:
        """What one rank lists once, all must."""
        merged = set().union(*(trace.merged for trace in self.traces))
        for trace in self.traces:
            for way in merged & trace.doubled.keys():
                for call in trace.doubled[way]:
                    call.withdrawn = True
            trace.drop_withdrawn()
