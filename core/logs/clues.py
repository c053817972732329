"""A clue is a possible finding. Each known line of a log gives one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..model.codes import FindingCode
from ..model.findings import Candidate
from ..signatures import FAILURES, Role, signatures, signatures_in
from .lines import machine_of
from .records import Hit, Line, Log
from .tracebacks import Crash

_ADVICE = re.compile(
    r"\b(?:can|may|might|could) (?:cause|lead|result)|\bif you (?:see|get|hit|encounter|run into)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Clue:
    role: Role
    code: FindingCode
    summary: str
    fix: str
    lines: tuple[Line, ...]
    """The first one is where the clue is."""
    kind: str = "reasoned"
    """Of the clues with one code, those of the first kind give the findings their words."""
    machine: str | None = None
    details: tuple[str, ...] = ()
    confirms: tuple[str, ...] = ()
    last_resort: bool = False
    """Any other cause explains it."""
    after: tuple[Role, ...] = ()
    """It is only a result, if a clue with one of these roles is above it in its log."""
    passing: bool = False
    """What comes below it does not follow from it: it is a retry, or a launcher's note."""
    crash: Crash | None = None
    candidates: tuple[Candidate, ...] = ()

    @property
    def location(self) -> str:
        return self.lines[0].location

    @property
    def evidence(self) -> tuple[str, ...]:
        return (*(line.evidence for line in self.lines), *self.details)


def from_lines(logs: Sequence[Log]) -> list[Clue]:
    """In the order of the signatures."""
    order = {sign.name: place for place, sign in enumerate(signatures())}
    clues = (clue for log in logs for clue in _from_log(log))
    return sorted(clues, key=lambda clue: order[clue.kind])


def _is_advice(hit: Hit) -> bool:
    """The line names an error that could happen."""
    advice = _ADVICE.search(hit.quote)
    return advice is not None and hit.signature not in signatures_in(hit.quote[: advice.end()])


def _from_log(log: Log) -> Iterator[Clue]:
    last, host = {hit.signature.name: hit.line for hit in log.hits}, log.host
    # A traceback shows the source of a `raise` above the message, which is the better quote.
    for hit in sorted(log.hits, key=lambda hit: "raise " in hit.quote):
        sign = hit.signature
        overcome = any(last.get(name, 0) > hit.line for name in sign.until)
        if sign.role == "fact" or overcome or not last.keys().isdisjoint(sign.unless):
            continue
        if sign.role in FAILURES and _is_advice(hit):
            continue
        yield Clue(
            sign.role,
            sign.code,
            sign.summary.format_map(hit.fields),
            sign.fix.format_map(hit.fields),
            (hit,),
            kind=sign.name,
            machine=(hit.host or machine_of(hit.quote) or host) if sign.local else None,
            confirms=sign.confirms,
            last_resort=sign.last_resort,
            passing=sign.launcher or sign.retry,
            crash=log.crash_at(hit) if sign.role in FAILURES else None,
        )
