"""Two machines' adapters, and a line for each path between them."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QFont, QFontMetrics, QHelpEvent, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QToolTip, QWidget

from ...core.base.text import printable, rate
from ...core.model.machine import Adapter
from .icons import draw
from .text import tooltip
from .theme import Mark, colour, font, tint

KINDS = {
    "wired": "Cable",
    "wifi": "Wi-Fi",
    "vpn": "VPN",
    "virtual": "Virtual",
    "loopback": "Loopback",
}
SPACING = 6


@dataclass(frozen=True)
class Side:
    label: str
    adapters: Sequence[Adapter]


@dataclass(frozen=True)
class Link:
    ends: tuple[str, str]
    """The adapters' names."""
    mark: Mark
    chosen: bool
    caption: str


def describe(adapter: Adapter) -> str:
    facts = [KINDS[adapter.kind], rate(adapter.speed_mbps) if adapter.speed_mbps else ""]
    facts += [f"MTU {adapter.mtu}", "" if adapter.up else "down"]
    lines = [adapter.name, adapter.description, ", ".join(filter(None, facts))]
    return "\n".join(filter(None, [*lines, *(f"{a.ip}/{a.prefix}" for a in adapter.addresses)]))


class PathPicture(QWidget):
    def __init__(self, left: Side, right: Side, links: Sequence[Link]) -> None:
        super().__init__()
        self.sides, self.links = (left, right), sorted(links, key=lambda link: link.chosen)
        self._line = QFontMetrics(font()).height()
        self._top, self._row = self._line + 14, 2 * self._line + 12
        rows = max(len(side.adapters) for side in self.sides)
        self.setFixedHeight(self._top + rows * (self._row + SPACING))
        self.setAccessibleName(f"Adapters of {left.label} and {right.label}")

    def _box(self, side: int, place: int) -> QRectF:
        width = min(270.0, self.width() * 0.34)
        left = self.width() - width - 1 if side else 1
        return QRectF(left, self._top + place * (self._row + SPACING), width, self._row)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            curves = [(link, curve) for link in self.links if (curve := self._curve(link))]
            for link, curve in curves:
                style = Qt.PenStyle.SolidLine if link.mark == "passed" else Qt.PenStyle.DashLine
                painter.strokePath(curve, QPen(colour(link.mark), 3 if link.chosen else 1.3, style))
            for link, curve in curves:
                self._paint_badge(painter, link, curve.pointAtPercent(0.5))
            for number, side in enumerate(self.sides):
                head = self._box(number, 0)
                draw(painter, "machine", QRectF(head.left() + 2, 2, 20, 20), "accent")
                room = QRectF(head.left() + 30, 0, head.width() - 30, 24)
                _write(painter, room, side.label, font(1.08, bold=True), "text")
                for place, adapter in enumerate(side.adapters):
                    self._paint_adapter(painter, number, adapter, self._box(number, place))

    def _curve(self, link: Link) -> QPainterPath | None:
        names = [[adapter.name for adapter in side.adapters] for side in self.sides]
        if link.ends[0] not in names[0] or link.ends[1] not in names[1]:
            return None
        start, end = (self._box(side, names[side].index(link.ends[side])) for side in (0, 1))
        one, other = (
            QPointF(start.right(), start.center().y()),
            QPointF(end.left(), end.center().y()),
        )
        middle = (one.x() + other.x()) / 2
        curve = QPainterPath(one)
        curve.cubicTo(QPointF(middle, one.y()), QPointF(middle, other.y()), other)
        return curve

    def _paint_badge(self, painter: QPainter, link: Link, centre: QPointF) -> None:
        small = font(0.88, bold=link.chosen)
        room = self.width() * 0.3
        caption = _fitting(small, room - 31, link.caption, link.caption.partition(" · ")[0])
        text = QFontMetrics(small).horizontalAdvance(caption)
        width = min(text + 40.0, room) if text else 26.0
        box = QRectF(centre.x() - width / 2, centre.y() - 13, width, 26)
        painter.setPen(tint(link.mark, 0.5))
        painter.setBrush(tint(link.mark))
        painter.drawRoundedRect(box, 13, 13)
        draw(painter, link.mark, QRectF(box.left() + 5, box.top() + 5, 16, 16))
        _write(painter, box.adjusted(27, 0, -4, 0), caption, small, "text")

    def _paint_adapter(self, painter: QPainter, side: int, adapter: Adapter, box: QRectF) -> None:
        chosen = any(link.chosen and link.ends[side] == adapter.name for link in self.links)
        painter.setPen(QPen(colour("accent" if chosen else "border"), 1.5 if chosen else 1))
        painter.setBrush(tint("accent") if chosen else colour("window"))
        painter.drawRoundedRect(box, 8, 8)
        glyph = QRectF(box.left() + 10, box.center().y() - 10, 20, 20)
        draw(painter, adapter.kind, glyph, "accent" if chosen else "muted")
        first = QRectF(box.left() + 39, box.top() + 6, box.width() - 46, self._line)
        address = (adapter.usual_address or "no address") if adapter.up else "down"
        detail = _fitting(font(0.9), first.width(), f"{KINDS[adapter.kind]} · {address}", address)
        _write(painter, first, adapter.name, font(bold=chosen), "text" if adapter.up else "muted")
        _write(painter, first.translated(0, self._line), detail, font(0.9), "muted")

    def event(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return super().event(event)
        tips = (
            describe(adapter)
            for number, side in enumerate(self.sides)
            for place, adapter in enumerate(side.adapters)
            if self._box(number, place).contains(event.pos())
        )
        QToolTip.showText(event.globalPos(), tooltip(next(tips, "")), self)
        return True


def _fitting(face: QFont, room: float, whole: str, brief: str) -> str:
    """A number that has lost its middle says nothing, so a whole part is left out."""
    return whole if QFontMetrics(face).horizontalAdvance(whole) < room - 1 else brief


def _write(painter: QPainter, box: QRectF, text: str, face: QFont, ink: str) -> None:
    painter.setFont(face)
    painter.setPen(colour(ink))
    text = printable(text).replace("\n", " ")
    text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, int(box.width()))
    painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, text)
