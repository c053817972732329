"""Long waits in which the calls do match: a rank is slow or stopped, or no cause is known."""

from collections.abc import Iterator

from msgspec.structs import replace

from ...base.text import listed
from ...model import codes
from ...model.findings import Finding, Severity
from ...model.job import Entry, Member
from ...recorder.call_names import BARRIERS
from .waits import Wait, describe, holding_up, is_on_gpu, places, waits, who_waits
from .worlds import SETTLE_SECONDS, World, named, stack_lines

NOTICEABLE_SECONDS = 0.2
"""A barrier that held a rank for this long has visibly done its work."""
TIMED_OUT_SHARE = 0.9
"""A wait that failed after this much of its timeout has failed for that reason."""

_WATCH_ALL = (
    "Run `unhang inspect` on the other machines, or watch them all with "
    "`unhang host -- COMMAND` and `unhang join CODE -- COMMAND`."
)
_TEST_LINK = (
    "Test the link with `unhang host` and `unhang join`. With DDP, check that every rank "
    "uses the same parameters in each step."
)
_END_IN_ORDER = (
    "Wait for every asynchronous call. Then let every rank delete its DDP model, call barrier, "
    "and call destroy_process_group, in that order."
)
_END_HELPERS = (
    "Python waits for a thread, a process or a queue of this rank. End those first, and read a "
    "queue before you join the process that has filled it."
)
_LONGER = "give init_process_group a longer `timeout=`"


def _stacks(world: World, members: list[Member]) -> list[str]:
    return [line for member in members for line in stack_lines(world.who(member), member)]


def rank_suspended(world: World) -> Iterator[Finding]:
    stopped = [member for member in world.members if member.suspended]
    waiting = [wait for wait in waits(world) if wait.overdue and not wait.member.suspended]
    if stopped and waiting:
        yield world.finding(
            codes.RANK_SUSPENDED,
            stopped[0],
            f"A signal such as SIGSTOP has stopped {listed(map(world.who, stopped))}, "
            f"and {world.who(waiting[0].member)} waits in {describe(waiting[0].call)}.",
            places(world),
            f"Let it continue: kill -CONT {stopped[0].pid}",
            location=waiting[0].call.location,
        )


def timeout_too_short(world: World) -> Iterator[Finding]:
    found = waits(world)
    for wait in found:
        deadline = wait.call.entered + TIMED_OUT_SHARE * wait.timeout
        if not (wait.timeout and wait.overdue and (wait.member.ended or 0) >= deadline):
            continue
        still_working = [
            member
            for member in holding_up(found, [wait])
            if member.ended is None or member.ended >= deadline - SETTLE_SECONDS
        ]
        if working := still_working or _came_after(world, wait, deadline):
            slow = working[0]
            place = (slow.place if still_working else "") or slow.worked_at
            before = [c.entered for c in slow.history if c.entered < deadline]
            seconds = wait.call.entered + wait.timeout - max([slow.ready or 0, *before])
            yield world.finding(
                codes.TIMEOUT_TOO_SHORT,
                slow,
                f"{world.who(slow)} was still working{f' at {place}' if place else ''}, "
                f"{seconds:.0f} s after its last call, when the timeout of {wait.timeout:g} s ran "
                f"out for {world.who(wait.member)} in {describe(wait.call)}.",
                [who_waits(world, wait), *_stacks(world, still_working)],
                f"Do that work before the job starts, or {_LONGER}.",
                location=_location(place) or wait.call.location,
            )
            return


def _came_after(world: World, wait: Wait, deadline: float) -> list[Member]:
    turn = (wait.call.stream, wait.call.turn)
    return [
        member
        for member in world.members
        for call in member.history
        if (call.stream, call.turn) == turn and call.entered > deadline and call.kind != "wait"
    ]


def _location(place: str) -> str:
    return place.partition(" (in ")[0]


