"""What is kept of a log: the lines that mean something, and a little of what is around them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..signatures import Signature
from .lines import rank_of, shorten
from .tracebacks import Crash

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
    blank: bool = True
    has_traceback: bool = False
    before_timeout: Excerpt = Excerpt()
    after_timeout: Excerpt = Excerpt()
    tail: Excerpt = Excerpt()

    @property
    def host(self) -> str | None:
        """The machine that wrote the log, if it names exactly one."""
        hosts = {hit.host for hit in self.hits} - {None}
        return hosts.pop() if len(hosts) == 1 else None
