"""Tells the errors that ended a job from those that it lived through, by what came after them."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..model import codes
from ..signatures import FAILURES, failures_in
from .clues import Clue
from .progress import Progress
from .records import STEPS, Hit, Line, Log, Mark
from .run import Run

_ANSWERS = 3
"""A server answers the first line of a streamed request even when its workers are dead."""
_BUFFERED = 200
"""Lines of output that may arrive after the error that ended the job."""
_UNCAUGHT = re.compile(r"\[rank[0-9]+\]: [A-Za-z]")
"""Torch puts the rank before a traceback only if that ends the process."""
_OF_A_RANK = re.compile(r"Worker|EngineCore|\b[TPD]P[0-9]|NCCL|\[rank")
_MILD = re.compile(r"(?<!NCCL )\b(?:WARNING|INFO|DEBUG)\b|[a-z]Warning: |\[W[0-9]* ")
_UNKNOWN = (codes.UNEXPLAINED_FAILURE, codes.SCRIPT_ERROR, codes.JOB_DIFFERS)


def without_survived(clues: Sequence[Clue], run: Run) -> Iterator[Clue]:
    """An error that the job survived stays as a note, or as a warning if it has a known cause."""
    logs, failures = {log.name: log for log in run.logs}, []
    finish = _ended_well(run)
    for clue in clues:
        log = logs.get(clue.lines[0].log)
        if log is None or clue.role not in FAILURES:
            yield clue
        elif not (sign := _went_on(log, clue) or _had_ended(log, clue) or _if_minor(clue, finish)):
            failures.append(clue)
        elif clue.role in ("cause", "unreached") and not clue.passing:
            yield _survived(clue, sign)
    if all(_was_only_logged(clue, run) for clue in failures):
        fix = "Nothing in the log shows that this ended the job. If the job hangs, fix it first."
        failures = [_warning(clue, fix) for clue in failures]
    yield from failures


def _is_uncaught(clue: Clue) -> bool:
    return bool(_UNCAUGHT.search(clue.lines[0].quote))


def _was_only_logged(clue: Clue, run: Run) -> bool:
    quote = clue.lines[0].quote
    if _is_uncaught(clue):
        return False
    if not clue.crash:
        # Ranks warn of a lost store when rank 0 is the first to finish.
        at_exit = clue.role == "consequence" and not clue.passing and run.shows("worked")
        return bool((clue.role == "cause" or at_exit) and _MILD.search(quote))
    of_a_request = "(APIServer" in quote and run.shows("served")
    return clue.code in _UNKNOWN and (clue.crash.handled or of_a_request)


def _went_on(log: Log, clue: Clue) -> Line | None:
    """A line that shows the job at work after the error."""
    at = max(line.line for line in clue.lines if line.log == log.name)
    ends = log.ends_from(at)
    if ends and (again := _ran_again(log, ends[-1])):
        return again
    if _is_uncaught(clue):
        return next(iter(log.progress_after(at, "ready")), None)
    until = ends[0].line if ends else math.inf

    def between(*kinds: Progress) -> list[Mark]:
        return [mark for mark in log.progress_after(at, *kinds) if mark.line < until]

    answers, steps = between("served", "rejected"), between("step")
    enough = _ANSWERS if ends or _OF_A_RANK.search(clue.lines[0].quote) else 1
    if sure := between("ready", "finished") or answers[enough - 1 :]:
        return sure[0]
    if not steps or log.gave_up:
        return None
    # Some jobs log few steps. One is enough after a mere message, if nothing fails later.
    is_message = not clue.crash or clue.crash.handled
    if clue.passing or (is_message and not log.failures_after(steps[-1].line)):
        return steps[-1]
    return None if len(steps) < STEPS or _is_needed(log, at, ends) else steps[-1]


def _ran_again(log: Log, end: Hit) -> Line | None:
    """Mere steps may be from another machine's log, unless torchrun has not given up."""
    if again := log.progress_after(end.line, "ready", "finished"):
        return again[0]
    restarted = "failed (exitcode" in end.quote and log.trained_after(end.line)
    if restarted and not log.failures_after(log.progress[-1].line):
        return log.progress[-1]
    return None


def _is_needed(log: Log, at: int, ends: Sequence[Hit]) -> bool:
    """Soon after it, a rank waited in vain or left with status 1, and no other error says why."""
    end = next((h for h in ends if h.signature.timeout or h.number == 1), None)
    if end is None or end.line - at > _BUFFERED:
        return False
    return not any(
        at < line < end.line and not failures_in(c.message) for c, line in log.crashes.items()
    )


def _had_ended(log: Log, clue: Clue) -> Line | None:
    """A line above the error that shows that the job's work was over."""
    at = clue.lines[0].line
    above = [mark for mark in log.progress if mark.line <= at]
    stop = next((m for m in reversed(above) if m.kind in ("stopping", "ready")), None)
    if stop and stop.kind == "stopping" and log.has("served"):
        had_failed = any(h.signature.launcher and h.line < stop.line for h in log.hits)
        return None if had_failed else stop
    over = next((m for m in above[-3:] if m.kind in ("finished", "done")), None)
    in_the_script = _is_uncaught(clue) or (clue.crash and clue.crash.in_main_thread)
    return None if log.ends_from(at) or in_the_script or clue.kind.startswith("death") else over


def _ended_well(run: Run) -> Line | None:
    """Usually only rank 0 says that the job has finished."""
    if any(log.ends_from(0) for log in run.logs):
        return None
    return next((mark for log in run.logs for mark in log.progress_after(0, "finished")), None)


def _if_minor(clue: Clue, finish: Line | None) -> Line | None:
    """A retry or a handled error does not matter, if another log shows the job's finish."""
    minor = not _is_uncaught(clue) and (clue.passing or (clue.crash and clue.crash.handled))
    return finish if minor and finish and finish.log != clue.lines[0].log else None


def _survived(clue: Clue, sign: Line) -> Clue:
    clue = replace(clue, details=(sign.evidence,))
    if clue.code not in _UNKNOWN:
        return _warning(clue, "The job continued, so this may not matter.")
    summary = "The job did its work in spite of this error, so it is not the cause of a failure."
    return replace(clue, role="harmless", summary=summary, fix="", machine=None, candidates=())


def _warning(clue: Clue, remark: str) -> Clue:
    known = clue.code and clue.code not in _UNKNOWN
    return replace(
        clue,
        role="suspect",
        code=clue.code if known else codes.UNEXPLAINED_FAILURE,
        summary=f"A process logged {clue.crash.text}" if clue.crash and not known else clue.summary,
        fix=f"{remark} {clue.fix}" if known else remark,
        kind="survived",
        confirms=(),
        candidates=(),
        last_resort=False,
    )
