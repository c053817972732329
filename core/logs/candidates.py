"""Chooses between the causes that one line can have, by the rest of the logs."""

import functools
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from importlib import resources

import msgspec

from ..base.values import Value
from ..model.codes import UNEXPLAINED_FAILURE, FindingCode
from ..model.findings import Candidate
from ..signatures.known_faults import KnownFault, known_faults
from .clues import Clue
from .run import Run

_MAX_CANDIDATES = 4


class PossibleCause(Value, frozen=True, forbid_unknown_fields=True):
    code: FindingCode
    summary: str
    step: str
    needs: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    likely: tuple[str, ...] = ()
    proof: tuple[str, ...] = ()


class Table(Value, frozen=True, forbid_unknown_fields=True):
    symptoms: dict[str, tuple[str, ...]]
    causes: dict[str, PossibleCause]


@functools.cache
def table() -> Table:
    source = resources.files("unhang.resources").joinpath("candidates.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(source), Table)


def weighed(clue: Clue, run: Run) -> Clue:
    """The clue with the cause that the logs prove, or else with the causes that they allow."""
    causes = [
        cause
        for cause in _possible(clue, run)
        if all(map(run.shows, cause.needs)) and not any(map(run.shows, cause.unless))
    ]
    for cause in causes:
        if any(map(run.shows, cause.proof)):
            lines = (*clue.lines, *(line for sign in cause.proof for line in run.lines_of(sign)))
            return replace(
                clue, code=cause.code, summary=cause.summary, fix=cause.step, lines=lines
            )
    if [cause.code for cause in causes] in ([], [clue.code]):
        return replace(clue, code=clue.code or UNEXPLAINED_FAILURE)
    causes.sort(key=lambda cause: not any(map(run.shows, cause.likely)))
    candidates = tuple(Candidate(c.code, c.summary, c.step) for c in causes[:_MAX_CANDIDATES])
    reasons = (line for sign in causes[0].likely for line in run.lines_of(sign))
    clue = replace(clue, lines=(*clue.lines, *reasons))
    # A code that is none of the candidates is wider than all of them, and so is true.
    if clue.code and clue.code not in (cause.code for cause in causes):
        return replace(clue, candidates=candidates)
    fix = f"Start with the first possible cause. {causes[0].step}"
    return replace(clue, code=causes[0].code, fix=fix, candidates=candidates)


def _possible(clue: Clue, run: Run) -> Iterator[PossibleCause]:
    for name in table().symptoms.get(clue.kind, ()):
        if name in table().causes:
            yield table().causes[name]
        elif cause := _as_cause(known_faults()[name], run):
            yield cause


def _as_cause(fault: KnownFault, run: Run) -> PossibleCause | None:
    """If the logs have its version, and name no card or one that it affects."""
    stated = (hit.fields["version"] for hit in run.hits(f"{fault.library.lower()}-version"))
    cards = [hit.quote for hit in run.hits("card") if fault.cards]
    version = next(filter(fault.is_in, stated), None)
    if not version or (cards and not any(map(fault.affects, cards))):
        return None
    summary = f"{fault.library} {version} has a known fault. {fault.what} See {fault.source}"
    likely = ("card",) if cards else ()
    return PossibleCause(fault.code, summary, fault.cure, fault.needs, (), likely, fault.proof)
