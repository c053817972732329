"""A clue is a possible finding. Each known line of a log gives one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..model.codes import UNEXPLAINED_FAILURE, FindingCode
from ..signatures import FAILURES, Role, signatures
from .activity import training_steps
from .records import Line, Log

CONTINUED = "The job continued, so this may not matter."
_STEPS = 5
"""Fewer steps after an error may be those of other ranks, or output that was buffered."""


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
    follows: tuple[str, ...] = ()
    after: tuple[Role, ...] = ()
    """It is only a result, if a clue with one of these roles is above it in its log."""
    passing: bool = False
    """What comes below it does not follow from it: it is a retry, or a launcher's note."""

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


def _from_log(log: Log) -> Iterator[Clue]:
    last, host = {hit.signature.name: hit.line for hit in log.hits}, log.host
    signs = {hit.signature for hit in log.hits}
    gave_up = any(sign.role == "unreached" and not sign.retry for sign in signs)
    ended = any(sign.launcher or sign.timeout for sign in signs)
    # A traceback shows the source of a `raise` above the message, which is the better quote.
    for hit in sorted(log.hits, key=lambda hit: "raise " in hit.quote):
        sign = hit.signature
        overcome = any(last.get(name, 0) > hit.line for name in sign.until)
        if sign.role == "fact" or overcome or not last.keys().isdisjoint(sign.unless):
            continue
        may_be_over = sign.role in FAILURES and not gave_up and (sign.retry or not ended)
        steps = training_steps(log, after=hit.line) if may_be_over else 0
        if not (sign.retry and steps):
            clue = Clue(
                sign.role,
                sign.code,
                sign.summary.format_map(hit.fields),
                sign.fix.format_map(hit.fields),
                (hit,),
                kind=sign.name,
                machine=(hit.host or host) if sign.local else None,
                confirms=sign.confirms,
                follows=sign.follows,
                passing=sign.launcher or sign.retry,
            )
            yield _survived(clue) if steps >= _STEPS else clue


def _survived(clue: Clue) -> Clue:
    code = clue.code or UNEXPLAINED_FAILURE
    return replace(clue, role="suspect", code=code, fix=f"{CONTINUED} {clue.fix}".strip())
