"""Tab follows the eye. Qt's own order is that of creation, and pages are rebuilt in parts."""

import itertools

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QWidget

_SAME_LINE = 10
"""Pixels by which the tops of neighbouring controls may differ."""


def order_tabs(*regions: QWidget) -> None:
    """Region by region, and within each by lines from the top, left to right."""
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
