"""A step is data, and says where it stands without a widget."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from ..widgets.layout import GAP, Panel, Part, column
from ..widgets.text import Text
from ..widgets.theme import Mark
from .remembered import Remembered
from .view import View


class Page(Panel):
    requested = Signal(object)
    """A `Request` for the running checkup."""
    page_wanted = Signal(int)
    job_wanted = Signal(object)
    """What the Run step is to start, as a function of a `JobRun`."""
    changed = Signal()
    """`problem` or `next_text` may now say something else."""

    def __init__(self, remembered: Remembered) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_StaticContents)  # Growing repaints only the end.
        self.remembered = remembered
        self.view = View()
        self.title = Text(scale=1.55, bold=True)
        self.intro = Text(kind="muted")

    def arrange(self, title: str, intro: str, *parts: Part) -> None:
        self.title.set(title)
        self.intro.set(intro)
        body = column(column(self.title, self.intro, gap=3), *parts, None, gap=GAP)
        body.setContentsMargins(28, 20, 28, 20)
        self.setLayout(body)

    def present(self, view: View) -> None:
        self.view = view
        self.refresh()

    def request(self, what: object) -> Callable[[], None]:
        return lambda: self.requested.emit(what)

    def refresh(self) -> None:
        """Bring the widgets up to date with `view`."""

    def first_control(self) -> QWidget | None:
        """What gets the focus when the page opens. Otherwise the arrow keys scroll."""
        return None

    def problem(self) -> str | None:
        """What is wrong with the user's typing, if that should keep Next off."""
        return None

    def next_text(self) -> str:
        return "Next"

    def proceed(self) -> bool:
        """Next was pressed. Returns whether to leave the page."""
        return True

    def stop(self) -> None:
        """End whatever the page has started."""


class Step(NamedTuple):
    page: Callable[[Remembered], Page]
    status: Callable[[View], tuple[Mark, str]]
    """A mark and a few words for the sidebar."""
    obstacle: Callable[[View], str | None] = lambda view: None
    """Why one may not go on yet, as a sentence."""