def stall(world: World) -> Iterator[Finding]:
    """A long wait with no known fault behind it. It is always reported."""
    found = [wait for wait in waits(world) if not wait.member.ending]
    if not (late := [wait for wait in found if wait.overdue]):
        return
    member, call = late[0].member, late[0].call
    code = codes.RANK_SLOW
    severity: Severity = "warning"
    shown = [wait.member for wait in late]
    if slow := [other for other in holding_up(found, late) if not other.ending]:
        whom, place = listed(map(world.who, slow)), _working_place(slow[0], call)
        summary = f"{world.who(member)} waits for {whom}, still working {place}."
        fix = "If that work should take this long, do nothing. If not, read its stack."
        if timeout := late[0].timeout:
            summary += f" The wait fails when it reaches the timeout of {timeout:g} s."
            fix = f"If that work can take longer, {_LONGER}. If it should not, read its stack."
        member, shown = slow[0], slow
    elif unwatched := [rank for wait in late for rank in wait.unwatched]:
        code, fix, shown = codes.RANK_UNWATCHED, _WATCH_ALL, []
        unseen = f"{named(unwatched)} cannot be seen from here"
        summary = f"{world.who(member)} waits in {describe(call)}, and {unseen}."
    else:
        fix, time = _TEST_LINK, world.for_how_long(member, call.entered)
        if any(wait.awaited for wait in late):
            summary = f"{world.who(member)} has waited{time} in {describe(call)}."
        else:
            summary = f"Every rank has reached {describe(call)}, but it has not finished{time}."
        if len(late) < len(found) or any(_moves_data(world, wait) for wait in late):
            summary += " It may be a large transfer."
        else:
            code, summary = codes.UNEXPLAINED_FAILURE, f"{summary} No data moves."
            severity = "error" if world.job.stall else "warning"
    evidence = [*places(world), *_stacks(world, shown)]
    yield world.finding(
        code, member, summary, evidence, fix, severity=severity, location=call.location
    )


def _working_place(member: Member, awaited: Entry) -> str:
    if member.place:
        return f"at {member.place}"
    if since := [call for call in member.calls if call.entered > awaited.entered]:
        return f"on other calls, such as {describe(since[-1])}"
    return "outside torch.distributed" if not member.collectives else "between its calls"


def _moves_data(world: World, wait: Wait) -> bool:
    spins = is_on_gpu(wait.member, [wait.call])
    return world.snapshot(wait.member).traffic or (wait.member.busy and not spins)


def standstill(world: World) -> Iterator[Finding]:
    """No rank does anything, although none is known to wait for another."""
    live = [member for member in world.members if not member.ending]
    if not live or world.size < 2 or world.joining or any(w.blocks for w in waits(world)):
        return
    seconds = min(member.still_seconds for member in live)
    works = any(m.computes and not is_on_gpu(m, m.collectives) for m in live)
    others_are_done = any(member.ending == "left" for member in world.members)
    works = works or (others_are_done and all(m.busy and not m.gpu for m in live))
    if seconds >= world.job.stall > 0 and not works:
        yield world.finding(
            codes.UNEXPLAINED_FAILURE,
            live[0],
            f"No rank has moved to another line for {seconds:.0f} s.",
            [*places(world), *_stacks(world, live)],
            "If the ranks should not wait this long, read their stacks.",
            severity="warning",
            location=_location(live[0].place),
        )


def stuck_in_teardown(world: World) -> Iterator[Finding]:
    """On a GPU a rank may wait there for one that still works."""
    if any(member.computes or not member.ending for member in world.members):
        return
    for member in world.members:
        if (seen := member.teardown) and seen.seconds >= world.job.stall:
            who, place = world.who(member), f" at {seen.place}" if seen.place else ""
            lock = "It waits in compiled code, and holds the lock that its other threads need."
            yield world.finding(
                codes.UNEXPLAINED_FAILURE,
                member,
                f"{who} has finished with torch.distributed, but its process does not end: "
                f"it has done nothing for {seen.seconds:.0f} s{place}.",
                [*[lock] * seen.holds_python, *stack_lines(who, replace(member, stack=seen.stack))],
                _END_HELPERS if seen.joins else _END_IN_ORDER,
                severity="warning",
                location=_location(seen.place),
            )
            return


def barrier_held(world: World) -> Iterator[Finding]:
    held = [
        (call.left - call.entered, member, call)
        for member in world.members
        for call in member.calls
        if call.name in BARRIERS and call.kind != "async"
        if call.left is not None and not call.failed
    ]
    if not held or len(world.members) < 2 or not any(m.buffered for m in world.members):
        return
    seconds, member, call = max(held, key=lambda item: item[0])
    if seconds >= NOTICEABLE_SECONDS:
        yield world.finding(
            codes.OUTPUT_BUFFERED,
            member,
            f"The barrier did block: it held {world.who(member)} for {seconds:.2f} s. But the "
            "ranks' output is buffered, so its order does not show when each line was printed.",
            [
                f"{world.who(m)} entered it {c.entered - call.entered:.2f} s later."
                for _, m, c in held
                if (c.stream, c.turn) == (call.stream, call.turn) and m is not member
            ],
            "If the order of the output matters, print with flush=True or set PYTHONUNBUFFERED=1.",
            severity="info",
            location=call.location,
        )
