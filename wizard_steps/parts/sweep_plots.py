"""All-reduce latency and bus bandwidth by message size, against the raw link."""

from collections.abc import Iterator

from PySide6.QtWidgets import QWidget

from ...core.base.text import rate
from ...core.model.sweep import Sweep
from ...core.speedup import words
from ..widgets.layout import Part, Slot, column, holder, row, tiled
from ..widgets.legend import legend_entry
from ..widgets.plots import BySize, Plot
from ..widgets.text import Text

HEIGHT = 170


class SweepPlots(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.latency = Plot("All-reduce latency", HEIGHT)
        self.bandwidth = Plot("Bus bandwidth", HEIGHT)
        self._legend = Slot()
        halves = []
        for plot in (self.latency, self.bandwidth):
            title = Text(f"{plot.accessibleName()}, by message size", "muted", scale=0.92)
            halves.append(holder(column(title, plot, gap=2)))
        self.setLayout(column(tiled(halves), self._legend, gap=4))

    def present(self, sweep: Sweep | None) -> None:
        self.setVisible(bool(sweep and sweep.points))
        if not sweep or not sweep.points:
            return
        sizes = tuple(point.size for point in sweep.points)
        times = tuple(point.seconds for point in sweep.points)
        rates = tuple(map(sweep.bus_mbps, sweep.points))
        largest = words.message_size(sizes[-1])
        self.latency.plot(
            BySize((times,), sizes, True, None), f"{words.duration(times[-1])} at {largest}"
        )
        self.bandwidth.plot(
            BySize((rates,), sizes, False, sweep.link_mbps), f"{rate(rates[-1])} at {largest}"
        )
        self._legend.fill((sweep.backend, sweep.link_mbps), lambda: _legend(sweep))


def _legend(sweep: Sweep) -> Iterator[Part]:
    entries = [legend_entry(0, f"All-reduce with {sweep.backend}")]
    if sweep.link_mbps:
        entries.append(legend_entry(1, f"The raw link, {rate(sweep.link_mbps)}"))
    yield row(*entries, None, gap=20)
