"""A timeout is a symptom. Compares the ranks that waited, to see what they waited for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..base.grouping import grouped
from ..base.text import listed
from ..model import codes
from ..model.collectives import difference, reported, told_apart, turns
from ..model.job import MAX_MEMBERS, Entry
from ..recorder.call_names import equal_side
from ..signatures import failures_in
from .activity import last_words, progress_at_timeout, unfinished_work, writer
from .clues import Clue
from .connections import silent_link
from .lines import shorten
from .records import Hit, Line
from .run import Run

_SAME_CALLS = (
    "Make every rank call the same collectives in the same order, with tensors of one shape "
    "and type. `unhang watch` shows each rank's call with its line."
)
_MORE_TIME = (
    "Do that work before the job starts, or pass a longer timeout= to init_process_group and "
    "new_group. In Transformers, that is ddp_timeout."
)
_WATCHDOG = ("first-collective-timeout", "collective-timeout")
_BETWEEN_TWO = ("SEND", "RECV", "COALESCED")
_MILLISECONDS = re.compile(r"(?:Timeout\(ms\)=|waiting |after |in )([0-9]{4,10})(?:\)| ?ms)")
_DEFAULT_TIMEOUT = 1800
_GROUP = re.compile(r"\[PG (?:ID [0-9]+ PG GUID )?([0-9]+)")
_NO_ID = re.compile(r"get\('0'\) got error: (?:Socket Timeout|wait timeout)", re.IGNORECASE)
_LATE = re.compile(r"Ranks? ([0-9, ]{1,200}) failed to pass")


def from_timeouts(run: Run) -> Iterator[Clue]:
    waits = [hit for log in run.logs for hit in log.hits if hit.signature.timeout]
    if not waits:
        return
    # A rank repeats its report, and may go on to report the calls queued behind that one.
    reports = (hit for hit in run.hits(*_WATCHDOG) if hit.rank is not None)
    calls = [same[0] for same in grouped(reports, lambda hit: hit.rank).values()]
    calls.sort(key=lambda hit: hit.rank or 0)
    waiting = {hit.rank for hit in waits if hit.rank is not None}
    absent = _absent(run, waiting)
    clue = (
        _different_calls(run, calls)
        or _engine_stalled(run, waits)
        or _still_working(run, waits, calls, absent)
        or _different_numbers(calls)
        or _nothing_moved(run, calls, waiting, absent)
        or _same_line(run, absent)
        or _never_called(calls, absent)
    )
    if clue:
        yield clue


def _absent(run: Run, waiting: set[int]) -> list[int]:
    """The ranks that reported no timeout."""
    for hit in run.hits("monitored-barrier"):
        if named := _LATE.search(hit.quote):
            return list(map(int, re.findall(r"[0-9]{1,6}", named[1])))
    if run.hits("nccl-id-missing") or not waiting:
        return [0]
    size = min(max(run.world_size, max(waiting) + 1), MAX_MEMBERS)
    return [rank for rank in range(size) if rank not in waiting]


def ranks(numbers: Iterable[int | None]) -> str:
    shown = list(map(str, dict.fromkeys(numbers)))
    if len(shown) > 8:
        shown[7:] = [f"{len(shown) - 7} more"]
    return f"rank{'s' * (len(shown) > 1)} {listed(shown)}"


class Caller(NamedTuple):
    """A rank, and what a log or a dump says of its call."""

    rank: int | None
    words: str
    line: Line


def different_calls(calls: Sequence[tuple[Caller, Entry]]) -> Clue | None:
    """If the calls of one turn do not match."""
    if not difference(calls):
        return None
    by_call = grouped(calls, lambda pair: pair[0].words + told_apart(calls, pair[1]))
    made = listed(f"{ranks(c.rank for c, _ in by)} called {words}" for words, by in by_call.items())
    turn = calls[0][1].turn
    summary = f"As collective number {turn}, {made}." if turn else f"At once, {made}."
    lines = tuple(by[0][0].line for by in by_call.values())
    return Clue("cause", codes.COLLECTIVE_MISMATCH, summary, _SAME_CALLS, lines)


def _different_calls(run: Run, calls: Sequence[Hit]) -> Clue | None:
    """Each group numbers its own collectives, and a send or receive has no equal on other ranks."""
    groups = {h.rank: m[1] for h in run.hits("work-status") if (m := _GROUP.search(h.quote))}
    names, made = [hit.fields["call"] for hit in calls], []
    for hit in calls:
        name, size, number = (hit.fields[field] for field in ("call", "size", "number"))
        if name not in ("", *_BETWEEN_TWO):
            size = size if equal_side(name) == "input" else ""
            words = f"{name} on {size} elements" if size and names.count(name) > 1 else name
            call = reported(name, groups.get(hit.rank, ""), int(number or 0), size)
            made.append((Caller(hit.rank, words, hit), call))
    return next(filter(None, map(different_calls, turns(made))), None)


def _engine_stalled(run: Run, waits: Sequence[Hit]) -> Clue | None:
    """A server's ranks run no code of the user's, so the usual advice does not fit."""
    if not (run.shows("engine") and run.shows("served")):
        return None
    summary = "The server had been working, and then its ranks stopped answering each other."
    return Clue("unreached", codes.RANK_CRASHED, summary, "", (waits[0],), kind="engine-stalled")


def _same_line(run: Run, absent: Sequence[int]) -> Clue | None:
    """Gloo does not number its calls, but a traceback has their lines."""
    waits = {
        crash.rank: (crash.frames, Line(log.name, line, shorten("", crash.message)))
        for log in run.logs
        for crash, line in log.crashes.items()
        if crash.rank is not None
        and any(s.name == "gloo-timeout" for s in failures_in(crash.message))
    }
    places = {tuple((f.line, f.function) for f in frames) for frames, _ in waits.values()}
    if absent or len(waits) < 2 or len(places) > 1:
        return None
    summary = f"{ranks(sorted(waits)).capitalize()} all timed out in the same line of the script."
    lines = tuple(line for _, line in waits.values())
    return Clue("unreached", codes.LINK_FAILED, summary, "", lines, kind="same-call")


def _different_numbers(calls: Sequence[Hit]) -> Clue | None:
    by_number = grouped(calls, lambda hit: hit.fields["number"])
    if len(by_number) < 2 or "" in by_number:
        return None
    where = listed(
        f"{ranks(hit.rank for hit in same)} in number {number} ({same[0].fields['call']})"
        for number, same in list(by_number.items())[:4]
    )
    summary = f"The ranks waited in different collectives: {where}."
    firsts = tuple(same[0] for same in by_number.values())
    return Clue("waiting", codes.COLLECTIVE_MISMATCH, summary, _SAME_CALLS, firsts)


def _is_barrier(call: Hit) -> bool:
    """NCCL's barrier is an all-reduce of one element. Old versions of torch give no size."""
    return call.fields["call"] in ("ALLREDUCE", "BARRIER") and call.fields["size"] in ("", "1")


