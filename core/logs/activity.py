"""Looks around a timeout for signs that a rank was still working."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ..signatures import failures_in
from .progress import BAR, PREPARING, is_ordinary, label_of
from .records import Excerpt, Line, Log

_EVALUATING = re.compile(r"\b(?:eval|validat|testing|predict|sampling|inferenc)", re.IGNORECASE)
_TRAINING = re.compile(r"\bloss|\bepoch\b|\bsteps?:|^train(?:ing)?:", re.IGNORECASE)
_FINISHED = re.compile(
    r"\b(?:done|finished|completed?|end|ended|saved|loaded|took|success\w*)\b|100%", re.IGNORECASE
)
_COUNTED = re.compile(r"\b[0-9]+ (?:complete|finished)d? (?:epoch|step|batch)")
"""Earlier work, as in "Saving after 3 complete epochs"."""
_WRITER = re.compile(r"(?:\brank[ =:_]{0,2}|\b[TPD]P)([0-9]{1,6})\b|^([0-9]{1,4}): ", re.IGNORECASE)
_SOURCE_NAME = re.compile(r"\S*[\w][./\\][\w]\S*")
"""A logger's or file's name says nothing about what is being done."""


@dataclass(frozen=True)
class _Bar:
    line: Line
    label: str
    done: str
    total: str | None
    seconds: int


def _bars(lines: Sequence[Line]) -> Iterator[_Bar]:
    for line in lines:
        if match := BAR.search(line.quote):
            label = label_of(line.quote, match)
            parts = enumerate(reversed(match["time"].split(":")))
            seconds = sum(int(part) * 60**place for place, part in parts)
            yield _Bar(line, label, match["done"], match["total"], seconds)


def _stretches(log: Log) -> Iterator[tuple[list[Line], bool]]:
    """The lines before the timeout. And with True, the last of a rank that had no timeout."""
    timed_out = bool(log.after_timeout.text)
    if timed_out:
        yield _up_to_a_crash(log, log.before_timeout), False
    lost = [at for crash, at in log.crashes.items() if _lost_a_peer(crash.message)]
    if lost:
        yield [line for line in _lines(log.tail) if line.line <= min(lost)], True
    elif not timed_out:
        yield _up_to_a_crash(log, log.tail), True


def _lost_a_peer(error: str) -> bool:
    return [sign.name for sign in failures_in(error)] == ["peer-gone"]


def _lines(excerpt: Excerpt) -> Iterator[Line]:
    return (
        line
        for line in excerpt.lines()
        if "Traceback (" not in line.quote or BAR.search(line.quote)
    )


def _up_to_a_crash(log: Log, excerpt: Excerpt) -> list[Line]:
    crashes = (line for line in log.crashes.values() if line >= excerpt.first_line)
    end = min((line for line in crashes if not log.progress_after(line, "step")), default=math.inf)
    return [line for line in _lines(excerpt) if line.line <= end]


def progress_at_timeout(logs: Sequence[Log], timeout: float) -> tuple[Line, ...]:
    """A progress bar that ran for as long as the others waited, or went on afterwards."""
    for log in logs:
        for lines, came_late in _stretches(log):
            last = {(bar.label, bar.total): bar for bar in _bars(lines)}
            for bar in _bars([] if came_late else list(log.after_timeout.lines())):
                earlier = last.get((bar.label, bar.total))
                # A training bar also moves once more when an aborted collective returns.
                if (
                    earlier
                    and bar.done != earlier.done
                    and 0 <= bar.seconds - earlier.seconds < 120
                ):
                    return earlier.line, bar.line
            for bar in sorted(last.values(), key=lambda bar: bar.line.line)[-2:]:
                ended_late = came_late and lines[-1].line - bar.line.line < 3
                if _lasted(bar, timeout) and (bar.done != bar.total or ended_late):
                    return (bar.line,)
    return ()


def _lasted(bar: _Bar, timeout: float) -> bool:
    if _TRAINING.search(bar.line.quote) and not PREPARING.search(bar.label):
        return False
    named = PREPARING.search(bar.label) or _EVALUATING.search(bar.label)
    unnamed_fits = bar.done != bar.total and bar.seconds < 1.1 * timeout
    return bool(timeout and bar.seconds > 0.85 * timeout and (named or unnamed_fits))


def last_words(logs: Sequence[Log], ranks: Collection[int]) -> Iterator[list[Line]]:
    """For each log and rank, its last lines. Those that name no rank are taken as rank 0's."""
    for stretch, _ in (stretch for log in logs for stretch in _stretches(log)):
        lines = [line for line in stretch if BAR.search(line.quote) or is_ordinary(line.quote)]
        for rank in ranks:
            own = [line for line in lines if writer(line) == rank or not (rank or writer(line))]
            if own:
                yield own[-3:]


def writer(line: Line) -> int | None:
    match = _WRITER.search(line.quote)
    return int(match[1] or match[2]) if match else None


def unfinished_work(lines: Sequence[Line]) -> Line | None:
    """A line that starts long work, with no sign after it that the work ended."""
    for line in reversed(lines):
        words = _SOURCE_NAME.sub(lambda name: name[0].rpartition(":")[2], line.quote)
        words = _SOURCE_NAME.sub("", words)
        if _FINISHED.search(_COUNTED.sub("", words)):
            return None
        if PREPARING.search(words) or _EVALUATING.search(words):
            return None if re.search(r"loss\W+[0-9]", words, re.IGNORECASE) else line
        if _TRAINING.search(words) or BAR.search(line.quote):
            return None
    return None
