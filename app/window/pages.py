"""The window's pages, each in its own scroll area."""

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QScrollArea, QStackedWidget

from ...wizard_steps.order import DIAGNOSE, RUN, START, STEPS, step
from ...wizard_steps.parts.remembered import Remembered
from ...wizard_steps.parts.step import Page
from ...wizard_steps.start import StartPage
from ...wizard_steps.widgets.pacing import PAUSE_MS

NAMES = (*STEPS.values(), "Diagnose my job", "Machines")


class Pages(QStackedWidget):
    built = Signal(object)

    def __init__(self, remembered: Remembered) -> None:
        super().__init__()
        self._remembered = remembered
        self._pages: dict[int, tuple[Page, QScrollArea]] = {}
        self._builder = QTimer(self, interval=PAUSE_MS)
        self._builder.timeout.connect(self._build_next)

    def at(self, place: int) -> Page:
        if place not in self._pages:
            scroll = QScrollArea(widgetResizable=True)
            scroll.setAccessibleName(NAMES[place])
            self.addWidget(scroll)
            scroll.setWidget(page := self._make(place))
            self._pages[place] = page, scroll
            self.built.emit(page)
        return self._pages[place][0]

    def _make(self, place: int) -> Page:
        if place == DIAGNOSE:
            from ...wizard_steps.diagnose import DiagnosePage

            return DiagnosePage(self._remembered)
        return (StartPage if place == START else step(place).page)(self._remembered)

    def turn_to(self, place: int) -> None:
        page, scroll = self._pages[place]
        self.setCurrentWidget(scroll)
        (page.first_control() or scroll).setFocus()

    def show_focus(self) -> None:
        """A scroll area follows Tab by itself only from one of its own controls to another."""
        scroll, focus = self.currentWidget(), self.window().focusWidget()
        if isinstance(scroll, QScrollArea) and focus:
            scroll.ensureWidgetVisible(focus)

    def build_ahead(self) -> None:
        """Empty pages are built one at a time while idle, so that turning to one is quick."""
        self._builder.start()

    def _build_next(self) -> None:
        if missing := set(range(len(NAMES))) - set(self._pages):
            self.at(min(missing))
        else:
            self._builder.stop()

    def forget_steps(self) -> None:
        """The next checkup starts with clean pages, and with the first page's form as it was."""
        for place in set(self._pages) - {START, DIAGNOSE, RUN}:
            page, scroll = self._pages.pop(place)
            page.stop()
            self.removeWidget(scroll)
            scroll.deleteLater()
        self.build_ahead()

    def stop(self) -> None:
        self._builder.stop()
        for page, _ in self._pages.values():
            page.stop()
