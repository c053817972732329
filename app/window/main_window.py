"""The main window: the sidebar, one page at a time, and the way between pages."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QSize, QTimer
from PySide6.QtGui import QCloseEvent, QKeyEvent, QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QLineEdit, QWidget

from ...wizard_steps.order import (
    DIAGNOSE,
    EXPORT,
    MACHINES,
    RUN,
    START,
    STEPS,
    active_step,
    preload,
    reachable,
    step,
)
from ...wizard_steps.parts.remembered import Remembered
from ...wizard_steps.parts.step import Page
from ...wizard_steps.parts.view import View
from ...wizard_steps.start import StartPage
from ...wizard_steps.widgets.background import in_background, once_painted
from ...wizard_steps.widgets.controls import ENTER_KEYS
from ...wizard_steps.widgets.fields import ask_for_files
from ...wizard_steps.widgets.focus import order_tabs
from ...wizard_steps.widgets.layout import NARROW, column, row
from ...wizard_steps.widgets.pacing import PAUSE_MS, TURN_SECONDS, build_for
from ...wizard_steps.widgets.text import shorten
from ...wizard_steps.widgets.theme import apply_style
from .alerts import Alerts
from .closing import may_close
from .controller import CheckupController
from .footer import Footer
from .pages import Pages
from .settings import save_settings
from .sidebar import Sidebar

if TYPE_CHECKING:
    from ...core.model.options import Options
    from ...core.model.report import Report
    from ...wizard_steps.diagnose import DiagnosePage
    from ...wizard_steps.parts.job_client import Work
    from ...wizard_steps.run import RunPage
    from ...wizard_steps.widgets.theme import Mark

SIZE = QSize(1120, 780)
SMALLEST = QSize(640, 310)
"""What a screen of 1366×768 leaves at a scale of 200%."""
ROOMY = QSize(900, 450)
"""Below this, the sidebar shows the steps' numbers in place of their names."""
FRAME = QSize(40, 70)
"""Room on the screen for the title bar and borders."""


