"""Reads torch's flight recorder, which has every collective, whichever code started it."""

from __future__ import annotations

import contextlib
import functools
import pickle
import re
import sys
import threading
import time
from typing import Any, Iterator, Tuple

from .call_names import size_and_type
from .groups import groups_by_name
from .places import callers_in, place_in

OLDEST = (2, 6)
"""Earlier releases count point-to-point calls among a group's collectives."""
KEPT_BEFORE, KEPT_AFTER = 96, 32
"""How many entries are kept around the first that has not finished."""
MAX_GROUPS = 64
_HOOKED = ("nccl2", "nccl-lazy")
"""From torch 2.15, "nccl" is the first of these, and each has a recorder of its own."""

Status = Tuple[bytes, ...]


@functools.lru_cache(1)
def _dumps() -> list[Any]:
    torch = sys.modules["torch"]
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST:
        return []
    c10d = torch._C._distributed_c10d
    dumps = [getattr(c10d, n) for n in ("_dump_fr_trace", "_dump_nccl_trace") if hasattr(c10d, n)]
    with contextlib.suppress(AttributeError, TypeError):  # The keyword came with nccl2.
        for backend in _HOOKED:
            c10d._dump_fr_trace(False, False, False, backend=backend)
            dumps.append(functools.partial(c10d._dump_fr_trace, backend=backend))
    return dumps


def status() -> Status:
    """Changes when a collective starts or ends. It is a thousand times cheaper than `read`."""
    return tuple(dump(False, False, False) for dump in _dumps())


def read(since: float, now: float, around_init: frozenset[str]) -> list[list[Any]]:
    """The collectives from `since` on, in the form of `Entry`. Both times are on its clock."""
    shift, groups = now - time.time(), groups_by_name()
    with _no_lazy_imports():
        pickles = [dump(True, True, False) for dump in _dumps()]
    dumped = [entry for data in pickles for entry in pickle.loads(data)["entries"]]  # torch's own
    dumped.sort(key=lambda entry: entry["time_created_ns"])
    # The parts of a coalesced call share its number, and only the last is ever retired.
    by_turn = {
        (_stream(entry), entry["collective_seq_id"]): entry
        for entry in dumped
        if not entry["is_p2p"] and entry["process_group"][0] in groups
        if entry["time_created_ns"] / 1e9 + shift >= since
    }
    entries = list(by_turn.values())
    first_open = next((n for n, e in enumerate(entries) if not _is_over(e)), len(entries))
    latest = {_stream(entry): number for number, entry in enumerate(entries)}
    near = range(max(0, first_open - KEPT_BEFORE), min(len(entries), first_open + KEPT_AFTER))
    kept = sorted({*near, *sorted(latest.values())[-MAX_GROUPS:]})
    return [_entry(number, entries[number], groups, shift, around_init) for number in kept]


@contextlib.contextmanager
def _no_lazy_imports() -> Iterator[None]:
    """Torch looks for `torch._inductor` as it writes out a stack, and so would import it.

    That takes seconds, and breaks an import that the job makes at the same time.
    """
    torch, reader = vars(sys.modules["torch"]), threading.get_ident()
    lazy = torch["__getattr__"]

    def for_other_threads(name: str) -> Any:
        if threading.get_ident() == reader:
            raise AttributeError(name)
        return lazy(name)

    torch["__getattr__"] = for_other_threads
    try:
        yield
    finally:
        torch["__getattr__"] = lazy


def _stream(entry: dict[str, Any]) -> tuple[str, str]:
    """Each backend of a group counts for itself."""
    return entry["profiling_name"].partition(":")[0], entry["process_group"][0]


def _is_over(entry: dict[str, Any]) -> bool:
    return bool(entry["retired"] or entry["state"] == "completed")


def _entry(
    number: int,
    entry: dict[str, Any],
    groups: dict[str, Any],
    shift: float,
    around_init: frozenset[str],
) -> list[Any]:
    backend, group = _stream(entry)
    stream, ranks = groups[group]
    name = entry["profiling_name"].partition(":")[2].replace("all_reduce_barrier", "barrier")
    detail, dtype = size_and_type(name, entry)
    frames = [(f["filename"], f["line"], f["name"]) for f in entry.get("frames", ())]
    location, via = place_in(frames)
    entered = entry["time_created_ns"] / 1e9 + shift
    return [
        *(number, name[:80], "async", f"{backend} {stream}", entry["collective_seq_id"], ranks),
        *(detail, location, entered, entered if _is_over(entry) else None, False, via, 0),
        *(entry["timeout_ms"] / 1000, callers_in(frames, around_init), dtype),
    ]
