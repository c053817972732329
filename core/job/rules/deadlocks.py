"""Ranks that wait for each other, in different calls or in different groups."""

import itertools
from collections.abc import Iterator, Sequence

from ...base.grouping import grouped
from ...model import codes
from ...model.findings import Finding
from ...recorder.call_names import BARRIERS, NEW_GROUP
from .calls import SAME_ORDER
from .culprits import out_of_step, skipped_group, was_passed_over
from .waits import Wait, deadlocked, describe, places, waits, who_waits
from .worlds import World, named


def different_groups(world: World) -> Iterator[Finding]:
    """Torch names groups by their number, so ranks that count differently never meet."""
    found = waits(world)
    in_groups = [w for w in found if w.call.ranks and not w.call.is_point_to_point]
    if not any(wait.overdue or wait.call.failed for wait in in_groups):
        return
    made = [(m, c) for m in world.members for c in m.calls if c.name == NEW_GROUP and c.tag]
    for number, calls in sorted(grouped(made, lambda pair: pair[1].tag).items()):
        if len({call.stream for _, call in calls}) == 1:
            continue
        member, call = skipped_group(calls)
        others = [m for m, c in calls if c.stream != call.stream]
        yield world.finding(
            codes.COLLECTIVE_MISMATCH,
            others[0],
            f"{named(m.rank for m in others)} skipped the {describe(call)}, "
            f"which {world.who(member)} called for {named(call.ranks)}.",
            [
                *(
                    f"Group {number} of {world.who(m)} is for {named(c.ranks)}: {describe(c)}."
                    for m, c in calls
                ),
                *places(world),
            ],
            "Call new_group on every rank, in the same order and with the same ranks, also on "
            "those that are not in the group.",
            location=call.location,
        )
        return


def _vagueness(wait: Wait, stuck: Sequence[Wait]) -> tuple[bool, ...]:
    """A barrier and DDP's passes are where ranks end up after a mistake elsewhere."""
    call, others = wait.call, (other for other in stuck if other.member in wait.awaited)
    skipped = any(was_passed_over(call, other.member, other.call) for other in others)
    return not call.is_point_to_point, not skipped, call.kind == "span" or call.name in BARRIERS


def _tag_has_worked(wait: Wait) -> bool:
    """Each tag between two ranks counts its own turns."""
    return wait.call.turn > 1


def deadlock(world: World) -> Iterator[Finding]:
    if not (stuck := deadlocked(waits(world))):
        return
    first, fix = min(stuck, key=lambda wait: _vagueness(wait, stuck)), SAME_ORDER
    location = first.call.location
    calls = "; ".join(f"{world.who(w.member)} is in {describe(w.call)}" for w in stuck)
    summary = f"The ranks wait for each other in calls that do not match: {calls}."
    for send, receive in itertools.permutations(stuck, 2):
        same_pair = send.call.stream == receive.call.stream and send.call.tag != receive.call.tag
        if same_pair and send.call.ranks[:1] == (send.member.rank,):
            odd = send if _tag_has_worked(receive) and not _tag_has_worked(send) else receive
            location, fix = odd.call.location, "Give the send and the receive the same tag."
            summary = (
                f"The send has tag {send.call.tag}, and the receive has tag {receive.call.tag}: "
                f"{calls}."
            )
            break
    else:
        pairs = itertools.combinations((wait.member for wait in stuck), 2)
        if crossed := next(filter(None, itertools.starmap(out_of_step, pairs)), None):
            summary += f" Before that, the {describe(crossed)} was answered from another line."
            location = crossed.location
        elif all(wait.call.is_point_to_point for wait in stuck):
            fix = "Let one rank receive while the other sends, or use isend and irecv."
    evidence = [who_waits(world, wait) for wait in waits(world)]
    yield world.finding(
        codes.COLLECTIVE_MISMATCH,
        first.member,
        summary,
        evidence,
        fix,
        location=location,
    )
