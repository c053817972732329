"""A rank's record: a file of fixed size, mapped into memory, which the watcher reads.

What is written survives a kill, needs no system call, and never waits for the reader. Each
cell holds JSON behind its length and checksum, so a half-written one is recognised.
"""

from __future__ import annotations

import functools
import json
import mmap
import struct
import zlib
from typing import Any, Tuple

STATE_BYTES = 2**16
SAMPLE_BYTES = 2**14
COLLECTIVES_BYTES = 2**18
CALL_BYTES = 1024
FIRST_CALLS = 64
LATEST_CALLS = 448
KEPT_STEPS = 256

STEP = struct.Struct("<Qfff")
"""A step's number and seconds, and those of them spent waiting and loading. It has no checksum,
since only medians are taken."""
UNTIMED = -1.0

STATE_AT = 0
SAMPLE_AT = STATE_AT + STATE_BYTES
COLLECTIVES_AT = SAMPLE_AT + SAMPLE_BYTES
STEPS_AT = COLLECTIVES_AT + COLLECTIVES_BYTES
CALLS_AT = STEPS_AT + STEP.size * KEPT_STEPS
SIZE = CALLS_AT + CALL_BYTES * (FIRST_CALLS + LATEST_CALLS)

HEADER = struct.Struct("<II")
CALL = struct.Struct("<qqddBq")
"""A call's number, turn, times of entry and exit, and outcome; then its template, as a cell. The
last field is the number plus the template's checksum, which shows that both are of one call."""
OPEN, RETURNED, FAILED = range(3)

Template = Tuple[bytes, int]
"""A cell, and its checksum."""
Call = Tuple[Template, int, int, float, object]
"""Its template, number, turn and time of entry, and its origin unless it is a span."""
Origin = Tuple[str, str, Tuple[str, ...]]
"""A call's location, via and callers."""

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def _json(value: object) -> bytes:
    return _encode(value).encode("utf-8", "replace")


@functools.lru_cache(1024)
def call_template(name: str, described: tuple[Any, ...], origin: Origin) -> Template:
    """An `Entry` that lacks its number, turn and times. A loop uses the same one each time."""
    (kind, stream, ranks, detail, tag), (location, via, callers) = described, origin
    data = _json(
        [0, name, kind, stream, 0, ranks, detail, location, 0, None, False, via, tag, 0, callers]
    )
    cell = HEADER.pack(len(data), checksum := zlib.crc32(data)) + data
    return cell[: CALL_BYTES - CALL.size], checksum


class Record:
    def __init__(self, path: str) -> None:
        with open(path, "x+b") as file:
            # Real zeros: a full disk must fail here, and not later as a bus error.
            file.write(bytes(SIZE))
            file.flush()
            self._map = mmap.mmap(file.fileno(), SIZE)
        self._steps = 0

    def write_state(self, state: dict[str, Any]) -> None:
        self._write(STATE_AT, STATE_BYTES, _json(state))

    def write_sample(self, sample: list[Any]) -> None:
        self._write(SAMPLE_AT, SAMPLE_BYTES, _json(sample))

    def write_collectives(self, entries: list[list[Any]]) -> None:
        self._write(COLLECTIVES_AT, COLLECTIVES_BYTES, _json(entries))

    def write_call(self, call: Call, left: float = 0.0, outcome: int = OPEN) -> None:
        """This runs twice in every call of the job, so it formats nothing."""
        (cell, checksum), number, turn, entered, _ = call
        slot = number if number < FIRST_CALLS else FIRST_CALLS + number % LATEST_CALLS
        data = CALL.pack(number, turn, entered, left, outcome, number + checksum) + cell
        at = CALLS_AT + slot * CALL_BYTES
        self._map[at : at + len(data)] = data

    def write_step(self, *step: float) -> None:
        at, self._steps = STEPS_AT + STEP.size * (self._steps % KEPT_STEPS), self._steps + 1
        self._map[at : at + STEP.size] = STEP.pack(*step)

    def _write(self, at: int, room: int, data: bytes) -> None:
        cell = HEADER.pack(len(data), zlib.crc32(data)) + data
        if len(cell) <= room:
            self._map[at : at + len(cell)] = cell
