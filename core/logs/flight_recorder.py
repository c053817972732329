"""Compares the ranks' records of their collectives, from torch's flight recorder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from ..base.grouping import grouped
from ..base.text import listed
from ..model import codes
from .clues import Clue
from .records import Line
from .timeouts import SAME_CALLS, ranks

_EQUAL_SIZES = ("all_reduce", "broadcast", "_all_gather_base", "_reduce_scatter_base")


class Entry(msgspec.Struct):
    profiling_name: str
    process_group: tuple[str, str] = ("", "")
    collective_seq_id: int = 0
    seq_id: int = 0
    """The name of `collective_seq_id` before torch 2.4."""
    is_p2p: bool = False
    input_sizes: list[list[int]] = []
    state: str = ""
    retired: bool = False

    @property
    def number(self) -> int:
        return self.collective_seq_id or self.seq_id

    @property
    def call(self) -> str:
        """What must be the same on every rank."""
        name = self.profiling_name.rpartition(":")[2]
        return f"{name} on sizes {self.input_sizes}" if name in _EQUAL_SIZES else name

    @property
    def finished(self) -> bool:
        """NCCL retires a call that has timed out too, and gloo never sets the state."""
        return self.state == "completed" or (self.retired and self.profiling_name[:5] != "nccl:")


@dataclass(frozen=True)
class Dump:
    name: str
    rank: int
    entries: Sequence[Entry]


@dataclass(frozen=True)
class _Call:
    rank: int
    entry: Entry
    line: Line


def from_dumps(dumps: Sequence[Dump]) -> Iterator[Clue]:
    calls = (
        _Call(dump.rank, entry, Line(dump.name, place, f"number {entry.number}, {entry.call}"))
        for dump in dumps
        for place, entry in enumerate(dump.entries, 1)
        if not entry.is_p2p
    )
    for group in grouped(calls, lambda call: call.entry.process_group[0]).values():
        if clue := _first_fault(group):
            yield clue


def _first_fault(calls: Sequence[_Call]) -> Clue | None:
    reached = {call.rank: call.entry.number for call in calls}
    for number, same in sorted(grouped(calls, lambda call: call.entry.number).items()):
        # Calls that were coalesced share one number.
        made = {rank: own[-1] for rank, own in grouped(same, lambda call: call.rank).items()}
        by_call = grouped(made.values(), lambda call: call.entry.call)
        lines = tuple(by[0].line for by in by_call.values())
        if len(by_call) > 1:
            said = listed(f"{ranks(c.rank for c in by)} called {k}" for k, by in by_call.items())
            summary = f"As collective number {number}, {said}."
            return Clue("cause", codes.COLLECTIVE_MISMATCH, summary, SAME_CALLS, lines)
        if any(call.entry.finished for call in same):
            continue
        waited = f"{ranks(made).capitalize()} waited in collective number {number}"
        if behind := [rank for rank, last in reached.items() if last < number]:
            summary = (
                f"{waited}, which {ranks(behind)} never called. A rank that does not make a call "
                "has skipped it, or has failed, or is slower than the timeout."
            )
            fix = "Add the logs, which may show what that rank was doing. Or use `unhang watch`."
            return Clue("waiting", codes.COLLECTIVE_MISMATCH, summary, fix, lines)
        summary = (
            f"{waited}, and it had not finished. If these are all of the group's ranks, a link or "
            "a GPU stopped working. Otherwise, look at the ranks that wrote no dump."
        )
        fix = "Add the other ranks' dumps and logs. `unhang host` and `unhang join` test the link."
        return Clue("suspect", codes.LINK_FAILED, summary, fix, lines, follows=("*",))
    return None
