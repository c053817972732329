"""Who waits for whom, over all groups, point-to-point calls and `new_group`."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...backends.in_a_job import requires_gpu
from ...model.job import Entry, Member
from ...recorder.call_names import MONITORED_BARRIER, NEW_GROUP
from ...signatures import blames_peer
from .worlds import SETTLE_SECONDS, World, named

WARNING_SHARE = 0.5
"""Of the job's own timeout. A wait this long is explained, so that the timeout comes later."""


@dataclass(frozen=True, eq=False)
class Wait:
    member: Member
    call: Entry
    awaited: tuple[Member, ...]
    """The watched ranks that have not made the matching call."""
    unwatched: tuple[int | None, ...]
    """None stands for ranks whose numbers are not known."""
    overdue: bool
    blocks: bool = True
    """The rank does nothing else meanwhile."""

    @property
    def timeout(self) -> float:
        return self.call.timeout or self.member.timeout


@functools.lru_cache(8)  # most rules ask for them
def waits(world: World) -> list[Wait]:
    ready = [member for member in world.members if member.stage == "ready"]
    seen = {member.rank for member in ready}
    turns = {id(member): _latest_turns(member) for member in ready}

    def behind(call: Entry) -> tuple[Member, ...]:
        group = (other for other in ready if not call.ranks or other.rank in call.ranks)
        return tuple(m for m in group if turns[id(m)].get(_stream(call), 0) < call.turn)

    found = []
    for member in ready:
        call, blocks = _unfinished(member), True
        if world.has_recorder and (call is None or _is_in_recorder(call)):
            inside, call = call, _unfinished_collective(world, member, call)
            if call is None and blames_peer(member.error):  # torch retires what has failed
                failed = (
                    c for c in member.collectives if any(m.collectives_current for m in behind(c))
                )
                call = next(failed, member.collectives[-1] if member.collectives else None)
            if call and (inside is None or inside.kind == "span") and not member.ending:
                blocks = _is_held_by(world, member, call)
        elif call and call.kind == "span":
            blocks = not member.busy or bool(member.ending)
        if call is None:
            continue
        awaited = _peers(member, call, behind(call)) if call.is_point_to_point else behind(call)
        unwatched = tuple(rank for rank in call.ranks or range(world.size) if rank not in seen)
        unknown = (None,) if member.has_remote_peers and not world.size else ()
        overdue = blocks and _is_overdue(world, member, call)
        found.append(Wait(member, call, awaited, unwatched or unknown, overdue, blocks))
    return found


def _stream(call: Entry) -> tuple[str, int]:
    return call.stream, call.tag if call.is_point_to_point else 0


def _latest_turns(member: Member) -> dict[tuple[str, int], int]:
    calls = sorted(member.history, key=lambda call: call.turn)
    return {_stream(call): call.turn for call in calls}


def _unfinished(member: Member) -> Entry | None:
    if member.calls and member.calls[-1].failed:
        return member.calls[-1]
    # The calls in the middle are not kept up to date, so only the latest can be open.
    for back, call in enumerate(reversed(member.calls)):
        if call.number != member.calls[-1].number - back:
            break
        if call.left is None:
            return call
    return None


def _is_in_recorder(call: Entry) -> bool:
    return not call.is_point_to_point and call.name not in (NEW_GROUP, MONITORED_BARRIER)


def _unfinished_collective(world: World, member: Member, inside: Entry | None) -> Entry | None:
    # One that has vanished may have gone on after the last sample, and called os._exit.
    if member.ending == "vanished" and not world.snapshot(member).status:
        return None
    still_open = [c for c in member.collectives if c.left is None and member.collectives_current]
    if inside and inside.kind != "span" and not is_on_gpu(member, still_open):
        still_open = [call for call in still_open if call.stream.endswith(inside.stream)]
    return next(iter(still_open), None)


def is_on_gpu(member: Member, calls: Iterable[Entry]) -> bool:
    """There a collective returns at once, and the rank spins later, wherever it needs a result."""
    return requires_gpu(member.backend) or any(requires_gpu(call.stream) for call in calls)


