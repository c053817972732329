"""Calls that do not match, or that a rank leaves out."""

import itertools
import math
from collections.abc import Iterator, Sequence

from ...base.grouping import grouped
from ...base.text import listed
from ...model import codes
from ...model.collectives import difference, told_apart, turns
from ...model.findings import Finding
from ...model.job import Entry, Member
from ...recorder.call_names import BARRIERS, usual_name
from ...signatures import blames_peer
from .culprits import extra_call
from .waits import Wait, deadlocked, describe, places, waits
from .worlds import World, named

Made = tuple[Member, Entry]

SAME_ORDER = (
    "Make every rank of a group call the same collectives, in the same order and with tensors of "
    "the same size and type. Look for a condition on the rank, an early return, or uneven loops."
)
_SAME_SIZE = (
    "Pad the tensor to one size on all ranks before you gather it, and cut the result afterwards. "
    "For small results, all_gather_object takes any size."
)
_SAME_BATCHES = (
    "Give every rank the same number of batches, as DistributedSampler does. "
    "With DDP you can instead run the loop inside `with model.join():`."
)
_GATHERS = ("gather", "all_gather", "all_gather_into_tensor")


def _disagreement(world: World) -> list[Made]:
    """The earliest calls that have the same turn and differ."""
    # What follows a rank's own error, such as a framework's cleaning up, is a symptom.
    errors = [m.ended for m in world.members if m.ended and m.error and not blames_peer(m.error)]
    until = min(errors, default=math.inf)
    made = [
        (member, call)
        for member in (world.members if world.job.stall else ())
        for call in member.history
        if call.kind in ("call", "async") and not call.is_point_to_point and call.entered <= until
    ]
    # Of two that are the same call, the wrapper's comes first, and it knows the root too.
    return min(
        (calls for calls in turns(made) if _differ(world, calls)),
        key=lambda calls: min(call.entered for _, call in calls),
        default=[],
    )


def _differ(world: World, calls: Sequence[Made]) -> bool:
    if (aspect := difference(calls)) != "name":
        return bool(aspect)
    # The wrappers miss what torch starts itself, so their turns may be out of step.
    from_recorder = calls[0][1] in calls[0][0].collectives
    return from_recorder or not world.has_recorder or any(m.ending == "vanished" for m, _ in calls)


def different_calls(world: World) -> Iterator[Finding]:
    if not (calls := _disagreement(world)):
        return
    by_call = grouped(calls, lambda pair: describe(pair[1]) + told_apart(calls, pair[1]))
    fewest, *rest = sorted(by_call.values(), key=len)
    (member, call), (other, _) = fewest[0], rest[0][0]
    culprit = extra_call(member, other, call)
    made = "; ".join(f"{named(m.rank for m, _ in same)} called {c}" for c, same in by_call.items())
    summary = f"The ranks disagree on collective number {call.turn} of their group: {made}."
    fix, gathers = SAME_ORDER, usual_name(call.name) in _GATHERS
    if culprit.turn < call.turn:
        summary += f" They are out of step since the {describe(culprit)}, which not all called."
    elif gathers and difference(calls) == "size" and len({c.location for _, c in calls}) == 1:
        summary, fix = f"The ranks gather tensors of different sizes: {made}.", _SAME_SIZE
    evidence = [f"{world.who(m)}: {describe(c)}." for m, c in calls]
    yield world.finding(
        codes.COLLECTIVE_MISMATCH, member, summary, evidence, fix, location=culprit.location
    )


def _abandoned(world: World) -> Iterator[tuple[Wait, list[Member]]]:
    """Waits for ranks that have finished."""
    for wait in [*waits(world), *_queued_on_gpu(world), *_failed_for_want_of_a_rank(world)]:
        gone = [other for other in wait.awaited if other.ending == "left" and not other.error]
        certain = wait.call.kind != "span" and not wait.call.is_point_to_point
        others_may_send = wait.call.takes_any_sender and (
            wait.unwatched or wait.awaited != (*gone,)
        )
        if gone and (certain or wait.overdue) and not others_may_send:
            yield wait, gone


def left_early(world: World) -> Iterator[Finding]:
    for wait, gone in itertools.islice(_abandoned(world), 1):
        call = extra_call(wait.member, gone[0], wait.call)
        barrier = call.name in BARRIERS
        lasts = {world.who(m): max(m.history, key=lambda c: c.entered, default=None) for m in gone}
        yield world.finding(
            codes.BARRIER_SKIPPED if barrier else codes.COLLECTIVE_MISMATCH,
            gone[0],
            f"{listed(lasts)} finished without the {describe(call)}, "
            f"which {world.who(wait.member)} entered.",
            [
                f"{world.who(wait.member)} was waiting in {describe(wait.call)}.",
                *(
                    f"The last call of {who} was {describe(last) if last else 'init'}."
                    for who, last in lasts.items()
                ),
            ],
            "Make every rank reach this barrier: look for an early return, or a condition on "
            "the rank, above it."
            if barrier
            else SAME_ORDER,
            location=call.location,
        )


def _queued_on_gpu(world: World) -> Iterator[Wait]:
    """Without the flight recorder, only the turns show that NCCL has not finished a call."""

    def turn(member: Member) -> int:
        return max((call.turn for call in member.calls if call.stream == "world"), default=0)

    for member in () if world.has_recorder else world.members:
        if member.gpu and member.calls and member.calls[-1].stream == "world":
            behind = tuple(other for other in world.members if turn(other) < turn(member))
            yield Wait(member, member.calls[-1], behind, (), overdue=False)


def _failed_for_want_of_a_rank(world: World) -> Iterator[Wait]:
    """Two flight recorders show this, even if the launcher has killed the ranks of the others."""
    for member, other in itertools.permutations(world.members, 2):
        if blames_peer(member.error) and other.ending == "left" and other.collectives_current:
            turns = {call.stream: call.turn for call in other.collectives}
            for call in member.collectives:
                if call.turn - 1 == turns.get(call.stream):
                    yield Wait(member, call, (other,), (), overdue=True)


def uneven_data(world: World) -> Iterator[Finding]:
    """A rank repeats a call of its loop, which a rank with fewer batches has left."""
    calls = _disagreement(world)
    pairs = [(member, call, other) for member, call in calls for other, _ in calls]
    pairs += [(w.member, w.call, other) for w, gone in _abandoned(world) for other in gone]
    pairs += [(w.member, w.call, other) for w in deadlocked(waits(world)) for other in w.awaited]
    for member, call, other in pairs:
        if not member.loaders:
            continue
        ours = member.loaders[-1]
        passes = {
            world.who(m): loader
            for m in world.members
            for loader in m.loaders
            if (loader.location, loader.turn) == (ours.location, ours.turn)
        }
        theirs = passes.get(world.who(other), ours)
        began = other.entered + theirs.after_init
        earlier = (c for c in other.history if c.stream == call.stream and c.turn < call.turn)
        repeated = any(c.location == call.location and c.entered > began for c in earlier)
        is_over = member.entered + (ours.over_after_init or math.inf) < call.entered
        if repeated and theirs.batches < ours.batches and not is_over:
            yield world.finding(
                codes.COLLECTIVE_MISMATCH,
                member,
                f"The ranks have different numbers of batches in the loop at {ours.location}: "
                f"{listed(f'{p.batches} for {who}' for who, p in passes.items())}.",
                [f"{world.who(member)} called {describe(call)} once more.", *places(world)],
                _SAME_BATCHES,
                location=ours.location,
            )
            return
