"""A plot's legend. pyqtgraph's own would read a host name as HTML."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QHBoxLayout, QWidget

from .layout import row
from .text import Line
from .theme import colours

LINE_STYLES = (
    Qt.PenStyle.SolidLine,
    Qt.PenStyle.DashLine,
    Qt.PenStyle.DotLine,
    Qt.PenStyle.DashDotLine,
)


def series_pen(place: int) -> QPen:
    pen = QPen(QColor(colours().series[place]), 2, LINE_STYLES[place])
    pen.setCosmetic(True)
    return pen


class _Sample(QWidget):
    def __init__(self, place: int) -> None:
        super().__init__()
        self._place = place
        self.setFixedSize(24, 10)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setPen(series_pen(self._place))
            painter.drawLine(0, 5, self.width(), 5)


def legend_entry(place: int, name: str) -> QHBoxLayout:
    return row(_Sample(place), Line(name, "muted", scale=0.9), None)
