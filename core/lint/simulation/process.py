"""The state of one imagined process."""

import abc
import ast
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .. import knowledge
from ..source.folders import Imported
from ..source.script import Line, Script
from . import guesses
from .memory import Changes, Memory
from .shared import Simulation, TooComplex
from .trace import FORWARD, UNSEEN, Collective, Exit, Facts, Spawn, Test, Trace
from .values import ANY, OWN, Function, FunctionNode, Instance, Scope, Tag, Tags, Val, either

MAX_COLLECTIVES = 1000
_BY_RANK = Tag.RANK | Tag.BRANCH


@dataclass
class Frame:
    scope: Scope
    script: Script
    node: FunctionNode | None = None
    called_at: Line | None = None
    loops: int = 0
    """How many loops were open around the call."""
    given: bool = False
    """Its caller got it as an argument, as a decorator does."""
    returns: list[Val] = field(default_factory=list)
    changed: list[Changes] = field(default_factory=list)
    """What the branches that may have returned had stored."""
    yielded_at: int | None = None
    """How many collectives came before its first `yield`."""


class Process(abc.ABC):
    def __init__(self, simulation: Simulation, rank: int, local: int, world: int) -> None:
        self.simulation, self.script = simulation, simulation.script
        self.rank, self.local, self.world = rank, local, world
        self.environ, self.options = Scope(kind="environ"), Scope(kind="options")
        self.memory = Memory()
        self.frames = [Frame(Scope(script=self.script), self.script)]
        self.modules = {self.script.path: self.scope}
        self.trace = Trace(rank, local)
        self.defined: dict[FunctionNode, Function] = {}
        self.fields: dict[Scope, dict[str, Val]] = {}
        """Of each dataclass, with their defaults."""
        self.entered: set[FunctionNode] = set()
        self.tests: list[Test] = []
        self.doubts: list[Val] = []
        """The undecided tests around the current statement."""
        self.own: Test | None = None
        """The outermost of them that each rank decides for itself."""
        self.facts: Facts = frozenset()
        self.named_ranks: set[int] = set()
        """The ranks that the script's tests single out."""
        self.classes: dict[Scope, Scope] = {}
        """By the scope of their bodies."""
        self.objects: dict[Scope, Scope] = {}
        """The last that was made of each class."""
        self.loops: list[Val] = []
        """The length of each loop around it."""
        self.maybe_left: list[Exit] = []
        self.raised: list[tuple[str, int]] = []
        """Uncaught errors that depend on the rank's data, and how many collectives came before."""
        self.partly_updated: set[str] = set()
        """The objects that only some ranks update, as the source names them."""
        self.spawn: Spawn | None = None
        self.at_exit: int | None = None
        """From this collective on, the last call's are made at the end of its `with` block."""
        self.sharings = 0
        """How many calls have given the ranks the same value, in place."""
        self.reads: Tags = Tag.NONE
        """The tags of all results since the start of the `try` block."""
        self.rank_tests = 0
        """How many it has made so far."""
        self.catching = 0
        """How many `try` blocks with handlers are open."""
        self.importing = True
        self.initialised = self.wrapped = self.joining = self.seeded = False
        self.evaluating = self.ended = False

    @abc.abstractmethod
    def call(self, node: ast.Call) -> Val: ...

    @abc.abstractmethod
    def enter(self, function: Function, args: list[Val], named: dict[str, Val], line: int) -> Val:
        """Follow a call of one of the project's functions."""

    @abc.abstractmethod
    def framework_attribute(self, owner: Val, name: str, line: int) -> Val | None: ...

    @abc.abstractmethod
    def iterate(self, source: Val, line: int) -> None:
        """The effect of starting a loop over a framework's object."""

    @abc.abstractmethod
    def look_up(self, scope: Scope, name: str) -> Val | None:
        """A name in source, which can be defined in another file."""

    @abc.abstractmethod
    def resolve(self, imported: Imported, *, always: bool = False) -> Val:
        """What it stands for, if that is in the project and worth following."""

    def at(self, line: int) -> Line:
        return Line(self.frames[-1].script, line)

    @property
    def scope(self) -> Scope:
        return self.frames[-1].scope

    @property
    def callers(self) -> tuple[Line, ...]:
        return tuple(frame.called_at for frame in self.frames if frame.called_at)

    @property
    def test(self) -> Test | None:
        return self.tests[-1] if self.tests else None

    def find(self, scope: Scope | None, name: str) -> Val | None:
        while scope:
            if found := scope.names.get(name):
                return found
            scope = scope.parent
        return None

    def store(self, scope: Scope, name: str, value: Val) -> None:
        while name in scope.outer and scope.parent:
            scope, value = scope.parent, value.plus(Tag.STORED)
        self.memory.put(scope, name, self.decided(value.plus(Tag.BRANCH) if self.tests else value))

    def decided(self, value: Val) -> Val:
        """A value that is chosen under a rank's own test is its own too."""
        cause = self.own and self.own.value.tags & OWN & ~(Tag.FILES | Tag.PLACE)
        return value.plus(cause | Tag.DECIDED) if cause else value

    def forget_updates(self, node: ast.expr) -> None:
        """The object was replaced, or made the same on all ranks."""
        if self.partly_updated:
            self.partly_updated.discard(ast.unparse(node))

    def fresh(self) -> Val:
        where = Tag.IN_CHILD if self.spawn else Tag.ON_IMPORT if self.importing else Tag.NONE
        return ANY.plus(Tag.FRESH | where)

    def guess(self, name: str) -> Val:
        if not guesses.is_telling(name):
            return ANY
        if meaning := guesses.meaning(name):
            return self.meaning(meaning).plus(Tag.NONE if meaning == "world" else Tag.GUESS)
        if kind := knowledge.kind_named(name, self.frames[-1].script.imports, self.script.imports):
            return Val(Instance(kind), Tag.GUESS)
        return Val(True) if self.initialised and guesses.DISTRIBUTED.fullmatch(name) else ANY

    def meaning(self, word: knowledge.Meaning) -> Val:
        match word:
            case "rank":
                return Val(self.rank, Tag.RANK | Tag.GLOBAL)
            case "local_rank":
                return Val(self.local, Tag.RANK | Tag.LOCAL)
            case "world":
                return Val(self.world, Tag.WORLD)
        index = self.local if word == "local_first" else self.rank
        return Val(index == (self.world - 1 if word == "last" else 0), Tag.RANK)

    def merge(self, one: Changes, other: Changes) -> None:
        self.simulation.spend((len(one) + len(other)) // 4)
        for key in one | other:
            before = key[0].names.get(key[1])
            new = [side[key] for side in (one, other) if key in side]
            # A value is shared on the path of a distributed run, which is the one that counts.
            shared = len(new) == 1 and new[0].has(Tag.SHARED) and not new[0].has(OWN | Tag.BRANCH)
            joined = either(one.get(key, before), other.get(key, before))
            self.memory.put(*key, new[0] if shared and joined.has(OWN | Tag.BRANCH) else joined)

    @contextlib.contextmanager
    def under(self, node: ast.expr | ast.stmt | ast.ExceptHandler, value: Val) -> Iterator[None]:
        """Follow code that a test guards."""
        tests, doubts, own = len(self.tests), len(self.doubts), self.own
        evaluating = self.evaluating
        if value.has(_BY_RANK):
            self.rank_tests += 1
            self.tests.append(
                Test(node, self.at(node.lineno), value, doubts, len(self.loops), len(self.frames))
            )
        if value.truth is None:
            self.doubts.append(value)
            if not own and value.has(OWN | Tag.BRANCH):
                self.own = Test(
                    node,
                    self.at(node.lineno),
                    value.minus(Tag.UNEVEN | Tag.UNORDERED),
                    doubts,
                    len(self.loops),
                )
        try:
            yield
        finally:
            if len(self.tests) > tests:  # which model one rank has put in which mode is not known
                self.evaluating = evaluating
            del self.tests[tests:], self.doubts[doubts:]
            self.own = own

    def count_once(self, choice: ast.expr, start: int, middle: int) -> None:
        """Two alternatives that make the same calls are those calls, without a doubt."""
        one, other = self.trace.collectives[start:middle], self.trace.collectives[middle:]
        if not (one and other):
            return
        seen = [[call.name for call in side if call.name != UNSEEN] for side in (one, other)]
        way = (*self.callers, self.at(choice.lineno))
        if seen[0] != seen[1]:
            self.trace.doubled.setdefault(way, []).extend(c for c in other if c.name in seen[0])
            return
        self.trace.merged.add(way)
        del self.trace.collectives[middle:]
        for call in one:
            call.doubts -= 1
            if call.own and call.own.doubts == len(self.doubts) - 1:
                call.own = None

    def uneven_since(self, start: int, node: ast.expr | ast.stmt, tags: Tags) -> None:
        """These collectives are in a loop, over something with these tags."""
        if cause := tags & (Tag.UNEVEN | Tag.UNORDERED):
            self.decided_since(start, node, cause)

    def decided_since(self, start: int, node: ast.expr | ast.stmt, cause: Tags) -> None:
        test = Test(node, self.at(node.lineno), ANY.plus(cause), 0, 0)
        for call in self.trace.collectives[start:]:
            call.own = call.own or test

    def _site(self, line: int) -> Line:
        """The call that the test of the rank guards, which is the line to move."""
        inner = self.frames[self.test.depth :] if self.test else []
        calls = (frame.called_at for frame in inner if frame.called_at and not frame.given)
        return next(calls, self.at(line))

    def collective(
        self, name: str, line: int, root: Val | None = None, label: str = "", **details: Any
    ) -> None:
        if self.joining and name in (FORWARD, "backward"):
            return
        if len(self.trace.collectives) >= MAX_COLLECTIVES:
            raise TooComplex(f"has more than {MAX_COLLECTIVES:,} collectives, which is the limit")
        self.trace.collectives.append(
            Collective(
                name,
                self.at(line),
                callers=self.callers,
                test=self.test,
                site=self._site(line),
                doubts=len(self.doubts),
                loops=len(self.loops),
                root=None if any(doubt.has(Tag.RANK) for doubt in self.doubts) else root,
                rounds=tuple(self.loops),
                skipped_by={how.line: how for how in self.maybe_left if how.can_skip(self.facts)},
                label=label or name,
                own=self.own,
                facts=self.facts,
                **details,
            )
        )
