"""What holds a running job back: a slow machine, the link, or loading data."""

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from ...base.text import counted, listed, step_time
from ...model import codes
from ...model.evidence import Check
from ...model.findings import Finding, Fix
from ...model.measurements import RECENT_POINTS, History, Pace, Usage, typical, weights

MIN_STEPS = 12
MIN_SECONDS = 10.0
"""Of steps, before a job that still runs is judged. Less may be a warm-up."""
SLOWER, SLOW_SHARE = 0.2, 0.1
"""A slow machine works so much longer than the fastest, which waits this share of a step."""
IN_EACH_PART = 0.6
"""Of that difference. A part of the time has fewer steps, so its median varies more."""
LINK_SHARE, LOADING_SHARE = 0.5, 0.4
SHORTEST_WAIT, SHORTEST_EXCHANGE = 0.003, 0.03
"""Seconds in a step. Less comes from scheduling alone."""
_RECENT_USAGE = 10

_MORE_WORKERS = (
    "Give the DataLoader more workers with num_workers, and keep the data on a local disk."
)
_BALANCE = (
    "Remove what slows it down, or give it a smaller batch than the others, with the same number "
    "of steps. To see whether it is worth using at all, time the job without it."
)


@dataclass(frozen=True)
class Pacing:
    sentence: str = ""
    """Empty until there have been steps."""
    findings: tuple[Finding, ...] = ()
    checks: tuple[Check, ...] = ()


def pacing(histories: Mapping[str, History], *, has_ended: bool) -> Pacing:
    recent = {name: h.paces[-RECENT_POINTS:] for name, h in histories.items() if h.paces}
    if not recent:
        return Pacing()
    paces = {name: typical(each) for name, each in recent.items()}
    step = max(median(pace.step for pace in paces.values()), 1e-6)
    usage = {name: _meanwhile(histories[name].usage, each) for name, each in recent.items()}
    speed, checks = f"{step_time(step)} a step", tuple(_untimed(paces, usage))
    lasted = min(each[-1].time - each[0].time for each in recent.values())
    if min(pace.steps for pace in paces.values()) < MIN_STEPS or not (
        has_ended or lasted >= MIN_SECONDS
    ):
        return Pacing(f"{speed}.", checks=checks)
    compared = len(paces) == len(histories) > 1 and not checks
    found = itertools.chain(
        _slow_machine(recent, paces, usage, step) if compared else (),
        _loading(paces, usage, step),
        _link(paces, usage, step) if compared else (),
    )
    for clause, finding in found:
        return Pacing(f"{speed}; {clause}.", (finding,), checks)
    return Pacing(f"{speed}{'; waits on a GPU cannot be timed' * bool(checks)}.", checks=checks)


_Found = Iterator[tuple[str, Finding]]
_Usage = Mapping[str, Sequence[Usage]]


def _meanwhile(usage: Sequence[Usage], paces: Sequence[Pace]) -> list[Usage]:
    return [each for each in usage if each.time <= paces[-1].time][-_RECENT_USAGE:]


def _slow_machine(
    recent: Mapping[str, Sequence[Pace]], paces: Mapping[str, Pace], usage: _Usage, step: float
) -> _Found:
    fast, *_, slow = sorted(paces, key=lambda name: paces[name].work)
    slowest, fastest = paces[slow], paces[fast]
    parts = zip(_parts(recent[slow]), _parts(recent[fast]), strict=True)
    if not (_is_slower(slowest, fastest) and all(_is_slower(*p, IN_EACH_PART) for p in parts)):
        return
    share, more = min((slowest.work - fastest.work) / step, 1), slowest.work - fastest.work
    loads = slowest.loading - fastest.loading > more / 2
    reasons = [f"{slow} takes longer to load its data"] if loads else []
    reasons += _burdens(slow, usage[slow], usage[fast])
    alike = [n for n, pace in paces.items() if n != slow and _is_slower(pace, fastest)]
    summary = (
        f"{slow} holds the job back: it works for {step_time(slowest.work)} in each step, and "
        f"{fast} for {step_time(fastest.work)}. {fast} waits {share:.0%} of the time for it."
    )
    evidence = [
        *(f"Likely reason: {reason}." for reason in reasons),
        *([f"Also slower than {fast}: {listed(alike)}."] if alike else []),
        *_steps({slow: slowest, fast: fastest}),
    ]
    fix = Fix(_MORE_WORKERS if loads else _BALANCE)
    yield (
        f"{fast} waits {share:.0%} of it for {slow}",
        Finding(codes.MACHINE_SLOW, "warning", slow, summary, tuple(evidence), fix),
    )