def _is_held_by(world: World, member: Member, call: Entry) -> bool:
    if is_on_gpu(member, [call]):
        return member.still_seconds >= min(SETTLE_SECONDS, world.job.stall)
    return not member.busy


def _is_overdue(world: World, member: Member, call: Entry) -> bool:
    if member.ending:
        return member.ending == "vanished" or blames_peer(member.error)
    patience = WARNING_SHARE * (call.timeout or member.timeout) or None
    return world.has_waited(member, call.entered, patience)


def _peers(member: Member, call: Entry, behind: tuple[Member, ...]) -> tuple[Member, ...]:
    """A receive from any rank and a send match, although their streams differ."""

    def matches(other: Member) -> bool:
        offers = [c for c in other.calls if c.left is None or c.kind == "async"]
        offers = [c for c in offers if c.is_point_to_point and c.tag == call.tag]
        if call.takes_any_sender:
            return any(c.left is None and c.stream.endswith(f">{member.rank}") for c in offers)
        return call.stream.endswith(f">{other.rank}") and any(c.takes_any_sender for c in offers)

    return () if any(map(matches, behind)) else behind


def deadlocked(found: Sequence[Wait]) -> list[Wait]:
    """The waits that only each other could end, without those that merely wait for them."""
    stuck = [w for w in found if w.overdue and w.awaited and _is_up_to_date(w.member)]
    while True:
        ranks = {id(wait.member) for wait in stuck}
        needed = {id(other) for wait in stuck for other in wait.awaited}
        still = [w for w in stuck if id(w.member) in needed and _depends_on(w, ranks)]
        if len(still) == len(stuck):
            return stuck
        stuck = still


def _is_up_to_date(member: Member) -> bool:
    """Otherwise it may have made the call that another rank seems to wait for."""
    is_read = member.collectives_current or not member.collectives or bool(member.ending)
    return is_read and not member.suspended


def _depends_on(wait: Wait, ranks: set[int]) -> bool:
    among = [id(other) in ranks for other in wait.awaited if other.ending != "left"]
    # inspect sees no groups, so a call may need fewer ranks than it seems to.
    if wait.call.takes_any_sender or wait.call.stream in (wait.call.name, "point>point"):
        return bool(among) and all(among) and not wait.unwatched
    return any(among)


def holding_up(found: Sequence[Wait], starts: Iterable[Wait]) -> list[Member]:
    """The ranks at the ends of the chains that start at these waits. They wait for nobody."""
    blocked = {id(wait.member): wait for wait in found if wait.blocks}
    reached: dict[int, Member] = {}
    queue = [other for wait in starts for other in wait.awaited]
    for member in queue:
        if id(member) not in reached:
            reached[id(member)] = member
            queue += blocked[id(member)].awaited if id(member) in blocked else ()
    return [member for key, member in reached.items() if key not in blocked]


def describe(call: Entry) -> str:
    via = call.via and call.via.rpartition(" ")[2] not in call.name
    return (
        call.name
        + (f" ({call.detail})" if call.detail else "")
        + (f" at {call.location}" if call.location else "")
        + (f" (in {call.via})" if via else "")
        + led_there(call)
    )


def led_there(call: Entry | None) -> str:
    return f" (from {', '.join(call.callers)})" if call and call.callers else ""


def who_waits(world: World, wait: Wait) -> str:
    others = [*(member.rank for member in wait.awaited), *wait.unwatched]
    time = world.for_how_long(wait.member, wait.call.entered)
    whom = f" for {named(others)}" if others else ""
    return f"{world.who(wait.member)} has waited{time}{whom} in {describe(wait.call)}."


def places(world: World) -> list[str]:
    """Where each rank is."""
    lines = {id(wait.member): [who_waits(world, wait)] for wait in waits(world)}
    for member in world.members:
        if member.place:
            lines.setdefault(id(member), []).append(f"{world.who(member)} is at {member.place}.")
        elif member.ending and id(member) not in lines:
            lines[id(member)] = [f"{world.who(member)} has ended."]
    return [line for member in world.members for line in lines.get(id(member), ())]