class Window(QWidget):
    def __init__(self, remembered: Remembered, turn: float = TURN_SECONDS) -> None:
        super().__init__()
        self._turn, self._next_turn = turn, QTimer(self, singleShot=True, interval=PAUSE_MS)
        self._next_turn.timeout.connect(self._refresh_page)
        self._remembered = remembered
        self.controller = CheckupController(self)
        self.sidebar, self.alerts, self.footer = Sidebar(), Alerts(), Footer()
        self._pages = Pages(remembered)
        self.place = self._step = START
        self._following = False
        self._seen = View()
        main = column(self.alerts, self._pages, self.footer, gap=0, grow=self._pages)
        self.setLayout(row(self.sidebar, main, gap=0, grow=main))
        self.setMinimumSize(SMALLEST)
        self.resize(SIZE.boundedTo(self.screen().availableSize() - FRAME))
        self._connect()
        self.go(START)
        apply_style(self)
        once_painted(self, self._preload)

    def _preload(self) -> None:
        in_background(self, preload, lambda _: self._pages.build_ahead(), self.alerts.show_problem)

    def _connect(self) -> None:
        self._pages.built.connect(self._connect_page)
        self.controller.changed.connect(self._take_view)
        self.controller.refused.connect(self.alerts.show_problem)
        self.controller.job_reopened.connect(self._show_job)
        self.sidebar.chosen.connect(self.visit)
        self.sidebar.report_wanted.connect(self._ask_for_report)
        self.alerts.answered.connect(self.controller.answer)
        self.alerts.restart_wanted.connect(self.controller.reset)
        self.footer.cancel.clicked.connect(self._cancel)
        self.footer.back.clicked.connect(self._back)
        self.footer.next.clicked.connect(self._next)
        keys = {
            "Alt+Right": self.footer.next.click,
            "Alt+Left": lambda: None if self.place in (START, MACHINES) else self._back(),
            "Ctrl+D": lambda: self.visit(DIAGNOSE),
            "Ctrl+O": self._ask_for_report,
            "Ctrl+Q": self._ask_to_close,
            "Ctrl+W": self._ask_to_close,
        }
        for place in range(len(STEPS)):
            keys[f"Ctrl+{place + 1}"] = self.sidebar.entries[place].click
        for key, action in keys.items():
            QShortcut(QKeySequence(key), self).activated.connect(action)

    @property
    def page(self) -> Page:
        return self._pages.at(self.place)

    @property
    def run_page(self) -> RunPage:
        return cast("RunPage", self._pages.at(RUN))

    def visit(self, place: int) -> None:
        """The user's own move, after which a joiner's window stays where it is put."""
        self._following = False
        self.alerts.mark_notices_read()
        self.go(place)

    def go(self, place: int) -> None:
        if place == MACHINES and not self.controller.view.begun:
            place = START
        self.place = place
        self._step = self._step if place == DIAGNOSE else place
        self._refresh()
        self._pages.turn_to(place)

    def _connect_page(self, page: Page) -> None:
        page.requested.connect(self.controller.submit)
        page.changed.connect(self._refresh_footer)
        page.page_wanted.connect(self.visit)
        page.job_wanted.connect(self._watch)
        if isinstance(page, StartPage):
            page.started.connect(self._start)
            page.runs.chosen.connect(self._open_run)
        elif hasattr(page, "job_changed"):
            page.job_changed.connect(self._take_job)

    def _watch(self, work: Work) -> None:
        self.run_page.follow(work)
        self.visit(RUN)

    def _open_run(self, folder: Path) -> None:
        self.run_page.open_run(folder)
        self.visit(RUN)

    def _take_job(self, mark: Mark, word: str) -> None:
        self.sidebar.entries[RUN].set_state(mark, word)
        if self.place == RUN:
            self._refresh_page()

    def _take_view(self) -> None:
        view, before = self.controller.view, self._seen
        self._seen = view
        if not view.begun:
            self.go(START)
            self._pages.forget_steps()
        elif view.saved_as and view.latest is not before.latest:
            self.go(active_step(view))
        elif view.role == "join" and view.state.proposal != before.state.proposal:
            self.visit(RUN)
        elif self.place in (DIAGNOSE, RUN):
            self._refresh()
        elif self._following and view.live and active_step(view) != self.place:
            self.go(active_step(view))
        elif self.place == START or not (view.paired or reachable(view)[self.place]):
            self.go(MACHINES)
        else:
            self._refresh()

    def _refresh(self) -> None:
        view = self.controller.view
        self.setWindowTitle(f"{shorten(view.saved_as, 60)} – unhang" if view.saved_as else "unhang")
        self.sidebar.present(view, self.place)
        self.alerts.present(view, in_steps=self.place not in (DIAGNOSE, RUN))
        self._refresh_page()

    def _refresh_page(self) -> None:
        page = self.page
        if not build_for(self._turn, lambda: page.present(self.controller.view)):
            self._next_turn.start()
        self._refresh_footer()

    def _refresh_footer(self) -> None:
        view = self.controller.view
        obstacle = step(self.place).obstacle(view) if self.place <= EXPORT else None
        self.footer.present(view, self.page.next_text(), self.page.problem() or obstacle)
        self.footer.back.set("Start over" if self.place == MACHINES and view.paired else "Back")
        self.footer.back.setVisible(self.place != START)
        self.footer.cancel.set("Disconnect" if view.paired and not view.busy else "Cancel")
        something_to_end = view.busy or (view.live and not view.alone)
        self.footer.cancel.setVisible(something_to_end and self.place not in (DIAGNOSE, RUN))

    def _start(self, options: Options) -> None:
        self._following = options.role == "join"
        self.alerts.show_problem("")
        save_settings(self._remembered)
        self.controller.start(options)

    def _next(self) -> None:
        if not self.page.proceed():
            return
        ahead = reachable(self.controller.view)[
            self.place + 1 : None if self.place == EXPORT else RUN
        ]
        if self.place == RUN or (self.place == EXPORT and self.page.next_text() == "Finish"):
            self._ask_to_close()
        elif any(ahead):
            self.visit(self.place + 1 + ahead.index(True))

    def _back(self) -> None:
        if self.place == MACHINES:
            self.controller.reset()
        elif self.place == DIAGNOSE:
            self.visit(self._step)
        else:
            self.visit(self.place - 1 if self.controller.view.paired else MACHINES)

    def _cancel(self) -> None:
        if self.controller.view.has_results:
            self.controller.stop()  # What was found stays on screen, and can be saved.
        else:
            self.controller.reset()

    def _ask_for_report(self) -> None:
        title = "Open a report.json that unhang saved"
        ask_for_files(self, title, lambda names: self.open_report(Path(names[0])))

    def open_report(self, path: Path) -> None:
        self.alerts.show_problem("")
        self.controller.reopen(path)

    def _show_job(self, report: Report) -> None:
        self.visit(DIAGNOSE)
        cast("DiagnosePage", self.page).show_report(report)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.sidebar.set_compact(self.width() < ROOMY.width() or self.height() < ROOMY.height())
        if (event.oldSize().width() < NARROW) != (self.width() < NARROW):
            QTimer.singleShot(0, self, self._refresh)

    def focusNextPrevChild(self, forward: bool) -> bool:
        order_tabs(self.alerts, self._pages, self.footer, self.sidebar)
        moved = super().focusNextPrevChild(forward)
        self._pages.show_focus()
        return moved

    def keyPressEvent(self, event: QKeyEvent) -> None:
        # Enter in a field or a listing belongs to it, except in the first page's form.
        focus = self.focusWidget()
        in_text = focus and (isinstance(focus, QLineEdit) or focus.inherits("QPlainTextEdit"))
        typing = in_text and self.place != START
        if event.key() in ENTER_KEYS:
            if isinstance(self.page, StartPage) and self.page.problem() and not in_text:
                self.page.form.focus_first_control()
            elif not typing and self.place not in (DIAGNOSE, RUN):
                self.footer.next.click()
        else:
            super().keyPressEvent(event)

    def _ask_to_close(self) -> None:
        if may_close(self, self.run_page.client):
            self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        if event.spontaneous() and not may_close(self, self.run_page.client):
            return event.ignore()
        self.controller.stop()
        self._pages.stop()
        save_settings(self._remembered)
