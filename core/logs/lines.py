"""Puts back together the lines that a terminal or PowerShell has wrapped."""

import itertools
import re
from collections.abc import Sequence

REACH = 1500
"""How far a message is followed in either direction, in characters."""
_WIDTHS = range(40, 260)
_USUAL_WIDTHS = (79, 80, 119, 120)
_BREAK = re.compile(r"\r{0,2}\n|\r")
_NEW_MESSAGE = re.compile(
    r"\[(?:rank|default)\d+\]|\[?[WEI](?:\d{3,4})? |\[?\d{4}-\d\d-\d\d|Traceback \(|\s+File \""
    r"|\S+:\d+:\d+ \[|[\w.]+(?:Error|Exception):|frame #|\s*$"
    r"|\(\w+ pid=|[0-9]+(?:\.[0-9]+){3}: |[\w.-]+ +\| "
)
# Windows PowerShell puts this between the first line of a program's standard error and the rest.
_ERROR_RECORD = re.compile(
    r"^[^\n]{0,200}:\d+ [^\n]{0,20}\d+\s*\n\+ [^\n]*\n\+ +~[~\s]*\+ CategoryInfo"
    r".{0,600}?NativeCommandError\s*\n",
    re.MULTILINE | re.DOTALL,
)
_RANK = re.compile(r"\[rank ?(\d{1,6})\]", re.IGNORECASE)
_MACHINE = re.compile(
    r"^([0-9]{1,3}(?:\.[0-9]{1,3}){3}): |^([A-Za-z][\w.-]{0,62}-[0-9]{1,4}) +\| "
    r"|^(?!std|python|bash|sh:|error|warning)([a-z][a-z0-9.-]{0,62}): "
    r"(?=\[20[0-9]{2}-|\[rank[0-9]|Traceback|  File |\w+Error: |bash: |/\S*python)"
    r"|pid=[0-9]+, ip=([0-9.]{7,15})"
)
"""What pdsh, Docker Compose and Ray put before the lines of another machine."""
_FOLLOWING = 6
"""Lines that are quoted after one that announces them."""


def unwrap(text: str) -> list[tuple[int, str]]:
    """Each message, with the place in the text at which it starts."""
    starts = map(re.Match.end, _BREAK.finditer(text))
    lines = _BREAK.split(text)
    width = max(map(len, lines))
    pairs = list(itertools.pairwise(lines))
    broken = {pair for pair in set(pairs) if width in _WIDTHS and _continues(*pair, width)}
    # Some line is always the longest. That alone is no sign of wrapping.
    if len({above for above, _ in broken}) < 2 and width not in _USUAL_WIDTHS:
        broken = {(above, line) for above, line in broken if _between_words(above, line)}
    messages = [(0, lines[0])]
    for start, (above, line) in zip(starts, pairs, strict=True):
        if (above, line) in broken:
            gap = "" if len(above) >= width - 1 or above.endswith(" ") else " "
            messages[-1] = (messages[-1][0], messages[-1][1] + gap + line)
        else:
            messages.append((start, line))
    return messages


def _between_words(above: str, line: str) -> bool:
    return above.endswith(" ") or (above[-1:].isalpha() and line[:1].islower())


def _continues(above: str, line: str, width: int) -> bool:
    if len(above) + 1 + len(line) < width:
        return False
    would_not_fit = len(above) + 1 + len(line.partition(" ")[0]) >= width
    return would_not_fit and above[:4] != line[:4] and not _NEW_MESSAGE.match(line)


def around(text: str, start: int, end: int) -> tuple[str, str]:
    """The message that holds a stretch of the text: up to the stretch's end, and after it."""
    offset = max(0, start - REACH)
    window = text[offset : end + REACH]
    start, end = start - offset, end - offset
    # A mark that keeps the line's length lets the place be found again after joining.
    marked = window[: end - 1].replace("\0", " ") + "\0" + window[end:].replace("\0", " ")
    messages = unwrap(marked)
    first = max(index for index, (at, _) in enumerate(messages) if at <= start)
    whole = " ".join(message for at, message in messages[first:] if at < end)
    before, _, after = whole.partition("\0")
    if window[end - 1] == ":" and not after.strip():
        after = " " + next((message for at, message in messages if at >= end), "")
    elif after.rstrip().endswith(":"):
        after += announced(before, [message for at, message in messages if at >= end])
    return before + window[end - 1], after


def announced(first: str, following: Sequence[str]) -> str:
    """The rest of a message whose first line ends in a colon, without each line's prefix."""
    rest = []
    for line in following[:_FOLLOWING]:
        shared = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, first, line)))
        if _NEW_MESSAGE.match(own := line[line.rfind(" ", 0, shared) + 1 :]):
            break
        rest.append(own.strip())
    return "".join(f" {line}" for line in rest)


def without_error_records(text: str) -> str:
    return _ERROR_RECORD.sub("", text) if "NativeCommandError" in text else text


def rank_of(message: str) -> int | None:
    match = _RANK.search(message)
    return int(match[1]) if match else None


def machine_of(message: str) -> str | None:
    match = _MACHINE.search(message)
    return match[match.lastindex or 0] if match else None


def shorten(before: str, after: str = "") -> str:
    """A quotation, cut so that the point between the two parts stays in it."""
    before = before if len(before) <= 400 else "..." + before[-300:]
    after = after if len(after) <= 600 else after[:240] + "..."
    return " ".join((before + after).split())
