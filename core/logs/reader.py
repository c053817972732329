"""Reads a log once, in pieces, and keeps only the lines that mean something."""

import bisect
import itertools
import re
from collections.abc import Iterable

from ..signatures import FAILURES, Signature, squeeze
from .lines import REACH, around, shorten
from .matcher import Matcher
from .progress import progress_in
from .records import Excerpt, Hit, Log, Mark
from .tracebacks import read_crash, read_cut_crash

PIECE = 2**19
"""Characters to read at a time."""
_LOOK_AHEAD = 2**14
"""Enough for the longest tracebacks."""
_LOOK_BACK = 2**13
"""Enough for the last lines before a timeout, and the traceback that may end in it."""
_TAIL = 2**15
"""The end of a log is read in full, however many lines of each kind came before."""
_MAX_FOLLOWED = 64
"""Errors after which progress is looked for."""
_BLOCK = 2**12
_MAX_CRASHES = 100
"""Tracebacks read one by one. After these, only the last of each piece is, and the tail's."""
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
    reading, carried, done, first_line = _Reading(Log(name)), "", 0, 1
    for fresh, following in itertools.pairwise(itertools.chain(filter(None, pieces), [""])):
        piece = _Piece(_without_colour(carried + fresh), first_line)
        reading.log.blank &= not piece.text.strip()
        if not carried and (crash := read_cut_crash(piece.text[:_LOOK_AHEAD])):
            reading.log.crashes[crash] = 1
        end = max(done, len(piece.text) - _TAIL)
        reading.read(piece, done, end)
        if not following:
            reading.read_tail(piece, end)
        cut = max(0, end - _LOOK_BACK)
        carried, done, first_line = piece.text[cut:], end - cut, piece.line(cut)
    reading.log.hits.sort(key=lambda hit: hit.line)
    return reading.log


class _Reading:
    """Fills a log from its stretches, in order, with a bound on what is kept."""

    def __init__(self, log: Log) -> None:
        self.log, self._matcher = log, Matcher()
        self._crashes_left, self._follows_left = _MAX_CRASHES, _MAX_FOLLOWED

    def read(self, piece: _Piece, start: int, end: int) -> None:
        until = 0
        for at in sorted(self._note_hits(piece, start, end))[: self._follows_left]:
            if at >= until:
                at = piece.place(at)
                self._note_progress(piece.excerpt(self.log.name, at, at + _LOOK_AHEAD))
                until = piece.squeezed_place(min(at + _LOOK_AHEAD // 2, len(piece.text)))
                self._follows_left -= 1

    def read_tail(self, piece: _Piece, start: int) -> None:
        self._matcher, self._crashes_left = Matcher(), _MAX_CRASHES
        self._note_hits(piece, start, len(piece.text))
        self.log.tail = piece.excerpt(self.log.name, start, len(piece.text))
        self._note_progress(self.log.tail)

    def _note_hits(self, piece: _Piece, start: int, end: int) -> list[int]:
        """Returns the squeezed places of the errors among them."""
        if start == end:
            return []
        log, tracebacks, timeouts, errors = self.log, [], [], []
        span = map(piece.squeezed_place, (start, end))
        for signature, match in self._matcher.find(piece.squeezed, *span):
            if signature.name == "traceback":
                self._matcher.forget(signature)
                tracebacks.append(match)
            else:
                log.hits.append(_hit(log.name, signature, match, piece))
                timeouts += [match.start()] * signature.timeout
                errors += [match.start()] * (signature.role in FAILURES)
        if timeouts and not log.after_timeout.text:
            at = piece.place(min(timeouts))
            log.before_timeout = piece.excerpt(log.name, at - _LOOK_BACK, at)
            log.after_timeout = piece.excerpt(log.name, at, at + _LOOK_AHEAD)
        tracebacks.sort(key=re.Match.start)
        if tracebacks and not log.first_traceback:
            log.first_traceback = piece.line(piece.place(tracebacks[0].start()))
        for match in tracebacks[:-1][: self._crashes_left] + tracebacks[-1:]:
            _note_crash(log, match, piece)
            errors.append(match.start())
        self._crashes_left = max(0, self._crashes_left - len(tracebacks))
        return errors

    def _note_progress(self, excerpt: Excerpt) -> None:
        known = self.log.progress[-1].line if self.log.progress else 0
        for line in excerpt.lines():
            if line.line > known and (kind := progress_in(line.quote)):
                self.log.progress.append(Mark(line.log, line.line, line.quote, kind))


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
    line, text = piece.line(start), piece.text
    if not (crash := read_crash(text[max(0, start - 300) : end], text[end : end + _LOOK_AHEAD])):
        return
    if crash.ignored:
        own = range(line, line + len(crash.lines))
        log.hits = [h for h in log.hits if h.line not in own or h.signature.role != "consequence"]
    else:
        # Of errors that are the same, the last shows whether the job survived them.
        log.crashes.pop(crash, None)
        log.crashes[crash] = line
