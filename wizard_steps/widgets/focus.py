"""Tab follows the eye, and what the user has asked for comes into view."""

import itertools

from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtWidgets import QScrollArea, QWidget

_SAME_LINE = 10
"""Pixels by which the tops of neighbouring controls may differ."""
_LAYOUT_MS = 60
"""A new widget has no place until its layouts have run."""


def reveal(widget: QWidget, room: int = 110) -> None:
    """Scrolls until it is in sight, with that many pixels above and below."""

    def scroll() -> None:
        area = widget.parentWidget()
        while area and not isinstance(area, QScrollArea):
            area = area.parentWidget()
        if isinstance(area, QScrollArea) and widget.isVisible():
            area.ensureWidgetVisible(widget, 0, room)

    QTimer.singleShot(_LAYOUT_MS, widget, scroll)


def order_tabs(*regions: QWidget) -> None:
    """Region by region, and within each by lines from the top, left to right.

    Qt's own order is that of creation, and pages are rebuilt in parts.
    """
    stops = [stop for region in regions for stop in _stops(region)]
    for one, following in itertools.pairwise(stops):
        QWidget.setTabOrder(one, following)


def _stops(region: QWidget) -> list[QWidget]:
    def place(widget: QWidget) -> tuple[int, int]:
        corner = widget.mapTo(region, QPoint())
        return corner.y(), corner.x()

    found = [
        widget
        for widget in region.findChildren(QWidget)
        if widget.isVisible() and widget.focusPolicy() & Qt.FocusPolicy.TabFocus
    ]
    lines: list[list[QWidget]] = []
    for widget in sorted(found, key=place):
        if not lines or place(widget)[0] - place(lines[-1][0])[0] > _SAME_LINE:
            lines.append([])
        lines[-1].append(widget)
    return [widget for line in lines for widget in sorted(line, key=lambda w: place(w)[1])]
