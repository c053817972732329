"""In a rank: once another rank is gone, notes whether this one does nothing but wait for it.

gloo usually raises an error by itself. NCCL waits until its timeout.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import sys
import threading
import time
from typing import Any, Iterator

from . import notes
from .notes import OWN

LOOK_SECONDS = 1.0
_DDP_SETUP = ("_verify_param_shape_across_processes", "_sync_params_and_buffers")


def start(local_ranks: int) -> None:
    arguments = threading.get_ident(), local_ranks
    threading.Thread(target=_run, args=arguments, name="unhang", daemon=True).start()


def _run(thread: int, local_ranks: int) -> None:
    before: object = None
    while True:
        time.sleep(LOOK_SECONDS)
        if gone := set(notes.values(OWN.read(), notes.GONE)) - {-1}:
            waits = False
            with contextlib.suppress(Exception):
                before, waits = _look(sys._current_frames()[thread], before, gone)
            (OWN.add if waits else OWN.remove)(notes.WAITING, os.getpid(), local_ranks)


def _look(frame: Any, before: object, gone: set[int]) -> tuple[object, bool]:
    """It has neither moved nor written, and has an open call with a rank that is gone."""
    place = id(frame), frame.f_lasti, _bytes_written()
    c10d = sys.modules["torch.distributed.distributed_c10d"]
    if place != before or not c10d.is_initialized():
        return place, False
    ranks = getattr(getattr(c10d, "_world", None), "pg_group_ranks", None) or c10d._pg_group_ranks
    return place, any(gone & set(ranks[group]) for group in _open_groups(c10d, frame))


def _open_groups(c10d: Any, frame: Any) -> Iterator[Any]:
    """Point-to-point calls do not count, since they may be with a rank that is alive."""
    module, code = frame.f_globals.get("__name__", ""), frame.f_code
    is_collective = module == c10d.__name__ and "work" in code.co_varnames
    if (is_collective or code.co_name in _DDP_SETUP) and not re.search("send|recv", code.co_name):
        for name in {"group", "process_group"} & set(code.co_varnames):
            yield frame.f_locals.get(name) or c10d.GroupMember.WORLD
    native = sys.modules["torch._C._distributed_c10d"]
    for name in {"_dump_fr_trace", "_dump_nccl_trace"} & set(dir(native)):
        entries = pickle.loads(getattr(native, name)(True, False, False)).get("entries", ())
        # Of the parts of a coalesced call, only the last is ever marked as done.
        latest = {entry["process_group"][0]: entry for entry in entries if not entry["is_p2p"]}
        for group, group_name in c10d._world.pg_names.items():
            entry = latest.get(group_name)
            if entry and not (entry["retired"] or entry["state"] == "completed"):
                yield group


def _bytes_written() -> list[str]:
    with contextlib.suppress(OSError), open("/proc/self/io") as counts:
        return [line for line in counts if line.startswith("wchar")]
    return []
