"""Which of two paths is faster, by what they carried and by what their adapters are rated for."""

from collections.abc import Sequence

from ..model.machine import Adapter, Machine
from ..model.plan import Endpoint, NetworkPath

AS_FAST = 0.6
"""Measurements are short, so those within this ratio count as equal."""
PROBE_FILLS_MBPS = 1200.0
"""Above this, a measurement may show the limit of the probe, and not that of the link."""


def adapters_at(machines: Sequence[Machine], endpoints: Sequence[Endpoint]) -> list[Adapter | None]:
    return [m.adapter(e.interface) for m, e in zip(machines, endpoints, strict=True)]


def rating(adapters: Sequence[Adapter | None], *, nominal_too: bool = False) -> int | None:
    """The slowest adapter's speed. That of Wi-Fi or of a tunnel says nothing about the path."""
    speeds = [
        a.speed_mbps if a and a.kind == "wired" and (nominal_too or not a.nominal_speed) else None
        for a in adapters
    ]
    return min(filter(None, speeds)) if speeds and all(speeds) else None


def is_faster(machines: Sequence[Machine], path: NetworkPath, other: NetworkPath) -> bool:
    ours, theirs = path.mbps or 0, other.mbps or 0
    if AS_FAST * max(ours, theirs) > min(ours, theirs):
        return ours > theirs
    if 0 < ours < PROBE_FILLS_MBPS:
        return False
    rated = rating(adapters_at(machines, path.endpoints), nominal_too=True)
    other_rated = rating(adapters_at(machines, other.endpoints), nominal_too=True)
    if rated and other_rated:
        return rated > other_rated
    return other_rated is not None and ours > other_rated >= theirs
