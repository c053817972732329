"""Ranks that raised or died, and stalls in init that no other rule explains."""

import functools
from collections.abc import Iterator

from ...logs.causes import findings_from
from ...logs.clues import from_lines
from ...logs.reader import read_log
from ...model import codes
from ...model.codes import FindingCode
from ...model.findings import Finding
from ...model.job import MAX_MEMBERS, Member
from ...signatures import blames_peer, signatures
from .waits import describe, waits
from .worlds import SURE_SECONDS, World, stack_lines

_STAGES = {
    "before": "before init_process_group",
    "unknown": "in init_process_group",
    "store": "in init_process_group, while waiting for the others at the store",
    "backend": "in init_process_group, while the backend connects the ranks",
}
_SEEN_DIRECTLY = (codes.HOSTNAME_LOOPBACK, codes.RANK_MISSING)
"""A log can only suggest these. Their own rules have better evidence."""

_CRASH_FIXES = {
    "Aborted": "Read the end of its output. If that has `op.preamble.length`, the ranks passed "
    "tensors of different sizes to a collective.",
    "Bus error": "It used mapped memory that was not there. Either /dev/shm is full, or a file was "
    "overwritten while it was mapped, such as a checkpoint that was loaded with mmap=True.",
}


def known_error(world: World) -> Iterator[Finding]:
    """An exception that names its cause, by the signatures of `unhang explain`."""
    reported = set()
    for member in world.members:
        if not member.error or (member.stage == "ready" and blames_peer(member.error)):
            continue
        evidence = [world.describe_init(member), _raised(world, member)]
        if (store := world.store(member)) and store.holder:
            evidence.append(f"Port {store.port} is held by {store.holder}.")
        for known in _causes_in(member.error):
            if (known.code, member.machine) not in reported:
                reported.add((known.code, member.machine))
                code, fix, line = FindingCode(known.code), known.fix.summary, member.error_location
                yield world.finding(code, member, known.summary, evidence, fix, location=line)


@functools.lru_cache(MAX_MEMBERS)  # a watched job is judged again at every poll
def _causes_in(error: str) -> tuple[Finding, ...]:
    causes = {s.code for s in signatures() if s.role == "cause"}.difference(_SEEN_DIRECTLY)
    found = findings_from(from_lines([read_log("", [error])]))
    return tuple(f for f in found if f.severity == "error" and f.code in causes)


def _raised(world: World, member: Member) -> str:
    return f"{world.who(member)} raised {''.join(member.error.strip().splitlines()[:1])}"


def _stage(member: Member) -> str:
    if member.stage != "ready":
        return "in its rendezvous" if member.launcher else _STAGES[member.stage]
    if not member.calls:
        return "after init_process_group"
    last = member.calls[-1]
    return f"{'in' if last.failed or last.left is None else 'after'} {describe(last)}"


def _is_outside_torch_distributed(member: Member) -> bool:
    """An error that comes out of a compiled call may be the network's, in words not yet known."""
    is_native = member.error.startswith(("RuntimeError", "Dist"))
    in_call = any(call.failed for call in member.calls[-1:])
    in_call = in_call or any("distributed" in line for line in member.stack)
    return member.stage in ("before", "ready") and not (is_native and (in_call or member.gpu))


def rank_failed(world: World) -> Iterator[Finding]:
    if any(snapshot.interrupted for snapshot in world.job.snapshots):
        return
    found = waits(world)
    others_wait = any(wait.overdue for wait in found) or any(not m.ending for m in world.overdue)
    # A launcher kills the rest when one process raises, whichever group that one was in.
    raised = any(m.error for snapshot in world.job.snapshots for m in snapshot.members)
    # os._exit and a caught exception may be meant, so they count only if they had consequences.
    failed = [
        m
        for m in world.members
        if (m.error and (not m.handled or others_wait or world.snapshot(m).status))
        or (m.ending == "vanished" and (others_wait or (world.snapshot(m).status and not raised)))
    ]
    if not failed:
        return
    first = min(
        failed, key=lambda m: (blames_peer(m.error), not (m.error or m.crash), m.ended or 0)
    )
    who = world.who(first)
    evidence = [_raised(world, m) for m in [first, *failed] if m.error]
    for wait in found:
        evidence += [f"{world.who(m)} had not reached {describe(wait.call)}." for m in wait.awaited]
    code = codes.UNEXPLAINED_FAILURE
    if first.error:
        summary = f"{who} failed {_stage(first)}."
        fix = "Fix this error first. The other ranks' errors and waits follow from it."
        if blames_peer(first.error):
            fix = "Another rank caused this error. Read that rank's output, or watch it too."
        elif _is_outside_torch_distributed(first):
            code = codes.SCRIPT_ERROR
    elif first.crash:
        code = codes.RANK_CRASHED
        summary = (
            f"{who} crashed{f' at {first.place}' if first.place else ''}: {first.crash.cause}."
        )
        fix = _CRASH_FIXES.get(
            first.crash.cause, "A compiled library has failed. Look for the last one in its stack."
        )
    else:
        summary = f"{who} ended {_stage(first)}, without an exception."
        fix = (
            "It was killed, crashed or called os._exit. Check whether memory ran out. If its "
            "output has `op.preamble.length`, the ranks made collectives of different sizes."
        )
    line = first.crash.location if first.crash else first.error_location
    yield world.finding(
        code,
        first,
        summary,
        [*evidence, *stack_lines(who, first)],
        fix,
        location=line or (first.calls[-1].location if first.calls else ""),
    )


def init_stalled(world: World) -> Iterator[Finding]:
    waiting = [m for m in world.overdue if not m.ending and m.stage != "unknown"]
    if waiting and world.unchanged_for(world.job.stall + SURE_SECONDS):
        first = waiting[0]
        stores = filter(None, map(world.store, waiting))
        yield world.finding(
            codes.UNEXPLAINED_FAILURE,
            first,
            f"{world.who(first)} has waited{world.for_how_long(first, first.entered)} "
            f"{_stage(first)}, although enough processes have joined.",
            [
                *world.inits,
                *world.unannounced(first),
                *(f"rank {a.rank} advertises {a.address}." for s in stores for a in s.arrivals),
                *stack_lines(world.who(first), first),
            ],
            "Test the network between the machines with `unhang host` and `unhang join`.",
            severity="error" if world.job.stall else "warning",
        )
