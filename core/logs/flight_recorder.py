"""Compares the ranks' records of their collectives, from torch's flight recorder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec

from ..base.grouping import grouped
from ..model import codes
from ..model.collectives import reported, turns
from ..model.job import Entry
from ..recorder.call_names import size_and_type
from .clues import Clue
from .records import Line
from .timeouts import Caller, different_calls, ranks

Shape = Annotated[list[Annotated[int, msgspec.Meta(ge=0, le=2**62)]], msgspec.Meta(max_length=64)]


class DumpEntry(msgspec.Struct):
    profiling_name: str
    process_group: tuple[str, str] = ("", "")
    collective_seq_id: int = 0
    seq_id: int = 0
    """The name of `collective_seq_id` before torch 2.4."""
    is_p2p: bool = False
    input_sizes: list[Shape] = []
    input_dtypes: list[str] = []
    output_sizes: list[Shape] = []
    output_dtypes: list[str] = []
    state: str = ""
    retired: bool = False

    @property
    def call(self) -> Entry:
        """Each backend of a group counts for itself."""
        backend, _, name = self.profiling_name.rpartition(":")
        stream, turn = f"{backend} {self.process_group[0]}", self.collective_seq_id or self.seq_id
        return reported(name, stream, turn, *size_and_type(name, msgspec.structs.asdict(self)))

    @property
    def finished(self) -> bool:
        """NCCL retires a call that has timed out too, and gloo never sets the state."""
        return self.state == "completed" or (self.retired and self.profiling_name[:5] != "nccl:")


@dataclass(frozen=True)
class Dump:
    name: str
    rank: int
    entries: Sequence[DumpEntry]


def from_dumps(dumps: Sequence[Dump]) -> Iterator[Clue]:
    made, finished = {}, set()
    for dump in dumps:
        for place, entry in enumerate(dump.entries, 1):
            if not entry.is_p2p:
                call = entry.call
                words = call.name + f" on sizes {entry.input_sizes}" * bool(call.detail)
                line = Line(dump.name, place, f"number {call.turn}, {words}")
                # Calls that were coalesced share one number, and the last stands for them.
                made[dump.rank, call.stream, call.turn] = Caller(dump.rank, words, line), call
                if entry.finished:
                    finished.add((call.stream, call.turn))
    for group in grouped(made.values(), lambda pair: pair[1].stream).values():
        if clue := _first_fault(group, finished):
            yield clue


def _first_fault(
    made: Sequence[tuple[Caller, Entry]], finished: set[tuple[str, int]]
) -> Clue | None:
    reached = {caller.rank: call.turn for caller, call in made}
    for same in turns(sorted(made, key=lambda pair: pair[1].turn)):
        if clue := different_calls(same):
            return clue
        first, call = same[0]
        if (call.stream, call.turn) in finished:
            continue
        who = ranks(caller.rank for caller, _ in same).capitalize()
        waited, lines = f"{who} waited in collective number {call.turn}", (first.line,)
        if behind := [rank for rank, last in reached.items() if last < call.turn]:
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
        return Clue("suspect", codes.LINK_FAILED, summary, fix, lines, last_resort=True)
    return None
