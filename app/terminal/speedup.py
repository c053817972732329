"""The sweep and the estimate in the terminal."""

from rich.console import Console

from ...core.base.text import rate
from ...core.model.sweep import Sweep
from ...core.speedup import words
from ...core.speedup.estimate import Estimate, times
from .output import say, say_verbatim

_SWEEP_ROW = "{:>9}{:>11}{:>16}{:>17}"
_ESTIMATE_ROW = "{:>14}{:>13}{:>11}"


def print_sweep_news(out: Console, sweep: Sweep, told: Sweep | None) -> None:
    """What has happened since `told`, so that the table grows a row at a time."""
    if told is None or told.state != "running":
        told = None
        out.print()
        if sweep.state == "running":
            say(out, "Now timing all-reduce. This uses the master port. Press Ctrl-C to skip it.")
    known = len(told.points) if told else 0
    if sweep.points and not known:
        of_link = "of the raw link" if sweep.link_mbps else ""
        say_verbatim(out, _SWEEP_ROW.format("size", "latency", "bus bandwidth", of_link), "bold")
    for point in sweep.points[known:]:
        bus = sweep.bus_mbps(point)
        share = f"{bus / sweep.link_mbps:.0%}" if sweep.link_mbps else ""
        size, latency = words.message_size(point.size), words.duration(point.seconds)
        say_verbatim(out, _SWEEP_ROW.format(size, latency, rate(bus), share).rstrip())
    if sweep.state != "running":
        say(out, words.outcome(sweep), "bold" if sweep.state == "finished" else "yellow")


def print_estimate(out: Console, estimate: Estimate) -> None:
    say(out, estimate.summary, "bold green" if estimate.pays_from == 1 else "bold yellow")
    say(out, words.communication(estimate.all_reduce_seconds, estimate.waiting_seconds))
    out.print()
    say_verbatim(out, _ESTIMATE_ROW.format("accumulation", "each update", "speed-up"), "bold")
    for row in estimate.accumulation:
        cells = f"{row.steps:,}", words.duration(row.seconds), times(row.speed_up)
        say_verbatim(out, _ESTIMATE_ROW.format(*cells))
    out.print()
    say(out, "This assumes:", "bold")
    for assumption in estimate.assumptions:
        say(out, f"- {assumption}", indent=2)
