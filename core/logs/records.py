"""What is kept of a log: the lines that mean something, and a little of what is around them."""

import bisect
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..signatures import FAILURES, Signature, signatures_in
from .lines import machine_of, rank_of, shorten
from .progress import Progress
from .tracebacks import Crash

STEPS = 5
"""Fewer steps after an error may be those of other ranks, or output that was buffered."""
_NCCL_HOST = re.compile(r"(?:^|\s)([A-Za-z][\w.-]{0,63}):\d+:\d+ \[\d+\] ")


@dataclass(frozen=True)
class Line:
    log: str
    line: int
    quote: str

    @property
    def location(self) -> str:
        return f"{self.log}:{self.line}"

    @property
    def evidence(self) -> str:
        return f"{self.location}: {self.quote}"

    @property
    def rank(self) -> int | None:
        return rank_of(self.quote)


@dataclass(frozen=True)
class Hit(Line):
    signature: Signature
    fields: dict[str, str] = field(compare=False)

    @property
    def host(self) -> str | None:
        match = _NCCL_HOST.search(self.quote)
        return match[1] if match else self.fields.get("host")

    @property
    def number(self) -> int | None:
        """The one that follows the signature. Squeezed text would join it to the next line's."""
        match = re.match(r"[0-9]{1,9}", self.fields["rest"])
        return int(match[0]) if match else None


@dataclass(frozen=True)
class Mark(Line):
    """A sign of progress."""

    kind: Progress


@dataclass(frozen=True)
class Excerpt:
    log: str = ""
    first_line: int = 0
    text: str = ""

    def lines(self) -> Iterator[Line]:
        """Those that are not blank. Each state of a progress bar is one."""
        for number, line in enumerate(self.text.split("\n"), self.first_line):
            for part in filter(str.strip, line.split("\r")):
                yield Line(self.log, number, shorten("", part))


@dataclass
class Log:
    name: str
    hits: list[Hit] = field(default_factory=list)
    crashes: dict[Crash, int] = field(default_factory=dict)
    """With the line of each."""
    progress: list[Mark] = field(default_factory=list)
    """Only that which follows an error closely, and that near the end."""
    blank: bool = True
    first_traceback: int = 0
    """The line of its heading. 0 if there is none."""
    before_timeout: Excerpt = Excerpt()
    after_timeout: Excerpt = Excerpt()
    tail: Excerpt = Excerpt()

    @property
    def host(self) -> str | None:
        """The machine that wrote the log, if it names exactly one."""
        hosts = {hit.host for hit in self.hits} - {None}
        return hosts.pop() if len(hosts) == 1 else None

    @functools.cached_property
    def machines(self) -> set[str]:
        """Those that the prefixes of its last lines name."""
        return set(filter(None, map(machine_of, self.tail.text.splitlines())))

    @functools.cached_property
    def gave_up(self) -> bool:
        """A connection failed, and was not tried again."""
        return any(h.signature.role == "unreached" and not h.signature.retry for h in self.hits)

    def has(self, signature: str) -> bool:
        return any(hit.signature.name == signature for hit in self.hits)

    def progress_after(self, line: int, *kinds: Progress) -> list[Mark]:
        return [mark for mark in self.progress if mark.line > line and mark.kind in kinds]

    def trained_after(self, line: int) -> bool:
        return len(self.progress_after(line, "step")) >= STEPS

    @functools.cached_property
    def _failures(self) -> list[Hit]:
        return [hit for hit in self.hits if hit.signature.role in FAILURES]

    @functools.cached_property
    def _ends(self) -> list[Hit]:
        return [hit for hit in self._failures if hit.signature.launcher or hit.signature.timeout]

    def failures_after(self, line: int) -> list[Hit]:
        return self._failures[bisect.bisect(self._failures, line, key=lambda hit: hit.line) :]

    def ends_from(self, line: int) -> list[Hit]:
        """A launcher's reports of a failure, and timeouts."""
        return self._ends[bisect.bisect_left(self._ends, line, key=lambda hit: hit.line) :]

    def crash_at(self, hit: Hit) -> Crash | None:
        """The exception in whose message the hit is."""
        near = (c for c, line in self.crashes.items() if 0 < hit.line - line <= 2 * len(c.lines))
        return next((c for c in near if hit.signature in signatures_in(c.message)), None)
