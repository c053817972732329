"""Looks at processes more than once, to tell those that wait from those that work."""

import contextlib
import functools
import time
from collections.abc import Sequence

import psutil

from ...base.tasks import in_thread, together
from .engines import engine_of, wait_in
from .network import sockets_of
from .processes import BUSY_SHARE, SeenProcess
from .stacks import PATIENCE, read_stack

SAMPLE_SECONDS = 0.3
"""Long enough to tell a process that waits from one that works."""
ENGINE_PATIENCE = 5.0
"""For a stack. A server has loaded many libraries, which py-spy goes through."""
_SURE_SECONDS = 3.0
"""A healthy server passes through each of its waits sooner."""
_IDLE_SHARE = 0.03
"""Of a core. A server that waits still polls."""


async def sample(processes: Sequence[SeenProcess], py_spy: str | None) -> None:
    await together(in_thread(functools.partial(_sample_twice, s, py_spy)) for s in processes)
    servers = [seen for seen in processes if (engine := engine_of(seen)) and engine.serve]
    if py_spy and any(wait_in(seen.stack) and not seen.busy for seen in servers):
        await together(in_thread(functools.partial(_look_again, s, py_spy)) for s in servers)


def _sample_twice(seen: SeenProcess, py_spy: str | None) -> None:
    with contextlib.suppress(psutil.Error, OSError):
        began, used = time.monotonic(), sum(seen.process.cpu_times()[:2])
        first = (
            read_stack(py_spy, seen.pid, ENGINE_PATIENCE if seen.engine else PATIENCE)
            if py_spy
            else None
        )
        time.sleep(max(0.0, began + SAMPLE_SECONDS - time.monotonic()))
        used = sum(seen.process.cpu_times()[:2]) - used
        seen.busy = used > BUSY_SHARE * (time.monotonic() - began)
        seen.stack = first
        in_time = time.monotonic() - began < 2 * SAMPLE_SECONDS
        if py_spy and in_time and (first is None or first.call not in ("", "init_process_group")):
            seen.stack = read_stack(py_spy, seen.pid) or first
            seen.steady = seen.stack == first
        elif first:
            seen.steady = not seen.busy


def _look_again(seen: SeenProcess, py_spy: str) -> None:
    with contextlib.suppress(psutil.Error, OSError):
        used = sum(seen.process.cpu_times()[:2])
        time.sleep(_SURE_SECONDS)
        seen.busy = sum(seen.process.cpu_times()[:2]) - used > _IDLE_SHARE * _SURE_SECONDS
        seen.steady = read_stack(py_spy, seen.pid, ENGINE_PATIENCE) == seen.stack
        seen.sockets = sockets_of(seen.pid)
