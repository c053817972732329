"""The folder that makes a job's interpreters record, and the reading of what they wrote."""

import contextlib
import mmap
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from ...agent.masking import masked_text
from ...base.values import Value
from ...model.job import Entry, Member
from ...model.variables import KNOWN
from ...recorder import record as layout
from ...systems.workers import place_all_workers

T = TypeVar("T")

STALE_SECONDS = 1.0
"""A rank that runs writes two samples in this time."""

clock = time.perf_counter
"""The clock of all evidence from this machine."""


class _Sample(Value, frozen=True, array_like=True):
    moved: float
    outside_torch: bool
    stack: tuple[str, ...]
    place: str
    recorder_read: bool
    latest_call: int


class Step(NamedTuple):
    number: int
    seconds: float
    waited: float
    """Negative where that cannot be timed."""
    loaded: float


def prepare(folder: Path) -> None:
    """Fills an empty folder."""
    place_all_workers(folder)
    # A namespace package would depend on sys.path, and torch.compile could not find its folder.
    (folder / "_unhang/__init__.py").touch()
    settings = {"epoch": time.time() - clock(), "variables": KNOWN}
    (folder / "settings.json").write_bytes(msgspec.json.encode(settings))


def variables_for(folder: Path) -> dict[str, str]:
    """Those that make the agent's hook load a prepared folder."""
    return {"UNHANG_RECORDS": str(folder)}


def read_record(path: Path) -> Member | None:
    """None while the record is being made, or its state is being written."""
    return _read(path, _member)


def read_steps(path: Path, *, after: int) -> list[Step]:
    """The timed ones among the rank's latest steps."""
    ring = _read(path, lambda data: data[layout.STEPS_AT : layout.CALLS_AT]) or b""
    return [Step(*step) for step in layout.STEP.iter_unpack(ring) if step[0] > after]


def has_paused(path: Path) -> bool:
    """The rank has made no call of late, or has stopped saying so."""
    sample = _read(path, _sample)
    return sample is None or bool(sample.place) or clock() - sample.moved > STALE_SECONDS


def _read(path: Path, part: Callable[[mmap.mmap], T | None]) -> T | None:
    # Windows does not promise that a plain read sees what was written through a mapping.
    with (
        contextlib.suppress(OSError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), layout.SIZE, access=mmap.ACCESS_READ) as data,
    ):
        return part(data)
    return None


def _sample(data: mmap.mmap) -> _Sample | None:
    return _cell(data, layout.SAMPLE_AT, layout.SAMPLE_BYTES, _Sample)


def _member(data: mmap.mmap) -> Member | None:
    # The state is read first, so that the calls of a rank that has ended are complete.
    if (member := _cell(data, layout.STATE_AT, layout.STATE_BYTES, Member)) is None:
        return None
    slots = range(layout.CALLS_AT, layout.SIZE, layout.CALL_BYTES)
    found = filter(None, (_call(data[at : at + layout.CALL_BYTES]) for at in slots))
    handling = member.handling
    member = replace(
        member,
        calls=tuple(sorted(found, key=lambda call: call.number)),
        error=masked_text(member.error),
        handling=handling and replace(handling, error=masked_text(handling.error)),
    )
    if (sample := _sample(data)) is None:
        return member
    collectives = _cell(data, layout.COLLECTIVES_AT, layout.COLLECTIVES_BYTES, tuple[Entry, ...])
    # On a GPU the backward pass runs in a thread that has no Python stack.
    backward = next((call.location for call in member.backward_passes[-1:]), "")
    outdated = any(call.number > sample.latest_call for call in member.calls[-1:])
    return replace(
        member,
        stack=member.stack or sample.stack,
        busy=sample.outside_torch,
        place=sample.place,
        still_seconds=max(0.0, clock() - sample.moved),
        collectives=tuple(
            call if call.location else replace(call, location=backward)
            for call in collectives or ()
        ),
        collectives_current=sample.recorder_read and collectives is not None and not outdated,
    )


def _call(slot: bytes) -> Entry | None:
    number, turn, entered, left, outcome, check = layout.CALL.unpack_from(slot)
    _, checksum = layout.HEADER.unpack_from(slot, layout.CALL.size)
    if check != number + checksum or not (entry := _cell(slot, layout.CALL.size, len(slot), Entry)):
        return None
    left = None if outcome == layout.OPEN else round(left, 6)
    failed = outcome == layout.FAILED
    return replace(
        entry, number=number, turn=turn, entered=round(entered, 6), left=left, failed=failed
    )


def _cell(data: mmap.mmap | bytes, at: int, room: int, kind: type[T]) -> T | None:
    size, checksum = layout.HEADER.unpack_from(data, at)
    start = at + layout.HEADER.size
    content = data[start : start + min(size, room)]
    if size and zlib.crc32(content) == checksum:
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(content, type=kind)
    return None
