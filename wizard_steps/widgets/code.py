"""Commands, scripts and logs, in a fixed-width font."""

import math

from PySide6.QtCore import QSizeF, Qt
from PySide6.QtGui import QTextOption, QWheelEvent
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QTextEdit

from ...core.base.text import printable
from .controls import CopyButton
from .layout import row
from .theme import font


class Command(QFrame):
    """Lines to be typed elsewhere. All of them are visible, and Copy takes what is shown."""

    def __init__(self, text: str, what: str, scale: float = 0.95) -> None:
        super().__init__()
        self.setProperty("kind", "code")
        self.text = printable(text)
        self._view = QTextEdit(readOnly=True)
        self._view.setProperty("kind", "bare")
        self._view.setAccessibleName(what)
        self._view.setFont(font(scale, mono=True, bold=scale > 1))
        self._view.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._view.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self._view.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._view.setFixedHeight(self._view.fontMetrics().height() + 8)
        self._view.document().documentLayout().documentSizeChanged.connect(self._fit)
        self._view.setPlainText(self.text)
        copy = CopyButton(lambda: self.text, what)
        copy.setAccessibleDescription(self.text)  # Tab stops here, and not on the text.
        line = row(self._view, copy)
        line.setContentsMargins(8, 5, 6, 5)
        self.setLayout(line)

    def _fit(self, size: QSizeF) -> None:
        if size.height():
            self._view.setFixedHeight(math.ceil(size.height()))


class Listing(QPlainTextEdit):
    """A longer text, which scrolls."""

    def __init__(self, name: str, text: str = "", lines: int = 12) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True)
        self.setProperty("kind", "code")
        self.setAccessibleName(name)
        self.setFont(font(0.9, mono=True))
        self.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse
            | Qt.TextInteractionFlag.TextSelectableByKeyboard
        )
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setFixedHeight(lines * self.fontMetrics().lineSpacing() + 24)
        self.set(text)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """The wheel scrolls the page, until the listing has been clicked."""
        super().wheelEvent(event) if self.hasFocus() else event.ignore()

    def set(self, text: str) -> None:
        self.setPlainText(printable(text.replace("\r\n", "\n")))
