"""Rules: each send needs its receive."""

from collections.abc import Iterator

from ...model import codes
from ..simulation.trace import Run, Transfer
from ..source.script import Script
from .mistake import Mistake

_FIX = "Pair each send with a recv that has the same tag. Let one rank send first, or use isend."


def check_transfers(script: Script, run: Run) -> Iterator[Mistake]:
    """Compares the first transfer between ranks 0 and 1, if nothing about it is in doubt."""
    if not run.whole or any(script.uses(name) for name in ("isend", "irecv", "Thread")):
        return
    sides = [trace.transfers for trace in run.traces[:2]]
    if not all(
        t.plain and t.peer.number == 1 - n for n, side in enumerate(sides) for t in side[:1]
    ):
        return
    if all(sides) and (summary := _difference(sides[0][0], sides[1][0])):
        lines = [side[0].line for side in sides]
        yield Mistake(codes.COLLECTIVE_MISMATCH, lines[0], summary, _FIX, also=lines)


def _difference(first: Transfer, second: Transfer) -> str:
    if first.sends == second.sends:
        call = "send" if first.sends else "recv"
        return f"Ranks 0 and 1 both call {call} first, so each waits for the other."
    tags = first.tag.number, second.tag.number
    if None not in tags and tags[0] != tags[1]:
        return f"Rank 0 uses tag {tags[0]} and rank 1 uses tag {tags[1]}, so the calls never match."
    return ""