def _parts(paces: Sequence[Pace]) -> list[Pace]:
    """Each half, and the last quarter. What is over by now was a warm-up."""
    below = list(itertools.accumulate(weights(paces)))
    half, late = (bisect.bisect_left(below, below[-1] * share) for share in (0.5, 0.75))
    return [*map(typical, (paces[: half + 1], paces[half:], paces[late:]))]


def _is_slower(one: Pace, other: Pace, factor: float = 1) -> bool:
    least = max(SLOWER * other.work, SLOW_SHARE * other.step, SHORTEST_WAIT)
    return one.work - other.work > factor * least


def _loading(paces: Mapping[str, Pace], usage: _Usage, step: float) -> _Found:
    name = max(paces, key=lambda name: paces[name].loading)
    loads = [gpu.load for each in usage[name] for gpu in each.gpus if gpu.load is not None]
    hidden = paces[name].waiting is None and loads and median(loads) > 80  # the GPU works meanwhile
    if (share := min(paces[name].loading / step, 1)) >= LOADING_SHARE and not hidden:
        summary = f"Loading data holds the job back: it takes {share:.0%} of each step on {name}."
        evidence = tuple(_steps(paces))
        if paces[name].loading >= SHORTEST_WAIT:
            yield (
                f"loading data takes {share:.0%} of it",
                Finding(codes.DATA_SLOW, "info", name, summary, evidence, Fix(_MORE_WORKERS)),
            )


def _link(paces: Mapping[str, Pace], usage: _Usage, step: float) -> _Found:
    """Even the slowest machine waits, and data moves meanwhile."""
    waiting = min(pace.waiting or 0 for pace in paces.values())
    mbps = max(median([each.mbps for each in used] or [0]) for used in usage.values())
    if (
        (share := min(waiting / step, 1)) >= LINK_SHARE
        and waiting >= SHORTEST_EXCHANGE
        and mbps > 1
    ):
        summary = f"The link holds the job back: every machine waits {share:.0%} of each step."
        evidence = f"The link carries {mbps:.0f} Mbit/s.", *_steps(paces)
        fix = Fix(
            "Use a faster link, or exchange less: take a larger batch, accumulate gradients under "
            "DDP's no_sync(), or compress them with its fp16_compress_hook."
        )
        yield (
            f"the link takes {share:.0%} of it",
            Finding(codes.LINK_BOUND, "info", None, summary, evidence, fix),
        )


def _steps(paces: Mapping[str, Pace]) -> Iterator[str]:
    for name, pace in paces.items():
        parts = {"loads data": pace.loading, "waits": pace.waiting}
        told = [
            f"{verb} for {step_time(seconds)}"
            for verb, seconds in parts.items()
            if seconds and seconds > pace.step / 20
        ]
        yield (
            f"Over {counted(pace.steps, 'step')}, the median on {name} is {step_time(pace.step)}"
            f"{f', in which it {listed(told)}' if told else ''}."
        )


def _burdens(name: str, usage: Sequence[Usage], of_another: Sequence[Usage] = ()) -> Iterator[str]:
    """What has weighed on a machine for most of the time."""
    if not usage:
        return
    for gpu in usage[-1].gpus:
        same = [other for each in usage for other in each.gpus if other.index == gpu.index]
        if median(each.too_hot for each in same):
            degrees = f", at {gpu.temperature:.0f} °C" if gpu.temperature else ""
            yield f"GPU {gpu.index} of {name} has slowed down because it is hot{degrees}"
        if median(each.strangers for each in same):
            yield f"another program uses GPU {gpu.index} of {name}"
    if (swapped := median(each.swapped_mb for each in usage)) >= 1:
        yield f"{name} is short of memory, and reads {swapped:.0f} MB a second from swap"
    others, usual = (median([u.other_programs for u in x] or [0]) for x in (usage, of_another))
    if others - usual >= 25 and median(each.processor for each in usage) >= 85:
        yield f"other programs take {others:.0f}% of the processor of {name}"


def _untimed(paces: Mapping[str, Pace], usage: _Usage) -> Iterator[Check]:
    if len(paces) > 1 and any(pace.waiting is None for pace in paces.values()):
        reason = "Work that is queued on a GPU, or compiled, cannot be told apart from waiting."
        seen = (f" Seen: {burden}." for name in paces for burden in _burdens(name, usage[name]))
        yield Check("Which machine waits for which", "not-checked", reason + "".join(seen)[:2000])
