"""What is shown above whichever page is open: a question, an early end, and new notices."""

from collections.abc import Iterator

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMessageBox

from ...core.base.text import printable
from ...wizard_steps.parts.view import View
from ...wizard_steps.widgets.controls import Button
from ...wizard_steps.widgets.layout import Card, Part, Slot, is_narrow
from ...wizard_steps.widgets.notes import banner, remark
from ...wizard_steps.widgets.text import shorten

SHOWN_NOTICES = 2
NOTICE_LENGTH, REASON_LENGTH = 200, 480
"""Alerts do not scroll, so a peer's long text must not push the page out of the window."""


class Alerts(Slot):
    answered = Signal(bool)
    restart_wanted = Signal()

    def __init__(self) -> None:
        super().__init__(gap=8)
        self.setContentsMargins(28, 14, 28, 2)
        self._view, self._read, self._problem = View(), 0, ""
        self._in_steps = True

    def present(self, view: View, *, in_steps: bool = True) -> None:
        if not view.latest:
            self._read = 0
        elif view.paired and self._view.live and not self._view.paired:
            self._read = len(view.state.notices)  # They were about pairing.
        self._view, state = view, view.latest
        question = state.question if state else None
        ended = state.report.summary if state and state.report and view.interrupted else None
        shown = 1 if is_narrow(self) else SHOWN_NOTICES
        unread = state.notices[self._read :][-shown:] if state and ended is None else ()
        ended, self._in_steps = ended if in_steps else None, in_steps
        key = (question, ended, unread, self._problem)
        self.fill(key, lambda: self._parts(question, ended, unread))

    def show_problem(self, problem: str) -> None:
        self._problem = problem
        self.present(self._view, in_steps=self._in_steps)

    def mark_notices_read(self) -> None:
        self._read = len(self._view.latest.notices) if self._view.latest else 0

    def _dismiss(self) -> None:
        self.mark_notices_read()
        self.show_problem("")

    def _parts(
        self, question: str | None, ended: str | None, notices: tuple[str, ...]
    ) -> Iterator[Part]:
        if self._problem:
            problem = shorten(self._problem, REASON_LENGTH)
            yield banner("failed", "That did not work", problem, self._closer())
        if question:
            no = Button("No", lambda: self.answered.emit(False))
            yes = Button("Yes", lambda: self.answered.emit(True), kind="primary")
            yield banner("warning", "unhang needs your answer", question, no, yes)
        if ended is not None:
            again = Button("Start over", self.restart_wanted.emit, "stale")
            yield banner(
                "warning", "The checkup did not finish", shorten(ended, REASON_LENGTH), again
            )
        if notices:
            line = remark("info", "\n".join(map(_first_sentences, notices)))
            if max(map(len, notices)) > NOTICE_LENGTH:
                line.addWidget(Button("Show all", lambda: self._show_whole(notices)))
            line.addWidget(self._closer())
            card = Card(line, kind="banner-info")
            card.body.setContentsMargins(16, 8, 10, 8)
            yield card

    def _show_whole(self, notices: tuple[str, ...]) -> None:
        box = QMessageBox(self, textFormat=Qt.TextFormat.PlainText)
        box.setText(printable("\n\n".join(notices)))
        box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.open()

    def _closer(self) -> Button:
        made = Button("", self._dismiss, "close", "quiet")
        made.setAccessibleName("Dismiss")
        return made


def _first_sentences(notice: str) -> str:
    """A command that has lost its middle would mislead."""
    whole = notice[:NOTICE_LENGTH].rpartition(". ")[0]
    return f"{whole}." if whole and notice[NOTICE_LENGTH:] else shorten(notice, NOTICE_LENGTH)
