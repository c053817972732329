"""Verdicts and remarks."""

from PySide6.QtWidgets import QHBoxLayout, QWidget

from .icons import Glyph
from .layout import Card, beside, column
from .text import Text, restyle
from .theme import Mark


def remark(mark: str, text: str, kind: str = "") -> QHBoxLayout:
    return beside(Glyph(mark), Text(text, kind).selectable())


def banner(mark: Mark, title: str, detail: str = "", *actions: QWidget) -> Card:
    words = column(Text(title, scale=1.12, bold=True), Text(detail).selectable(), gap=3)
    made = Card(beside(Glyph(mark, 22), words, *actions, gap=11), kind=f"banner-{mark}")
    made.setAccessibleName(title)
    return made


class Status(Card):
    """A banner whose words change, while its buttons keep the focus."""

    def __init__(self, *actions: QWidget) -> None:
        self._glyph, self._title = Glyph("info", 22), Text(scale=1.12, bold=True)
        self._detail = Text()
        words = column(self._title, self._detail, gap=3)
        super().__init__(beside(self._glyph, words, *actions, gap=11), kind="banner-info")

    def set(self, mark: Mark, title: str, detail: str) -> None:
        self._glyph.set(mark)
        self._title.set(title)
        self._detail.set(detail)
        self.setAccessibleName(title)
        restyle(self, "kind", f"banner-{mark}")
