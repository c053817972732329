"""The list of steps, each with its state."""

from PySide6.QtCore import QSize, Signal
from PySide6.QtWidgets import QFrame

from ...wizard_steps.order import DIAGNOSE, MACHINES, RUN, START, STEPS, reachable, step
from ...wizard_steps.parts.view import View
from ...wizard_steps.widgets.controls import Tile
from ...wizard_steps.widgets.icons import Glyph
from ...wizard_steps.widgets.layout import column, holder, row
from ...wizard_steps.widgets.text import Line, Text
from ...wizard_steps.widgets.theme import SPOKEN, Mark

OPEN = "Open a saved report"


class _Entry(Tile):
    """A step has a number, and a second line for its state."""

    def __init__(self, name: str, keys: str, glyph: str = "pending", number: str = "") -> None:
        self._name, self._number, self._state, self._compact = name, number, "", False
        self.glyph, self._title = Glyph(glyph, 20), Line(name)
        self._words = Line("", "muted", scale=0.88)
        words = column(None, self._title, self._words, None, gap=0)
        super().__init__(name, row(self.glyph, words, gap=10, grow=words), kind="step")
        self.body.setContentsMargins(10, 1, 6, 1)
        self.setToolTip(f"{name} ({keys})")

    def set_state(self, mark: Mark, words: str) -> None:
        self._state = words
        self.glyph.set(mark)
        self._words.set("" if self._compact else words)
        self.setAccessibleDescription(f"{SPOKEN[mark]}. {words}")

    def set_compact(self, compact: bool) -> None:
        self._compact = compact
        self._title.set(self._number if compact else self._name)
        self._words.set("" if compact else self._state)
        self.updateGeometry()

    def sizeHint(self) -> QSize:
        lines = 2 if self._number and not self._compact else 1
        return QSize(0, lines * self.fontMetrics().height() + 16)


class Sidebar(QFrame):
    chosen = Signal(int)
    report_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("kind", "sidebar")
        self.setAccessibleName("Steps")
        numbered = enumerate(STEPS.values(), 1)
        self.entries = [_Entry(name, f"Ctrl+{n}", number=str(n)) for n, name in numbered]
        self.entries.append(_Entry("Diagnose my job", "Ctrl+D", "diagnose"))
        self._opener = _Entry(OPEN, "Ctrl+O", "folder")
        self._opener.setCheckable(False)
        self._opener.clicked.connect(self.report_wanted)
        for place, entry in enumerate(self.entries):
            entry.clicked.connect(lambda _=False, place=place: self.chosen.emit(place))
        name = Text("unhang", scale=1.35, bold=True, wrap=False)
        self._brand = holder(row(Glyph("unhang", 30), name, None))
        self._brand.setContentsMargins(6, 6, 0, 14)
        steps, tools = self.entries[:DIAGNOSE], (self.entries[DIAGNOSE], self._opener)
        body = column(self._brand, *steps, None, *tools, gap=2)
        body.setContentsMargins(10, 12, 11, 10)
        self.setLayout(body)
        self.set_compact(False)

    def set_compact(self, compact: bool) -> None:
        self._brand.setVisible(not compact)
        for entry in (*self.entries, self._opener):
            entry.set_compact(compact)
        widest = self.fontMetrics().horizontalAdvance("0" if compact else OPEN)
        self.setFixedWidth(widest + (70 if compact else 84))

    def present(self, view: View, current: int) -> None:
        for place, opened in enumerate(reachable(view)[:RUN]):  # Run has a state of its own.
            if view.paired or (view.begun and opened):
                self.entries[place].set_state(*step(place).status(view))
            else:
                self.entries[place].set_state("pending", "")
            self.entries[place].setEnabled(opened)
        for place, entry in enumerate(self.entries):
            entry.setChecked(place == (MACHINES if current == START else current))
