"""What each machine's watcher measures while a job runs."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from ..base.values import MAX_PROCS, Value

MAX_POINTS = 120
RECENT_POINTS = 60
"""These are all kept. Of the older ones, ever fewer."""
_MAX_WEIGHT = 20
"""A burst of quick calls, as when a model is broadcast, must not outweigh the training."""

Amount = Annotated[float, Meta(ge=0, le=1e15)]


class Pace(Value, frozen=True, array_like=True):
    """The median step since the last `Pace`, of the machine's slowest rank. In seconds."""

    time: Amount
    """Since the watcher began."""
    steps: Annotated[int, Meta(ge=1, le=2**62)]
    step: Amount
    waiting: Amount | None
    """For other ranks. None where that cannot be timed."""
    loading: Amount
    work: Amount
    """All but the waiting, so loading too."""


class GpuUsage(Value, frozen=True, array_like=True):
    """None is what NVML does not tell. Load and memory are percentages."""

    index: int
    load: Amount | None
    memory: Amount | None
    temperature: Amount | None
    too_hot: bool = False
    """The driver has lowered its clock for that reason."""
    strangers: int = 0
    """Processes that compute on it, and are no part of the job."""


class Usage(Value, frozen=True, array_like=True):
    """Of the whole machine. Processor and memory are percentages."""

    time: Amount
    processor: Amount
    other_programs: Amount
    """Their part of `processor`."""
    memory: Amount
    swapped_mb: Amount
    """Read back from swap in a second."""
    mbps: Amount
    """In the busier direction of the busiest adapter."""
    gpus: Annotated[tuple[GpuUsage, ...], Meta(max_length=MAX_PROCS)] = ()


class History(Value, frozen=True):
    paces: Annotated[tuple[Pace, ...], Meta(max_length=MAX_POINTS)] = ()
    usage: Annotated[tuple[Usage, ...], Meta(max_length=MAX_POINTS)] = ()

    def plus(self, pace: Pace | None, usage: Usage) -> "History":
        paces = (*self.paces, pace) if pace else self.paces
        all_usage = (*self.usage, usage)
        return History(
            tuple(itertools.compress(paces, _kept([each.time for each in paces]))),
            tuple(itertools.compress(all_usage, _kept([each.time for each in all_usage]))),
        )


def _kept(times: Sequence[float]) -> list[bool]:
    """When there are too many, the older point that leaves the smallest gap goes."""
    kept = [True] * len(times)
    if len(times) > MAX_POINTS:
        older = range(1, len(times) - RECENT_POINTS)
        kept[min(older, key=lambda place: times[place + 1] - times[place - 1])] = False
    return kept


def weights(paces: Sequence[Pace]) -> list[int]:
    return [min(pace.steps, _MAX_WEIGHT) for pace in paces]


def typical(paces: Sequence[Pace]) -> Pace:
    """The median over steps, which a checkpoint or a warm-up does not move."""

    def median(values: list[float]) -> float:
        ordered = sorted(zip(values, weights(paces), strict=True))
        below = list(itertools.accumulate(weight for _, weight in ordered))
        return ordered[bisect.bisect_left(below, below[-1] / 2)][0]

    waits = [pace.waiting for pace in paces if pace.waiting is not None]
    return Pace(
        time=paces[-1].time,
        steps=sum(pace.steps for pace in paces),
        step=median([pace.step for pace in paces]),
        waiting=median(waits) if len(waits) == len(paces) else None,
        loading=median([pace.loading for pace in paces]),
        work=median([pace.work for pace in paces]),
    )
