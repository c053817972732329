"""Latency and bandwidth of the chosen path, sample by sample."""

import statistics
from typing import NamedTuple

from ...core.base.text import rate
from ...core.model.probes import Quality
from ..widgets.layout import Card, Slot, row
from ..widgets.legend import legend_entry
from ..widgets.plots import Curves, Plot
from ..widgets.text import Text
from .view import View

MAX_SERIES = 4


class _Series(NamedTuple):
    source: int
    target: int
    values: tuple[float, ...]


def _qualities(view: View) -> list[Quality]:
    """Those of the shown path, or any while the paths are still being measured."""
    measured = view.state.evidence.qualities
    on_path = {end.address for end in view.path.endpoints} if view.path else None
    return [q for q in measured if on_path is None or {q.address, q.source_address} <= on_path]


def _latencies(view: View) -> list[_Series]:
    series = [_Series(q.source, q.target, q.latency_ms) for q in _qualities(view)]
    return sorted((s for s in series if s.values), key=lambda s: -statistics.median(s.values))


def _bandwidths(view: View) -> list[_Series]:
    series = [_Series(q.source, q.target, q.mbps_out) for q in _qualities(view)]
    series += [_Series(q.target, q.source, q.mbps_back) for q in _qualities(view)]
    return sorted((s for s in series if s.values), key=lambda s: statistics.fmean(s.values))


class LinkCard(Card):
    """With many machines it draws the worst few links, which set the pace."""

    def __init__(self, title: str) -> None:
        self._figure, self._legend = Text(wrap=False, bold=True, kind="ink-info"), Slot(gap=2)
        self._unit = Text(kind="muted", scale=0.88)
        self.curves = Plot(title)
        top = row(Text(title, scale=1.08, bold=True, wrap=False), None, self._figure)
        super().__init__(top, self._unit, self.curves, self._legend, None, gap=4)

    def show_latency(self, view: View) -> bool:
        series = _latencies(view)
        figure = f"{statistics.median(series[0].values):.3g} ms" if series else ""
        return self._show(view, series, "↔", figure, "Each round trip, in ms")

    def show_bandwidth(self, view: View) -> bool:
        series = _bandwidths(view)
        slowest = statistics.fmean(series[0].values) if series else 0
        unit, scale = ("Gbit/s", 1000) if slowest >= 1000 else ("Mbit/s", 1)
        words = f"Over the measurement, in {unit}"
        return self._show(view, series, "→", rate(slowest), words, scale)

    def _show(
        self, view: View, series: list[_Series], arrow: str, figure: str, unit: str, scale: int = 1
    ) -> bool:
        self.setVisible(bool(series))
        if worst := series[:MAX_SERIES]:
            more = f". The worst {MAX_SERIES} of {len(series)}" * (len(series) > MAX_SERIES)
            names = [
                f"{view.short_label(s.source, 15)} {arrow} {view.short_label(s.target, 15)}"
                for s in worst
            ]
            self._figure.set(figure)
            self._unit.set(unit + more)
            scaled = tuple(tuple(value / scale for value in s.values) for s in worst)
            self.curves.plot(Curves(scaled), figure)
            self._legend.fill(names, lambda: map(legend_entry, range(len(names)), names))
        return bool(series)
