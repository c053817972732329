"""Looks around a timeout for signs that a rank was still working."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from .records import Excerpt, Line, Log

_BAR = re.compile(
    r"(?P<done>[0-9.]{1,12}[kMGT]?)(?:/(?P<total>[0-9.]{1,12}[kMGT]?)| ?[A-Za-z]{1,12}) "
    r"\[(?P<time>(?:[0-9]{1,4}:)?[0-9]{2}:[0-9]{2})[<,]"
)
_PREPARING = re.compile(
    r"\b(?:(?:pre|down|up|re)?-?(?:load|process|comput)(?:ing)?|tokeni[sz]\w*|prepar(?:e|ing)"
    r"|build(?:ing)?|sav(?:e|ing)|(?:cach|index|pack|convert|extract|scann|compil|generat|group"
    r"|filter|writ|merg|dump|export|push|copy|read|encod|format|sort|fetch|quantiz|calculat"
    r"|resolv|checkpoint)ing|map|filter|running tokenizer)\b",
    re.IGNORECASE,
)
_EVALUATING = re.compile(r"\b(?:eval|validat|testing|predict|sampling|inferenc)", re.IGNORECASE)
_TRAINING = re.compile(r"\bloss|\bepoch\b|\bsteps?:|^train(?:ing)?:", re.IGNORECASE)
_STEP = re.compile(r"(?:loss|\bstep|\biter)\W+[0-9]", re.IGNORECASE)
_FINISHED = re.compile(
    r"\b(?:done|finished|completed?|end|ended|saved|loaded|took|success\w*)\b|100%", re.IGNORECASE
)
_NOISE = re.compile(
    r"ProcessGroup|NCCL (?:INFO|WARN|version)|c10d|torch[./]distributed|Warning|WARNING|warn\("
    r"|frame #|Error|terminate called|what\(\)|^\W*$|^\[rank[0-9]+\]:?$"
)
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
        if match := _BAR.search(line.quote):
            label = re.split(r"[0-9]+%", line.quote[: match.start()])[0].strip()
            parts = enumerate(reversed(match["time"].split(":")))
            seconds = sum(int(part) * 60**place for place, part in parts)
            yield _Bar(line, label, match["done"], match["total"], seconds)


def _before(log: Log) -> list[Line]:
    """The end of a log that has no timeout may be that of the rank that the others waited for."""
    excerpt = log.before_timeout if log.after_timeout.text else log.tail
    text = excerpt.text.partition("Traceback (most recent call last)")[0]
    return list(Excerpt(log.name, excerpt.first_line, text).lines())


def progress_at_timeout(logs: Sequence[Log], timeout: float) -> tuple[Line, ...]:
    """A progress bar that ran for as long as the others waited, or went on afterwards."""
    for log in logs:
        last = {(bar.label, bar.total): bar for bar in _bars(_before(log))}
        for bar in _bars(list(log.after_timeout.lines())):
            earlier = last.get((bar.label, bar.total))
            # A training bar also moves once more when an aborted collective returns.
            if earlier and bar.done != earlier.done and 0 <= bar.seconds - earlier.seconds < 120:
                return earlier.line, bar.line
        for bar in sorted(last.values(), key=lambda bar: bar.line.line)[-2:]:
            if timeout and bar.done != bar.total and not _TRAINING.search(bar.line.quote):
                named = _PREPARING.search(bar.label) or _EVALUATING.search(bar.label)
                if bar.seconds > 0.85 * timeout and (named or bar.seconds < 1.1 * timeout):
                    return (bar.line,)
    return ()


def last_words(logs: Sequence[Log], ranks: Collection[int]) -> Iterator[list[Line]]:
    """For each log and rank, its last lines. Those that name no rank are taken as rank 0's."""
    for log in logs:
        lines = [line for line in _before(log) if _BAR.search(line.quote) or _is_ordinary(line)]
        for rank in ranks:
            own = [line for line in lines if writer(line) == rank or not (rank or writer(line))]
            if own:
                yield own[-3:]


def writer(line: Line) -> int | None:
    match = _WRITER.search(line.quote)
    return int(match[1] or match[2]) if match else None


def _is_ordinary(line: Line) -> bool:
    return not _NOISE.search(line.quote)


def unfinished_work(lines: Sequence[Line]) -> Line | None:
    """A line that starts long work, with no sign after it that the work ended."""
    for line in reversed(lines):
        words = _SOURCE_NAME.sub(lambda name: name[0].rpartition(":")[2], line.quote)
        words = _SOURCE_NAME.sub("", words)
        if _FINISHED.search(words):
            return None
        if _PREPARING.search(words) or _EVALUATING.search(words):
            return None if re.search(r"loss\W+[0-9]", words, re.IGNORECASE) else line
        if _TRAINING.search(words) or _BAR.search(line.quote):
            return None
    return None


def training_steps(log: Log, after: int = 0) -> int:
    """How many of the last lines, before any timeout, show a step of training."""
    lines = [line for line in _before(log) if line.line > after and _is_ordinary(line)]
    bars = (bar for bar in _bars(lines) if bar.done != "0" and not _PREPARING.search(bar.label))
    return len({*(bar.line for bar in bars), *(x for x in lines if _STEP.search(x.quote))})