def _still_working(
    run: Run, waits: Sequence[Hit], calls: Sequence[Hit], absent: Sequence[int]
) -> Clue | None:
    def too_short(summary: str, *lines: Line) -> Clue:
        shown = (*lines, waits[0])
        return Clue("unreached", codes.TIMEOUT_TOO_SHORT, summary, _MORE_TIME, shown)

    given = _MILLISECONDS.search(" ".join(hit.quote for hit in waits))
    seconds = int(given[1]) // 1000 if given else _DEFAULT_TIMEOUT
    timeout = f"the others' timeout{f' of {seconds} s' if given else ''} ran out"
    who = ranks(absent).capitalize() if len(absent) == 1 else "A rank"
    if bars := progress_at_timeout(run.logs, seconds):
        return too_short(f"{who} was still working when {timeout}, as its progress shows.", *bars)

    # What follows is weaker, so it needs ranks that were connected, and that wait in one place.
    connected = run.hits(*_WATCHDOG, "gloo-timeout", "monitored-barrier", "nccl-id-missing")
    if not connected or len({hit.fields["number"] for hit in calls}) > 1:
        return None
    if not all(map(_is_barrier, run.hits("first-collective-timeout"))):
        return None
    said = list(last_words(run.logs, absent))
    if work := next(filter(None, map(unfinished_work, said)), None):
        summary = f"Rank {writer(work) or 0} had started some work, and had not finished it when"
        return too_short(f"{summary} {timeout}.", work)
    if any(_NO_ID.search(hit.fields["rest"]) for hit in run.hits("nccl-id-missing")):
        return too_short(
            f"Rank 0 had not reached its first collective when {timeout}. Its store still "
            "answered, so it was probably still working. The log does not show on what."
        )
    in_barrier = all(_is_barrier(hit) and hit.fields["size"] for hit in calls)
    elsewhere = any(writer(lines[-1]) == 0 for lines in said)
    if absent == [0] and len(calls) > 1 and in_barrier and not elsewhere:
        return too_short(
            f"Every rank except rank 0 waited in a barrier until {timeout}. Rank 0 was in no "
            "collective, so it was probably still working. The log does not show on what."
        )
    return None


def _nothing_moved(
    run: Run, calls: Sequence[Hit], waiting: set[int], absent: Sequence[int]
) -> Clue | None:
    everyone = not absent and len(waiting) == run.world_size
    if first := run.hits("first-collective-timeout"):
        return silent_link(run, "unreached", "The first collective timed out", first[0], everyone)
    if everyone and len(calls) == len(waiting) and all(hit.fields["size"] for hit in calls):
        return Clue(
            "unreached",
            codes.LINK_FAILED,
            f"All {len(calls)} ranks made the same call, number {calls[0].fields['number']}, and "
            "it never finished. Earlier ones did, so a link or a GPU stopped working.",
            "Look for link and Xid errors in the output of dmesg on each machine. Test the "
            "network with `unhang host` and `unhang join`.",
            tuple(calls),
            kind="same-call",
        )
    stuck = run.hits("watchdog-stuck")
    if stuck and everyone and not calls and not run.shows("worked"):
        what = "Every rank stopped before its first training step"
        return silent_link(run, "unreached", what, stuck[0], everyone)
    return None


def _never_called(calls: Sequence[Hit], absent: Sequence[int]) -> Clue | None:
    if not (calls and absent and calls[0].fields["number"]):
        return None
    call = calls[0].fields
    return Clue(
        "waiting",
        codes.COLLECTIVE_MISMATCH,
        f"{ranks(hit.rank for hit in calls).capitalize()} waited in collective number "
        f"{call['number']} ({call['call']}). These logs have no timeout from {ranks(absent)}.",
        "",
        tuple(calls),
        kind="rank-absent",
    )
