"""The list of steps, each with its state."""

from PySide6.QtCore import QSize, Signal
from PySide6.QtWidgets import QFrame

from ..wizard_steps.order import DIAGNOSE, MACHINES, START, STEPS, reachable, step
from ..wizard_steps.view import View
from ..wizard_steps.widgets.controls import Tile
from ..wizard_steps.widgets.icons import Glyph
from ..wizard_steps.widgets.layout import column, row
from ..wizard_steps.widgets.text import Line, Text
from ..wizard_steps.widgets.theme import SPOKEN


class _Entry(Tile):
    lines = 2

    def __init__(self, name: str, glyph: str = "pending") -> None:
        self.glyph, self.words = Glyph(glyph, 20), Line("", "muted", scale=0.88)
        words = column(None, Line(name), self.words, None, gap=0)
        super().__init__(name, row(self.glyph, words, gap=10, grow=words), kind="step")
        self.body.setContentsMargins(10, 1, 6, 1)

    def sizeHint(self) -> QSize:
        return QSize(0, self.lines * self.fontMetrics().height() + 16)


class Sidebar(QFrame):
    chosen = Signal(int)
    report_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("kind", "sidebar")
        self.setAccessibleName("Steps")
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("Open a saved report") + 84)
        self.entries = [_Entry(name) for name in STEPS.values()]
        self.entries.append(_Entry("Diagnose my job", "diagnose"))
        opener = _Entry("Open a saved report", "folder")
        opener.setCheckable(False)
        opener.clicked.connect(self.report_wanted)
        opener.lines = self.entries[DIAGNOSE].lines = 1
        for place, entry in enumerate(self.entries):
            entry.clicked.connect(lambda _=False, place=place: self.chosen.emit(place))
        brand = row(Glyph("unhang", 30), Text("unhang", scale=1.35, bold=True, wrap=False), None)
        brand.setContentsMargins(6, 6, 0, 14)
        body = column(brand, *self.entries[:DIAGNOSE], None, self.entries[DIAGNOSE], opener, gap=2)
        body.setContentsMargins(10, 12, 11, 10)
        self.setLayout(body)

    def present(self, view: View, current: int) -> None:
        for place, opened in enumerate(reachable(view)):
            mark, words = step(place).status(view) if view.begun else ("pending", "")
            entry = self.entries[place]
            entry.glyph.set(mark)
            entry.words.set(words)
            entry.setAccessibleDescription(f"{SPOKEN[mark]}. {words}")
            entry.setEnabled(opened)
        for place, entry in enumerate(self.entries):
            entry.setChecked(place == (MACHINES if current == START else current))
