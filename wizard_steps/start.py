"""The page that the window opens on, before there is a checkup."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from ..core.base.errors import BadInput
from ..core.systems import desktop
from .order import DIAGNOSE
from .parts.remembered import Remembered
from .parts.run_list import RunList
from .parts.start_form import ACTIONS, StartForm
from .parts.step import Page
from .widgets.controls import Button
from .widgets.icons import Glyph
from .widgets.layout import GAP, Card, beside, column, row
from .widgets.notes import remark
from .widgets.text import Text

PROMISES = (
    ("search", "Finds the cause", "It tests your adapters, ports and variables."),
    ("machine", "Tests the fix", "You get a script only after that file has trained."),
    ("vpn", "Asks first", "A firewall rule is shown to you, and can be undone."),
)
FIREWALL_PROMPT = (
    "Windows may now ask whether to allow unhang, and then Python, through its firewall. "
    "Each time, select the type of your network, which is usually Public, and click Allow."
)
PAIRING_SECONDS = 3600.0
"""Long enough to walk to the other machine and install unhang there."""


class StartPage(Page):
    started = Signal(object)
    """The `Options` of a new checkup."""

    def __init__(self, remembered: Remembered) -> None:
        super().__init__(remembered)
        self.form, self.runs = StartForm(remembered), RunList()
        promises = row(gap=2 * GAP)
        promises.setContentsMargins(16, 8, 16, 8)
        for glyph, name, text in PROMISES:
            words = column(Text(name, bold=True), Text(text, "muted"), None, gap=2)
            promises.addLayout(beside(Glyph(glyph, 20), words), 1)
        question = Text("Does the hang come later, or do you already have an error log?")
        button = Button("Diagnose my job", lambda: self.page_wanted.emit(DIAGNOSE), "diagnose")
        prompt = remark("info", FIREWALL_PROMPT) if desktop.FIREWALL_PROMPTS else column()
        self.arrange(
            "Which machines will train together?",
            "Start unhang on each of them. Invite on one, and join on the others.",
            *(self.form, prompt, self.runs, promises, Card(row(question, button, grow=question))),
        )
        self.form.changed.connect(self.changed)

    def showEvent(self, event: QShowEvent) -> None:
        self.runs.look_soon()

    def first_control(self) -> QWidget:
        return self.form.first_control()

    def problem(self) -> str | None:
        try:
            self.form.answers()
        except BadInput as error:
            return str(error)
        return None

    def next_text(self) -> str:
        return ACTIONS[self.form.modes.key]

    def proceed(self) -> bool:
        from ..core.model.options import Options

        self.form.remember()
        self.started.emit(Options(**self.form.answers(), wait=PAIRING_SECONDS, interactive=True))
        return False
