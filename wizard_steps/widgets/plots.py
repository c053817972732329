"""Plots, as steps see them. They need no pyqtgraph until there is something to draw."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QWidget

from .chart_import import with_charts
from .layout import column
from .pacing import later
from .text import Text
from .theme import Mark

LANE_HEIGHT = 30
AXIS_HEIGHT = 28


@dataclass(frozen=True)
class Bar:
    lane: int
    start: float
    end: float
    mark: Mark
    text: str = ""
    tip: str = ""


@dataclass(frozen=True)
class Lanes:
    names: tuple[str, ...]
    bars: tuple[Bar, ...]
    width: float
    columns: tuple[str, ...] = ()
    """Names for the units of the axis. Without them, it counts seconds."""


@dataclass(frozen=True)
class Curves:
    series: tuple[tuple[float, ...], ...]


class Plot(QWidget):
    """Holds its room from the start, and draws once pyqtgraph is there."""

    def __init__(self, name: str, make: Callable[[Any], Any]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.data: Lanes | Curves | None = None
        self.chart: Any = None
        self._make, self._asked = make, False
        self._box = column()
        self.setLayout(self._box)

    def plot(self, data: Lanes | Curves, description: str) -> None:
        """`description` says in words what the picture shows, for screen readers."""
        if data == self.data:
            return
        self.data = data
        self.setAccessibleDescription(description)
        if isinstance(data, Lanes):
            self.setFixedHeight(len(data.names) * LANE_HEIGHT + AXIS_HEIGHT)
        if self.chart:
            self.chart.draw(data)
        elif not self._asked:
            self._asked = True
            with_charts(self, self.build)

    def build(self, charts: ModuleType | str) -> None:
        if isinstance(charts, str):
            self._box.addWidget(
                Text(f"{self.accessibleDescription()} (No plot: {charts})", "muted")
            )
            return
        chart = self._make(charts)
        chart.setParent(self)
        chart.hide()
        later(self, lambda: self._show(chart))

    def _show(self, chart: Any) -> None:
        self.chart = chart
        self.chart.recolour()
        self.chart.draw(self.data)
        self._box.addWidget(self.chart)
        self.chart.show()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.chart:
            self.chart.recolour()
            self.chart.draw(self.data)


def lane_plot(name: str) -> Plot:
    return Plot(name, lambda charts: charts.LaneChart())


def curve_plot(name: str) -> Plot:
    made = Plot(name, lambda charts: charts.CurveChart())
    made.setFixedHeight(130)
    return made
