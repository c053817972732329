"""Step seven: the user's own job, on every machine. It stays when the checkup ends."""

from collections.abc import Iterator
from pathlib import Path

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from ..core.model import codes
from .parts.job_client import JobClient, Work
from .parts.live_view import ANYWAY, COPY, LiveView, headline
from .parts.remembered import Remembered
from .parts.run_form import RunForm
from .parts.step import Page, Step
from .widgets.code import Command
from .widgets.controls import Button
from .widgets.layout import Card, Part, Slot, labelled, row
from .widgets.text import Text, shorten

REDRAW_MS = 100


class RunPage(Page):
    job_changed = Signal(str, str)
    """A mark and a word, for the sidebar."""

    def __init__(self, remembered: Remembered) -> None:
        super().__init__(remembered)
        self.client = JobClient(self)
        self.form, self.live = RunForm(self, self.follow), LiveView(self.client)
        self._others, self._again = Slot(), Slot()
        self.arrange("", "", self.form, self.live, self._others, self._again)
        redraw = QTimer(self, singleShot=True, interval=REDRAW_MS)
        redraw.timeout.connect(self._take_news)
        self.client.changed.connect(lambda: redraw.isActive() or redraw.start())

    def follow(self, work: Work) -> None:
        self.client.follow(work)
        self._take_news()

    def open_run(self, folder: Path) -> None:
        if not (self.client.is_running and self.client.run.folder == folder):
            self.form.for_the_others = ""
            self.follow(lambda run: run.attach(folder))

    def _take_news(self) -> None:
        job, is_stopping = self.client.job, self.client.run.is_stopping
        mark, _, word = headline(job, is_stopping=is_stopping) if job else ("pending", "", "")
        self.job_changed.emit(mark, word)

    def refresh(self) -> None:
        job = self.client.job
        if job and not job.is_followed and self.form.offer:  # The host starts the next job.
            self.client.leave()
            job = None
        state = job.state if job else None
        self.title.set("Your job" if job else "Run your job")
        about = "It starts on every machine, and goes on when you close this window."
        self.intro.set(shorten(state.run.command, 160) if state else "" if job else about)
        self.form.setVisible(not job)
        self.live.setVisible(bool(job))
        self.live.present(job) if job else self.form.present()
        waits = job and job.is_followed and not (state or job.question or job.copying)
        line = self.form.for_the_others if waits else ""
        self._others.fill(line, lambda: _for_the_others(line))
        refusal = job.refusal if job else None
        differs = any(f.code == codes.JOB_DIFFERS for f in refusal.errors) if refusal else False
        self._again.fill(differs, self._ways_on if differs else list)

    def _ways_on(self) -> Iterator[Part]:
        if self.view.role != "join":
            anyway = Button(ANYWAY, lambda: self.form.start(anyway=True))
            copy = Button(COPY, lambda: self.form.start(copy=True))
            yield row(*([] if self.form.is_paired else [copy]), anyway, None)

    def first_control(self) -> QWidget | None:
        return None if self.client.job or self.form.offer else self.form.command

    def next_text(self) -> str:
        job = self.client.job
        if job and not job.is_followed:
            return "Run another job" if job.state else "Try again"
        return "Start" if not job and self.form.command.text().strip() else "Finish"

    def proceed(self) -> bool:
        if (action := self.next_text()) == "Start":
            self.form.start()
        elif action != "Finish":
            self.client.leave()
        return action == "Finish"

    def stop(self) -> None:
        self.client.leave()


def _for_the_others(line: str) -> Iterator[Part]:
    if line:
        press = Text("Press “Start it here” in the window of each other machine.", bold=True)
        command = Command(line, "the command for the other machine")
        yield Card(press, labelled("Or run this there, in the project's folder", command))


STEP = Step(RunPage, lambda _: ("pending", ""))
