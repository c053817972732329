"""Reads the errors of a test's ranks with the signatures that `unhang explain` uses."""

from dataclasses import dataclass

from ..model.catalogue import entry_for
from ..model.codes import FindingCode
from ..model.trial import Lane, Trial
from ..signatures import Signature, failures_in, signatures_in


@dataclass(frozen=True)
class KnownError:
    lane: Lane
    code: FindingCode
    line: str
    summary: str
    fix: str


def errors_in(trial: Trial) -> list[KnownError]:
    """One for each rank whose error says why. Losing another rank, or a timeout, does not."""
    found: dict[bool, list[KnownError]] = {True: [], False: []}
    for lane in (lane for lane in trial.lanes if lane.state != "passed"):
        lines = [*lane.notes, *lane.error.splitlines()]
        if sign := next(filter(_says_why, failures_in("\n".join(lines))), None):
            entry = entry_for(sign.code)
            line = next((x for x in lines if sign in signatures_in(x)), lane.error).strip()[:400]
            summary = f"{entry.title}." if "{" in sign.summary else sign.summary
            fix = entry.fix if "{" in sign.fix else sign.fix
            found[sign.role == "cause"].append(KnownError(lane, sign.code, line, summary, fix))
    return found[True] or found[False]


def _says_why(sign: Signature) -> bool:
    """An error of InfiniBand can also come from a peer that failed, so it is not a sure cause."""
    return sign.role == "cause" or (sign.local and entry_for(sign.code).subject == "software")


def first_in_trouble(trial: Trial) -> Lane | None:
    return min((lane for lane in trial.lanes if lane.state != "passed"), key=_blame, default=None)


def blames_the_gpu(trial: Trial) -> bool:
    """Whether gloo failed at a step that has CUDA tensors, and not while the ranks were meeting."""
    first = (
        first_in_trouble(trial) if (trial.rung, trial.state) == ("gloo-cuda", "failed") else None
    )
    if first and first.stage == "start":  # the launchers meet in this stage too
        return first.state == "failed" and "take_gpu" in first.stack
    return first is not None and first.stage in ("all-reduce", "ddp-step")


def _blame(lane: Lane) -> tuple[bool, int, float]:
    """The rank that failed first is the cause; the others merely lost it."""
    ended = lane.spans[-1].ended if lane.spans else None
    return lane.state != "failed", len(lane.spans), ended or 0.0
