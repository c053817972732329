"""The pyqtgraph charts behind `plots`. Names reach it only as axis ticks, which are plain text."""

import math
from collections.abc import Sequence
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetrics, QHelpEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QStyleOptionGraphicsItem, QToolTip

from ...core.base.text import duration as long_duration
from ...core.base.text import rate
from ...core.speedup.words import duration, message_size
from .icons import draw
from .legend import LINE_STYLES, series_pen
from .plots import AXIS_HEIGHT, Bar, BySize, Curves, Lanes, OverTime
from .text import shorten, tooltip
from .theme import colour, font, tint

_ROUND_STEPS = [digit * 10.0**power for power in range(-4, 308) for digit in (1, 2, 5)]
_SPANS = (20, 40, 60, 120, 240, 480, 1200, 2400, 3600, *(7200 * 2**n for n in range(12)))
"""Lengths for an axis of time, in seconds. Each has a round half."""
_LABELLED_SIZES = (2**6, 2**12, 2**18, 2**24)
_SMALLEST, _LARGEST = 2**6, 2**26
"""The ends of the axis of sizes, in bytes. They stay the same while the sweep grows."""


class _Chart(pg.GraphicsView):  # type: ignore[misc]
    """A view box and two axes. A full PlotItem would also build menus that nobody sees."""

    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAntialiasing(True)
        self.box = pg.ViewBox(enableMenu=False, enableMouse=False)
        self.left = pg.AxisItem("left", linkView=self.box, maxTickLength=0)
        self.bottom = pg.AxisItem("bottom", linkView=self.box, maxTickLength=0)
        grid = pg.GraphicsLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(0)
        grid.addItem(self.left, 0, 0)
        grid.addItem(self.box, 0, 1)
        grid.addItem(self.bottom, 1, 1)
        self.setCentralItem(grid)
        self.grid = grid

    def recolour(self) -> None:
        self.setBackground(colour("surface"))
        for axis in (self.left, self.bottom):
            axis.setPen(colour("surface"))
            axis.setTextPen(colour("muted"))
            axis.setStyle(tickFont=font(0.92), hideOverlappingLabels=False)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class _Bars(pg.GraphicsObject):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lanes = Lanes((), (), 1)
        self.setFlag(self.GraphicsItemFlag.ItemUsesExtendedStyleOption)  # For `exposedRect`.

    def boundingRect(self) -> QRectF:
        return QRectF(0, 0, self.lanes.width, len(self.lanes.names))

    def paint(self, painter: QPainter, option: QStyleOptionGraphicsItem, *_: Any) -> None:
        # In pixels, so that corners, glyphs and text keep their shape.
        to_pixels = painter.transform()
        painter.resetTransform()
        painter.setFont(font(0.9))
        gap = 2 if self.lanes.columns else 0
        first, last = option.exposedRect.top() - 1, option.exposedRect.bottom()
        for bar in (bar for bar in self.lanes.bars if first <= bar.lane <= last):
            box = to_pixels.mapRect(QRectF(bar.start, bar.lane, bar.end - bar.start, 1))
            box.adjust(gap, 3, -gap, -3)
            box.setWidth(max(box.width(), 3))
            self._paint_bar(painter, bar, box)

    def _paint_bar(self, painter: QPainter, bar: Bar, box: QRectF) -> None:
        empty = bar.mark == "pending"
        painter.setPen(colour("border") if empty else tint(bar.mark, 0.55))
        painter.setBrush(colour("surface") if empty else tint(bar.mark, 0.16))
        painter.drawRoundedRect(box, 5, 5)
        if empty or box.width() < 26:
            return
        if not self.lanes.plain:
            draw(painter, bar.mark, QRectF(box.left() + 6, box.center().y() - 7, 14, 14))
        room = box.adjusted(8 if self.lanes.plain else 24, 0, -1, 0)
        if painter.fontMetrics().horizontalAdvance(bar.text) <= room.width():
            painter.setPen(colour("text"))
            painter.drawText(room, Qt.AlignmentFlag.AlignVCenter, bar.text)


