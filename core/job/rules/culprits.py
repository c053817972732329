"""Which line to blame when the calls of two ranks do not match.

A call that is left out is answered by the next of its kind, so the fault may show only later.
"""

from collections.abc import Iterable, Sequence

from ...model.job import Entry, Member

Turns = dict[int, Entry]
Lines = tuple[int, ...]
"""A place in the program, from the outermost function."""

_WHOLE_LOOPS = ("'s fit", "'s train")
"""A framework's own calls are the same on all ranks, so a line in a callback says more."""


def extra_call(ours: Member, theirs: Member, call: Entry) -> Entry:
    """The call that one rank made and the other left out, at or before the turn of `call`."""
    first, second = (_turns(m.history, call.stream, call.turn) for m in (ours, theirs))
    for turn in sorted(first.keys() & second.keys()):
        if turn < call.turn and _site(first[turn]) != _site(second[turn]):
            for ahead, other in ((first, second), (second, first)):
                if _runs_late(ahead, other, turn, call.turn):
                    return ahead[turn]
    if call.turn not in second:
        return out_of_step(ours, theirs) or call
    return _crossed(first, second) or _earlier(first, second, call.turn)


def out_of_step(ours: Member, theirs: Member) -> Entry | None:
    """In any group: the first of the latest calls that were answered from another line."""
    are_read = all(member.collectives and member.collectives_current for member in (ours, theirs))
    first, second = (m.collectives if are_read else m.calls for m in (ours, theirs))
    last = second[-1] if second and theirs.ending == "left" else None
    streams = {call.stream for call in first if call.kind != "span" and not call.is_point_to_point}
    found = (_crossed(_turns(first, s), _turns(second, s), last) for s in sorted(streams))
    return min(filter(None, found), key=lambda call: call.entered, default=None)


def _crossed(first: Turns, second: Turns, their_last: Entry | None = None) -> Entry | None:
    """Two lines may answer each other on purpose. Then the ranks are back in step afterwards, or
    neither ever runs the other's line."""
    turns = sorted(first.keys() & second.keys())
    in_step = max((turn for turn in turns if _site(first[turn]) == _site(second[turn])), default=0)
    usual = [{_site(first[turn]), _site(second[turn])} for turn in turns if turn < in_step]
    for turn in turns:
        here, there = first[turn], second[turn]
        if turn <= in_step or {_site(here), _site(there)} in usual:
            continue
        if there == their_last:
            return here
        if _runs(second.values(), here) or _runs(first.values(), there):
            return _earlier(first, second, turn)
    return None


def skipped_group(calls: Sequence[tuple[Member, Entry]]) -> tuple[Member, Entry]:
    """Of the calls of `new_group` that got one number, the one that some ranks left out.

    Usually only its members made it, and it comes first in the program. Later calls say nothing,
    since chance decides how far the ranks get once their groups share a name.
    """

    def is_needed_by_the_others(call: Entry) -> bool:
        return any(m.rank in call.ranks for m, other in calls if other.stream != call.stream)

    return min(calls, key=lambda pair: (is_needed_by_the_others(pair[1]), _lines(pair[1])))


def was_passed_over(call: Entry, other: Member, instead: Entry) -> bool:
    """The other rank's way from its previous call to the one that it is in leads past `call`."""
    previous = _lines(_last_finished(other, before=instead.entered))
    if _lines(instead) <= previous < _lines(call) and not _runs(other.history, call):
        return False  # the other rank has gone round a loop, and `call` may come after that loop
    return _distance(previous, _lines(call)) < _distance(previous, _lines(instead))


def _last_finished(member: Member, before: float = float("inf")) -> Entry | None:
    done = [call for call in member.history if call.left is not None and call.entered < before]
    return max(done, key=lambda call: call.entered, default=None)


def next_in_program(member: Member, locations: Iterable[str]) -> str:
    previous = _lines(_last_finished(member))[-1:]
    return min(locations, key=lambda location: _distance(previous, (_line(location),)))


def _distance(previous: Lines, lines: Lines) -> tuple[bool, Lines]:
    """In the order from the previous call to the end of the loop, and round again."""
    return lines <= previous, lines


def _turns(calls: Sequence[Entry], stream: str, last: float = float("inf")) -> Turns:
    return {c.turn: c for c in calls if c.stream == stream and c.kind != "wait" and c.turn <= last}


def _site(call: Entry) -> tuple[str, ...]:
    return call.name, call.location, *call.callers


def _runs(calls: Iterable[Entry], call: Entry) -> bool:
    return any(_site(other)[1:] == _site(call)[1:] for other in calls)


def _runs_late(ahead: Turns, other: Turns, start: int, end: int) -> bool:
    """Whether, after one line's calls at `start`, the one rank does just what the other did."""
    resumed = start + 1
    while resumed < end and resumed in ahead and ahead[resumed].location == ahead[start].location:
        resumed += 1
    extra = resumed - start
    return all(
        turn in ahead and turn - extra in other and _site(ahead[turn]) == _site(other[turn - extra])
        for turn in range(resumed, end + 1)
    )


def _earlier(first: Turns, second: Turns, turn: int) -> Entry:
    previous = _lines(first.get(turn - 1))
    pairs = [(first[turn], second), (second[turn], first)]
    pairs.sort(key=lambda pair: _distance(previous, _lines(pair[0])))
    if any(_lines(call) <= previous for call, _ in pairs):
        # A line above may be in a callback, so one that the other rank has never run says more.
        pairs.sort(key=lambda pair: _runs((c for c in pair[1].values() if c.turn < turn), pair[0]))
    return min(pairs, key=lambda pair: pair[0].via.endswith(_WHOLE_LOOPS))[0]


def _lines(call: Entry | None) -> Lines:
    return tuple(map(_line, (*reversed(call.callers), call.location))) if call else ()


def _line(location: str) -> int:
    number = location.rpartition(":")[2]
    return int(number) if number.isdecimal() else 0
