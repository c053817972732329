"""Verdicts and remarks."""

from PySide6.QtWidgets import QHBoxLayout, QWidget

from .icons import Glyph
from .layout import Card, beside, column
from .text import Text
from .theme import Mark


def remark(mark: str, text: str, kind: str = "") -> QHBoxLayout:
    return beside(Glyph(mark), Text(text, kind).selectable())


def banner(mark: Mark, title: str, detail: str = "", *actions: QWidget) -> Card:
    words = column(Text(title, scale=1.12, bold=True), Text(detail).selectable(), gap=3)
    made = Card(beside(Glyph(mark, 22), words, *actions, gap=11), kind=f"banner-{mark}")
    made.setAccessibleName(title)
    return made
