"""The SVG icons, drawn in the theme's colours."""

import functools
import time

from PySide6.QtCore import QRectF, Qt, QTimer
from PySide6.QtGui import QIcon, QPainter, QPaintEvent, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QWidget

from .theme import ICONS, SPOKEN, colour

FRAME_MS = 66


@functools.cache
def _renderer(name: str, ink: str) -> QSvgRenderer:
    return QSvgRenderer((ICONS / f"{name}.svg").read_bytes().replace(b"currentColor", ink.encode()))


def _ink(name: str, ink: str) -> str:
    """Without an ink, a mark gets its own colour, and anything else a muted one."""
    return colour(ink or (name if name in SPOKEN else "muted")).name()


def draw(painter: QPainter, name: str, box: QRectF, ink: str = "") -> None:
    _renderer(name, _ink(name, ink)).render(painter, box)


def icon(name: str, ink: str = "", sizes: tuple[int, ...] = (16, 32, 48)) -> QIcon:
    return _icon(name, _ink(name, ink), sizes)


@functools.cache
def _icon(name: str, ink: str, sizes: tuple[int, ...]) -> QIcon:
    made = QIcon()
    for size in sizes:
        pixmap = QPixmap(size, size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            _renderer(name, ink).render(painter)
        made.addPixmap(pixmap)
    return made


class Glyph(QWidget):
    """An icon. `running` turns while it can be seen."""

    def __init__(self, name: str, size: int = 18, ink: str = "") -> None:
        super().__init__()
        self.name, self._ink = "", ink
        self.setFixedSize(size, size)
        self._frame_due = False
        self.set(name)

    def set(self, name: str) -> None:
        if name != self.name:
            self.name = name
            self.setAccessibleName(SPOKEN.get(name, ""))  # type: ignore[call-overload]
            self.update()

    def _next_frame(self) -> None:
        self._frame_due = False
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        half = self.width() / 2
        with QPainter(self) as painter:
            painter.translate(half, half)
            if self.name == "running":
                painter.rotate(time.monotonic() * 300 % 360)
                if not self._frame_due:
                    self._frame_due = True
                    QTimer.singleShot(FRAME_MS, self, self._next_frame)
            draw(painter, self.name, QRectF(-half, -half, 2 * half, 2 * half), self._ink)
