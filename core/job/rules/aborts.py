"""gloo aborts a rank when data of another collective reaches it, and its recorder is lost."""

from collections.abc import Iterator

from ...base.grouping import grouped
from ...model import codes
from ...model.findings import Finding
from ...model.job import Member
from ...signatures import blames_peer
from .calls import SAME_ORDER
from .culprits import next_in_program, out_of_step
from .waits import describe, is_on_gpu, led_there, waits
from .worlds import World, named, stack_lines

_COLLECTIVES = ("distributed_c10d.py:", "_functional_collectives.py:")


def aborted_in_another_call(world: World) -> Iterator[Finding]:
    for member in filter(_was_aborted_in_a_collective, world.members):
        if found := _different_lines(world, member):
            summary, location = found
            cause = (
                f"A background thread aborted {world.who(member)}, as gloo's does when data of "
                "another size arrives. Its output then has `op.preamble.length`."
            )
            evidence = [cause, *stack_lines(world.who(member), member)]
            yield world.finding(
                codes.COLLECTIVE_MISMATCH, member, summary, evidence, SAME_ORDER, location=location
            )
            return


def _different_lines(world: World, member: Member) -> tuple[str, str] | None:
    """A sentence, and the line to blame."""
    inside = next((call for call in member.calls[-1:] if call.left is None), None)
    line, who = _last_wait(member), f"{world.who(member)} at {member.place}{led_there(inside)}"
    others = [other for other in world.members if other is not member]
    by_line = grouped([m for m in others if _last_wait(m) not in ("", line)], _last_wait)
    sentence = f"A collective aborted {who}."
    if by_line:
        rest = "; ".join(f"{named(m.rank for m in same)} at {at}" for at, same in by_line.items())
        sentence = f"The ranks were in different collectives: {who}; {rest}."
    if crossed := next(filter(None, (out_of_step(member, other) for other in others)), None):
        since = f"The ranks are out of step since the {describe(crossed)}, which not all called."
        return f"{sentence} {since}", crossed.location
    if by_line:
        return sentence, next_in_program(member, [line, *by_line])
    if absent := [m.rank for wait in waits(world) if wait.member is member for m in wait.awaited]:
        return f"{sentence} That call was not made by {named(absent)}.", line
    return None


def _was_aborted_in_a_collective(member: Member) -> bool:
    """NCCL's watchdog aborts too, for other reasons."""
    crash = member.crash
    if not crash or crash.cause != "Aborted" or not crash.in_background:
        return False
    inside = any(name in line for line in member.stack for name in _COLLECTIVES)
    inside = inside or any(call.left is None for call in member.calls[-1:])
    return inside and not is_on_gpu(member, member.collectives) and not member.gpu


def _last_wait(member: Member) -> str:
    """The line of the call that it never got out of, if that is known."""
    if member.crash:
        return member.crash.location if _was_aborted_in_a_collective(member) else ""
    if blames_peer(member.error):
        return member.error_location
    return next((c.location for c in member.calls[-1:] if c.failed or c.left is None), "")