class LaneChart(_Chart):
    def __init__(self) -> None:
        super().__init__()
        self._bars = _Bars()
        self.box.addItem(self._bars)
        self.box.invertY()
        self.bottom.setHeight(AXIS_HEIGHT - 4)

    def draw(self, lanes: Lanes) -> None:
        self._bars.prepareGeometryChange()
        was, self._bars.lanes = self._bars.lanes, lanes
        self._bars.update()
        if (was.names, was.width) != (lanes.names, lanes.width):
            self._label(lanes)

    def _label(self, lanes: Lanes) -> None:
        names = [shorten(name, 26) for name in lanes.names]
        metrics = QFontMetrics(font(0.92))
        self.left.setWidth(max(map(metrics.horizontalAdvance, names), default=0) + 14)
        self.left.setTicks([[(place + 0.5, name) for place, name in enumerate(names)]])
        if lanes.columns:
            ticks = [(place + 0.5, name) for place, name in enumerate(lanes.columns)]
        else:
            step = self.bottom.tickSpacing(0, lanes.width, 500)[0][0]
            ticks = [(n * step, f"{n * step:g} s") for n in range(int(lanes.width / step) + 1)]
            self.grid.setContentsMargins(0, 0, 18, 0)
        self.bottom.setTicks([ticks])
        self.box.setRange(xRange=(0, lanes.width), yRange=(0, len(names)), padding=0.002)

    def viewportEvent(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return bool(super().viewportEvent(event))
        point: QPointF = self.box.mapSceneToView(self.mapToScene(event.pos()))
        slack = 3 * self.box.viewPixelSize()[0]
        tips = (
            bar.tip
            for bar in reversed(self._bars.lanes.bars)
            if bar.lane == point.y() // 1 and bar.start - slack <= point.x() <= bar.end + slack
        )
        QToolTip.showText(event.globalPos(), tooltip(next(tips, "")), self)
        return True


class CurveChart(_Chart):
    def __init__(self) -> None:
        super().__init__()
        self._curves = [pg.PlotCurveItem(antialias=True) for _ in LINE_STYLES]
        self._rules = pg.PlotCurveItem(connect="pairs")
        for curve in (self._rules, *self._curves):
            self.box.addItem(curve)
        self.bottom.setStyle(showValues=False)
        self.left.setWidth(52)
        self.grid.setContentsMargins(0, 8, 0, 8)

    def draw(self, curves: Curves) -> None:
        for place, curve in enumerate(self._curves):
            values = list(curves.series[place]) if place < len(curves.series) else []
            values *= 2 if len(values) == 1 else 1
            pen = series_pen(place)
            curve.setData([n / (len(values) - 1) for n in range(len(values))], values, pen=pen)
        top = max((value for values in curves.series for value in values), default=0) or 1
        self._scale((0, 1), [(level, f"{level:g}") for level in self._levels(top)])

    def _levels(self, top: float) -> list[float]:
        """Round numbers, from zero to just above `top`."""
        step = next(step for step in _ROUND_STEPS if step * 4 >= top)
        return [n * step for n in range(int(top / step) + 2)]

    def _scale(self, ends: Sequence[float], levels: list[tuple[float, str]]) -> None:
        """A line and a label at each level."""
        heights = [height for height, _ in levels for _ in ends]
        self._rules.setData([*ends] * len(levels), heights, pen=colour("border"), connect="pairs")
        self.left.setTicks([levels])
        self.box.setRange(xRange=ends, yRange=(heights[0], heights[-1]), padding=0.01)


class SizeChart(CurveChart):
    def __init__(self) -> None:
        super().__init__()
        self.bottom.setStyle(showValues=True, tickTextOffset=8)
        self.bottom.setHeight(28)
        self.left.setWidth(78)
        self.grid.setContentsMargins(0, 8, 6, 0)

    def draw(self, curves: BySize) -> None:  # type: ignore[override]
        span = min(_SMALLEST, curves.sizes[0]), max(_LARGEST, curves.sizes[-1])
        ends = [math.log2(size) for size in span]
        places = [math.log2(size) for size in curves.sizes]
        (values,) = curves.series
        if curves.are_times:
            heights = [math.log10(value) for value in values]
            powers = range(math.floor(min(heights)), math.floor(max(heights)) + 2)
            levels = [(float(power), duration(10.0**power)) for power in powers]
        else:
            heights = list(values)
            top = max(*heights, curves.limit or 0)
            levels = [(level, rate(level) if level else "0") for level in self._levels(top)]
        self._curves[0].setData(places, heights, pen=series_pen(0))
        limit = [curves.limit] * 2 if curves.limit else []
        self._curves[1].setData(ends[: len(limit)], limit, pen=series_pen(1))
        self.bottom.setTicks([[(math.log2(size), message_size(size)) for size in _LABELLED_SIZES]])
        self._scale(ends, levels)


class TimeChart(CurveChart):
    def __init__(self) -> None:
        super().__init__()
        self.bottom.setStyle(showValues=True, tickTextOffset=6)
        self.bottom.setHeight(22)
        self.grid.setContentsMargins(0, 9, 14, 0)
        self._scaled: object = None

    def recolour(self) -> None:
        super().recolour()
        self._scaled = None

    def draw(self, data: OverTime) -> None:  # type: ignore[override]
        for place, curve in enumerate(self._curves):
            points = data.series[place] if place < len(data.series) else ()
            curve.setData([x for x, _ in points], [y for _, y in points], pen=series_pen(place))
        points = tuple(point for series in data.series for point in series)
        latest, highest = max(x for x, _ in points), max(data.top, *(y for _, y in points))
        end = next((span for span in _SPANS if span >= latest), latest)
        step = next(step for step in _ROUND_STEPS if 2 * step >= (highest or 1))
        if (end, step) != self._scaled:  # Laying out the axes costs more than all the rest.
            self._scaled = end, step
            levels = [(0.0, "0"), *((n * step, data.words(n * step)) for n in (1, 2))]
            metrics = QFontMetrics(font(0.92))
            self.left.setWidth(max(metrics.horizontalAdvance(name) for _, name in levels) + 10)
            self.bottom.setTicks(
                [[(0, "0"), (end / 2, long_duration(end / 2).removesuffix(" 0 min"))]]
            )
            self._scale((0, end), levels)


CHARTS: dict[type, type[_Chart]] = {
    Lanes: LaneChart,
    OverTime: TimeChart,
    Curves: CurveChart,
    BySize: SizeChart,
}
