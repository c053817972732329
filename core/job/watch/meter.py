"""Measures this machine while a job runs: its ranks' steps, and how busy it is."""

import contextlib
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from ...machine.nvml import Nvml
from ...model.measurements import History, Pace, Usage
from .records import Step, read_steps

FIRST_SECONDS, LATER_SECONDS = 1.0, 3.0
"""Between measurements, in the job's first minute and after it."""
_LOOK_AGAIN = 10
"""Finding the job's processes costs more than all the rest, so it is done once in so many times."""


class _Counters(NamedTuple):
    time: float
    busy: float
    """In seconds of all cores."""
    swapped: int
    traffic: dict[tuple[str, int], int]


class Meter:
    def __init__(self, records: Path | None, root: int) -> None:
        self._records, self._root = records, root
        self._nvml, self._counters = Nvml(), _counters()
        self._began = self._counters.time
        self._latest_steps: dict[Path, int] = {}
        self._used: dict[psutil.Process, float] = {}
        self._count = 0
        self.history = History()

    @property
    def is_due(self) -> bool:
        pause = FIRST_SECONDS if self._counters.time - self._began < 60 else LATER_SECONDS
        return time.monotonic() - self._counters.time >= pause

    def measure(self) -> None:
        before, self._counters = self._counters, (now := _counters())
        age, seconds = round(now.time - self._began, 1), max(now.time - before.time, 0.01)
        whole, busy = seconds * (psutil.cpu_count() or 1), now.busy - before.busy
        others = busy - self._used_by_the_job()
        moved = (count - before.traffic.get(way, count) for way, count in now.traffic.items())
        usage = Usage(
            time=age,
            processor=_percentage(busy / whole),
            other_programs=_percentage(others / whole),
            memory=psutil.virtual_memory().percent,
            swapped_mb=round(max(0, now.swapped - before.swapped) / seconds / 1e6, 1),
            mbps=round(max([0, *moved]) * 8 / seconds / 1e6, 2),
            gpus=self._nvml.read({process.pid for process in self._used}),
        )
        self.history = self.history.plus(self._pace(age), usage)

    def _used_by_the_job(self) -> float:
        """Seconds of processor time since the last call."""
        processes, before = list(self._used), self._used
        if self._count < _LOOK_AGAIN or not self._count % _LOOK_AGAIN:
            with contextlib.suppress(psutil.Error, OSError):
                processes = psutil.Process(self._root).children(recursive=True)
        self._count, self._used = self._count + 1, {}
        for process in processes:
            with contextlib.suppress(psutil.Error, OSError):
                self._used[process] = sum(process.cpu_times()[:4])  # with children that have ended
        return sum(used - before.get(process, 0) for process, used in self._used.items())

    def _pace(self, age: float) -> Pace | None:
        paces, before, self._latest_steps = [], self._latest_steps, {}
        for path in self._records.glob("*.rank") if self._records else ():
            last = before.get(path, 0)
            steps = read_steps(path, after=last)
            self._latest_steps[path] = latest = max([last, *(step.number for step in steps)])
            if steps:
                paces.append(_pace_of(steps, latest - last, age))
        return max(paces, key=lambda pace: pace.work, default=None)


def _pace_of(steps: list[Step], count: int, age: float) -> Pace:
    waits = [min(step.waited, step.seconds) for step in steps]
    is_timed = min(waits) >= 0
    work = (step.seconds - wait * is_timed for step, wait in zip(steps, waits, strict=True))
    return Pace(
        time=age,
        steps=count,
        step=round(median(step.seconds for step in steps), 6),
        waiting=round(median(waits), 6) if is_timed else None,
        loading=round(median(step.loaded for step in steps), 6),
        work=round(median(work), 6),
    )


def _percentage(share: float) -> float:
    return round(100 * min(max(share, 0), 1))


def _counters() -> _Counters:
    times, swapped = psutil.cpu_times(), 0
    traffic: dict[tuple[str, int], int] = {}
    with contextlib.suppress(OSError, RuntimeError):
        for name, adapter in psutil.net_io_counters(pernic=True).items():
            if name != "lo" and not name.startswith("Loopback"):
                traffic |= {(name, 0): adapter.bytes_sent, (name, 1): adapter.bytes_recv}
        swapped = psutil.swap_memory().sin
    busy = times.user + times.system + getattr(times, "nice", 0)
    return _Counters(time.monotonic(), busy, swapped, traffic)
