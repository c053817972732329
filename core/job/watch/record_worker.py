"""A rank's record: a file of fixed size, mapped into memory, which the watcher reads.

What is written survives a kill, needs no system call, and never waits for the reader. Each
cell holds JSON behind its length and checksum, so a half-written one is recognised.
"""

from __future__ import annotations

import json
import mmap
import struct
import zlib
from typing import Any

STATE_BYTES = 2**16
STACK_BYTES = 2**14
CALL_BYTES = 1024
FIRST_CALLS = 64
LATEST_CALLS = 448

STATE_AT = 0
STACK_AT = STATE_AT + STATE_BYTES
CALLS_AT = STACK_AT + STACK_BYTES
SIZE = CALLS_AT + CALL_BYTES * (FIRST_CALLS + LATEST_CALLS)

HEADER = struct.Struct("<II")

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class Record:
    def __init__(self, path: str) -> None:
        with open(path, "x+b") as file:
            # Real zeros: a full disk must fail here, and not later as a bus error.
            file.write(bytes(SIZE))
            file.flush()
            self._map = mmap.mmap(file.fileno(), SIZE)

    def write_state(self, state: dict[str, Any]) -> None:
        self._write(STATE_AT, STATE_BYTES, state)

    def write_stack(self, in_torch: bool, stack: list[str]) -> None:
        self._write(STACK_AT, STACK_BYTES, [in_torch, stack])

    def write_call(self, call: list[Any]) -> None:
        number = call[0]
        slot = number if number < FIRST_CALLS else FIRST_CALLS + number % LATEST_CALLS
        self._write(CALLS_AT + slot * CALL_BYTES, CALL_BYTES, call)

    def _write(self, at: int, room: int, value: object) -> None:
        data = _encode(value).encode("utf-8", "replace")
        cell = HEADER.pack(len(data), zlib.crc32(data)) + data
        if len(cell) <= room:
            self._map[at : at + len(cell)] = cell
