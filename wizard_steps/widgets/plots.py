"""Plots, as steps see them. pyqtgraph is imported when the first one has data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QWidget

from .chart_loading import with_charts
from .layout import column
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
    plain: bool = False
    """Its bars show no state, so they have no glyph."""


@dataclass(frozen=True)
class Curves:
    series: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class BySize(Curves):
    sizes: tuple[int, ...]
    are_times: bool
    """Seconds, which are drawn on a logarithmic scale. Otherwise Mbit/s."""
    limit: float | None
    """The same measure of the raw link."""


@dataclass(frozen=True)
class OverTime:
    series: tuple[tuple[tuple[float, float], ...], ...]
    """Seconds, and the value then."""
    words: Callable[[float], str]
    top: float = 0
    """Of the axis, if it is fixed."""


Data = Lanes | Curves | OverTime


class Plot(QWidget):
    """The type of its first data chooses the chart. Lanes set their own height."""

    def __init__(self, name: str, height: int = 130) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFixedHeight(height)
        self.data: Data | None = None
        self.chart: Any = None

    def plot(self, data: Data, description: str) -> None:
        """`description` says in words what the picture shows, for screen readers."""
        if data == self.data:
            return
        if self.data is None:
            with_charts(self, self._build)
        self.data = data
        self.setAccessibleDescription(description)
        if isinstance(data, Lanes):
            self.setFixedHeight(len(data.names) * LANE_HEIGHT + AXIS_HEIGHT)
        if self.chart:
            self.chart.draw(data)

    def _build(self, charts: dict[type, Any] | Exception) -> None:
        if isinstance(charts, Exception):  # The words still help.
            words = f"{self.accessibleDescription()} (No plot: {charts})"
            self.setLayout(column(Text(words, "muted")))
        else:
            self.chart = charts[type(self.data)]()
            self._redraw()
            self.setLayout(column(self.chart))

    def _redraw(self) -> None:
        self.chart.recolour()
        self.chart.draw(self.data)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.chart:
            self._redraw()
