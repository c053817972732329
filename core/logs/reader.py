"""Reads a log once, in pieces, and keeps only the lines that mean something."""

import bisect
import itertools
import re
from collections.abc import Iterable

from ..signatures import Signature, squeeze
from .lines import REACH, around, shorten
from .matcher import Matcher
from .records import Excerpt, Hit, Log
from .tracebacks import read_crash

PIECE = 2**19
"""Characters to read at a time."""
_LOOK_AHEAD = 2**14
"""Enough for the longest tracebacks."""
_LOOK_BACK = 2**13
"""Enough for the last lines before a timeout, and the traceback that may end in it."""
_TAIL = 2**11
_BLOCK = 2**12
_MAX_CRASHES = 100
"""Tracebacks read one by one. After these, only the last of each piece is."""
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")


class _Piece:
    """A stretch of a log and its squeezed form, with the way back from one to the other."""

    def __init__(self, text: str, first_line: int) -> None:
        self.text = text
        blocks = [text[at : at + _BLOCK] for at in range(0, len(text), _BLOCK)]
        parts = list(map(squeeze, blocks))
        self.squeezed = b"".join(parts)
        self._starts = [0, *itertools.accumulate(map(len, parts))]
        breaks = (block.count("\n") for block in blocks)
        self._lines = list(itertools.accumulate(breaks, initial=first_line))

    def squeezed_place(self, at: int) -> int:
        return self._starts[at // _BLOCK] + len(squeeze(self.text[at - at % _BLOCK : at]))

    def place(self, squeezed_at: int) -> int:
        base = (bisect.bisect(self._starts, squeezed_at) - 1) * _BLOCK
        places = range(base, min(base + _BLOCK, len(self.text)))
        return base + bisect.bisect(places, squeezed_at, key=self.squeezed_place) - 1

    def span(self, start: int, end: int) -> tuple[int, int]:
        return self.place(start), self.place(end - 1) + 1

    def line(self, at: int) -> int:
        return self._lines[at // _BLOCK] + self.text.count("\n", at - at % _BLOCK, at)

    def excerpt(self, log: str, start: int, end: int) -> Excerpt:
        start = max(0, start)
        return Excerpt(log, self.line(start), self.text[start:end])


def read_log(name: str, pieces: Iterable[str]) -> Log:
    log, matcher, budget = Log(name), Matcher(), _MAX_CRASHES
    carried, done, first_line = "", 0, 1
    for fresh, following in itertools.pairwise(itertools.chain(filter(None, pieces), [""])):
        text = carried + fresh
        piece = _Piece(_without_colour(text), first_line)
        log.blank = log.blank and not piece.text.strip()
        end = max(done, len(piece.text) - _LOOK_AHEAD) if following else len(piece.text)
        tracebacks, timeouts = [], []
        for signature, match in matcher.find(
            piece.squeezed, *map(piece.squeezed_place, (done, end))
        ):
            if signature.name == "traceback":
                matcher.forget(signature)
                tracebacks.append(match)
            else:
                log.hits.append(_hit(name, signature, match, piece))
                timeouts += [match.start()] * signature.timeout
        if timeouts and not log.after_timeout.text:
            at = piece.place(min(timeouts))
            log.before_timeout = piece.excerpt(name, at - _LOOK_BACK, at)
            log.after_timeout = piece.excerpt(name, at, at + _LOOK_AHEAD)
        if not following:
            log.tail = piece.excerpt(name, len(piece.text) - _TAIL, len(piece.text))
        log.has_traceback |= bool(tracebacks)
        tracebacks.sort(key=re.Match.start)
        for match in tracebacks[:-1][:budget] + tracebacks[-1:]:
            _note_crash(log, match, piece)
        budget = max(0, budget - len(tracebacks))
        cut = max(0, end - _LOOK_BACK)
        carried, done, first_line = piece.text[cut:], end - cut, piece.line(cut)
    log.hits.sort(key=lambda hit: hit.line)
    return log


def _without_colour(text: str) -> str:
    # A log repeats the same few codes, and removing one by name is several times faster.
    for _ in range(4):
        if "\x1b" not in text or not (code := _COLOUR.search(text)):
            return text
        text = text.replace(code[0], "")
    return _COLOUR.sub("", text)


def _hit(log: str, signature: Signature, match: re.Match[bytes], piece: _Piece) -> Hit:
    start, end = piece.span(*match.span())
    end = min(end, start + REACH)
    before, after = around(piece.text, start, end)
    fields = {"rest": shorten("", after) or "nothing"}
    for name, value in match.groupdict().items():
        stretch = piece.text[slice(*piece.span(*match.span(name)))] if value else ""
        fields[name] = "".join(stretch.split())[:255]
    return Hit(log, piece.line(start), shorten(before, after), signature, fields)


def _note_crash(log: Log, match: re.Match[bytes], piece: _Piece) -> None:
    start, end = piece.span(*match.span())
    if crash := read_crash(
        piece.text[max(0, start - 300) : end], piece.text[end : end + _LOOK_AHEAD]
    ):
        log.crashes.setdefault(crash, piece.line(start))
