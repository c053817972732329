"""What is known about a value in the script, and where it came from."""

import ast
import enum
import itertools
from dataclasses import dataclass, field

from msgspec import Struct

from ...backends.in_a_job import may_share_gpu, requires_gpu
from ..source.folders import Imported
from ..source.script import Line, Script

Tags = int
"""Any number of `Tag` bits. With `enum.Flag`, combining them would take a third of all time."""


class Tag(enum.IntEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return 1 << count

    NONE = 0
    RANK = enum.auto()
    """Depends on which process this is."""
    GLOBAL = enum.auto()
    LOCAL = enum.auto()
    """Counts the processes of one machine."""
    OFFSET = enum.auto()
    """A rank to which something was added."""
    LAUNCHER = enum.auto()
    """Read from the variables that a launcher sets."""
    GUESS = enum.auto()
    """Taken for a rank because of its name alone."""
    BRANCH = enum.auto()
    """Assigned under a test of the rank."""
    WORLD = enum.auto()
    GPUS = enum.auto()
    SCALED = enum.auto()
    """A product, such as GPUs times machines."""
    DEFAULT = enum.auto()
    """The user can give another value."""
    MAYBE = enum.auto()
    """Holds on only some paths."""
    STORED = enum.auto()
    """Kept in an object, which other code may change."""
    PARTIAL = enum.auto()
    """A string with GAP for its unknown parts."""
    COUNTER = enum.auto()
    """The variable of a loop over a range."""
    FRESH = enum.auto()
    """Different each time that it is worked out, like a free port."""
    IN_CHILD = enum.auto()
    ON_IMPORT = enum.auto()
    """Worked out at the top of the module, which every spawned process runs again."""
    DATA = enum.auto()
    """Comes from this rank's own data."""
    CLOCK = enum.auto()
    CHANCE = enum.auto()
    FILES = enum.auto()
    SIGNAL = enum.auto()
    FAILURE = enum.auto()
    """Comes from an exception that only this rank may have."""
    PLACE = enum.auto()
    """Compares the rank with something unknown."""
    STATE = enum.auto()
    """Read from an object that only some ranks update."""
    DISABLED = enum.auto()
    """A progress bar that is turned off on some ranks, where it does not count."""
    SHARD = enum.auto()
    """Its items are this rank's own data."""
    UNEVEN = enum.auto()
    """Its length can differ between the ranks."""
    PARTS = enum.auto()
    """A list with one part for each rank, where the first parts can be longer."""
    UNORDERED = enum.auto()
    """A set. The order of strings in it differs from process to process."""
    EVERYONE = enum.auto()
    """The numbers of all ranks."""
    ENDLESS = enum.auto()
    """The length of a `while True` loop."""
    SIZE = enum.auto()
    """The size of a batch, which is the same on all ranks unless one is empty."""
    MASK = enum.auto()
    """A comparison of data, which selects some of its items."""
    OPTIONAL = enum.auto()
    """Can be None on one rank alone."""
    PRESENT = enum.auto()
    """An optional part of the data, which all ranks have or none has."""
    FILLED = enum.auto()
    """Changed in place, which does not change whether it is None."""
    DECIDED = enum.auto()
    """Assigned under a test that each rank makes for itself."""
    SHARED = enum.auto()
    """A collective has made it the same on all ranks."""
    BARE = enum.auto()
    """A model that was taken out of its wrapper."""


SAMPLE = Tag.WORLD | Tag.GPUS | Tag.DEFAULT | Tag.MAYBE
"""The value is only an example of what it can be."""
OWN = (
    Tag.DATA | Tag.CLOCK | Tag.CHANCE | Tag.FILES | Tag.SIGNAL | Tag.FAILURE | Tag.PLACE | Tag.STATE
)
"""The value is not known, and can differ between the ranks."""
UNKNOWN = object()
GAP = "\N{HORIZONTAL ELLIPSIS}"

CLOCK = itertools.count()
"""Tells which of a scope and a branch came first."""

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(eq=False)
class Scope:
    """Owns names: a module, a call, a class or an object. Names not in it are the parent's."""

    parent: "Scope | None" = None
    kind: str = "call"
    outer: set[str] = field(default_factory=set)
    """Declared global or nonlocal."""
    escaped: bool = False
    """It was passed to code that is not followed, which may have changed it."""
    base: str = ""
    """For a class that extends a framework's: its kind in `knowledge`."""
    script: Script | None = None
    """For a module."""
    names: "dict[str, Val]" = field(default_factory=dict)
    made_at: int = field(default_factory=CLOCK.__next__)


@dataclass(frozen=True)
class Function:
    node: FunctionNode
    scope: Scope
    bound: "tuple[Val, ...]" = ()
    named: "tuple[tuple[str, Val], ...]" = ()
    bare: bool = False
    """As its decorator gets it."""
    given: bool = False
    """It was passed to the function that calls it."""

    @property
    def script(self) -> Script:
        scope: Scope | None = self.scope
        while scope and not scope.script:
            scope = scope.parent
        assert scope and scope.script
        return scope.script


class Val(Struct, frozen=True):
    value: object = UNKNOWN
    """A constant, a tuple of `Val`, or an `Imported`, `Function`, `Scope` or `Instance`."""
    tags: Tags = Tag.NONE
    line: Line | None = None
    """Where it was written into the environment. For a loop's length, where the loop is."""

    def has(self, tags: Tags) -> bool:
        return bool(self.tags & tags)

    def plus(self, tags: Tags) -> "Val":
        return Val(self.value, self.tags | tags, self.line) if tags else self

    def minus(self, tags: Tags) -> "Val":
        return Val(self.value, self.tags & ~tags, self.line)

    @property
    def tested(self) -> "Val":
        """As a condition."""
        return self.minus(OWN | Tag.PRESENT) if self.has(Tag.PRESENT) else self

    @property
    def constant(self) -> bool:
        return self.value is None or isinstance(self.value, (int, float, str))

    @property
    def number(self) -> int | None:
        text = str(self.value) if isinstance(self.value, int | str) else ""
        return int(text) if text.removeprefix("-").isdecimal() and len(text) < 10 else None

    @property
    def fixed(self) -> int | None:
        """The number, if it is the same in every process of every run."""
        return None if self.has(SAMPLE | Tag.RANK) else self.number

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def truth(self) -> bool | None:
        """Which way a test of it goes, if that is known."""
        if not self.constant or self.has(Tag.PARTIAL):
            return None
        if self.has(SAMPLE | Tag.STORED) and not self.has(Tag.RANK | Tag.BRANCH):
            return None
        return bool(self.value)


ANY = Val()
NONE = Val(None)


class Instance(Struct, frozen=True):
    """An object of a framework."""

    kind: str
    inner: Val = ANY
    """What it wraps."""


METRIC = Instance("metric")


def either(one: Val | None, other: Val | None) -> Val:
    """The value after two paths meet. The path of a distributed run is the one that counts."""
    if one is None or other is None:
        return (one or other or ANY).plus(Tag.MAYBE)
    if one is other or (one.constant and one.value == other.value):
        return one.plus(other.tags)
    pairs = ((one, other), (other, one))
    for first, second in pairs:
        if first.has(Tag.RANK) and first.constant:
            if second.has(Tag.RANK):
                return first.plus(second.tags)
            return first if second.constant else first.plus(Tag.GUESS | Tag.GLOBAL)
    for first, second in pairs:
        if first.has(Tag.BARE):
            return first
        if first.has(Tag.SHARED) and not first.has(OWN) and not second.has(Tag.DECIDED):
            return Val(UNKNOWN, first.tags)
    for first, second in pairs:
        wraps = isinstance(first.value, Instance) and first.value.inner.value == second.value
        if wraps or (isinstance(first.value, Instance) and not isinstance(second.value, Instance)):
            return first.plus(Tag.MAYBE)
    for first, second in pairs:
        if first.has(Tag.WORLD) and second.fixed == 1:
            return first
        if isinstance(first.value, Imported | Function | Scope | Instance):
            return first
        on_gpu = first.text == "cuda" or requires_gpu(first.text)
        if on_gpu and (second.text == "cpu" or may_share_gpu(second.text)):
            return first.plus(Tag.MAYBE)
    return Val(UNKNOWN, (one.tags | other.tags) & ~Tag.RANK | Tag.MAYBE, one.line or other.line)
