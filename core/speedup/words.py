"""Sizes and times as they are shown, in a form that can be typed in again."""

from ..base.text import counted, rate, scaled
from ..model.sweep import Sweep


def message_size(size: int) -> str:
    power = min(3, (size.bit_length() - 1) // 10)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def model_size(size: float) -> str:
    return scaled(size, (("bytes", 1), ("kB", 1e3), ("MB", 1e6), ("GB", 1e9), ("TB", 1e12)))


def duration(seconds: float) -> str:
    return scaled(seconds, (("ms", 1e-3), ("s", 1)))


def communication(all_reduce: float, waiting: float) -> str:
    return (
        f"All-reducing the gradients takes {duration(all_reduce)}. The backward pass hides "
        f"{max(0, 1 - waiting / all_reduce):.0%} of that, and each step waits {duration(waiting)}."
    )


def progress(sweep: Sweep) -> str:
    if not sweep.points:
        return f"Starting {counted(sum(sweep.ranks), 'rank')} through the launch script"
    return f"Timing all-reduce, past {message_size(sweep.points[-1].size)}"


def outcome(sweep: Sweep) -> str:
    """How a sweep that has ended went."""
    if sweep.state != "finished" or not sweep.points:
        ending = {"not-checked": "was not run", "failed": "failed"}.get(sweep.state, "was stopped")
        return f"The sweep {ending}. {sweep.reason}".strip()
    bus = sweep.bus_mbps(sweep.points[-1])
    words = (
        f"With {sweep.backend} on {counted(sum(sweep.ranks), 'rank')}, a small all-reduce takes "
        f"{duration(min(point.seconds for point in sweep.points))}, and one of "
        f"{message_size(sweep.points[-1].size)} has a bus bandwidth of {rate(bus)}"
    )
    if not sweep.link_mbps:
        return f"{words}."
    return f"{words}: {bus / sweep.link_mbps:.0%} of the raw link's {rate(sweep.link_mbps)}."
