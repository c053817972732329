"""The window's one client of `JobRun`. It follows one job at a time, on a thread."""

import contextlib
import queue
from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from ...core.job.run.client import Cancelled, Client, JobState, NotStarted
from ...core.job.run.job_run import JobRun
from ...core.job.run.news import WANTED_FILE, News
from ...core.model.report import Report
from ...core.project.outcome import Progress
from ...core.speedup.words import model_size
from ..widgets.background import in_background, relay
from ..widgets.notification import show_notification

KEPT_LINES = 1000
"""Of each machine. A search reads the whole log."""
KEPT_NOTICES = 5

Work = Callable[[JobRun], JobState]


class Followed:
    """What is known of one job."""

    def __init__(self) -> None:
        self.is_followed = True
        self.state: JobState | None = None
        self.notices: deque[str] = deque(maxlen=KEPT_NOTICES)
        self.question = self.copying = self.problem = ""
        self.refusal: Report | None = None
        self.output: dict[str, tuple[int, tuple[str, ...]]] = {}
        """For each machine, how many lines there have been, and the latest. Any thread sets it."""
        self.answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self.news = News()

    def take_output(self, machine: str, lines: list[str]) -> None:
        count, kept = self.output.get(machine, (0, ()))
        self.output[machine] = count + len(lines), (*kept, *lines)[-KEPT_LINES:]


class JobClient(QObject):
    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.job: Followed | None = None
        self.run = JobRun(Client())

    @property
    def is_running(self) -> bool:
        return bool(self.job and self.job.is_followed and self.run.folder)

    def follow(self, work: Work) -> None:
        """A job that was followed so far goes on."""
        self.leave()
        self.job = job = Followed()

        def setter(name: str) -> Callable[[object], None]:
            return relay(self, lambda value: self._set(job, **{name: value}))

        def confirm(question: str) -> bool:
            ask(question)
            return job.answers.get()

        def tell(notice: str) -> None:
            job.notices.append(notice)
            self._set(job)

        def show_copying(progress: Progress) -> None:
            amount = f"{model_size(progress.done)} of {model_size(progress.total)}"
            words = f"Copying to {progress.machine}: {amount}"
            self._set(job, copying=words * (progress.done < progress.total))

        def attempt() -> dict[str, object]:
            try:
                return {"state": work(run)}
            except NotStarted as error:
                return {"problem": str(error), "refusal": error.report}
            except Cancelled as error:
                return {"problem": str(error)}

        def end(changes: dict[str, object]) -> None:
            job.answers.put(False)  # For a question that the start has not waited for.
            self._set(job, is_followed=False, question="", **changes)

        ask = setter("question")
        client = Client(
            on_state=setter("state"),
            on_output=job.take_output,
            on_notice=relay(self, tell),
            on_copying=relay(self, show_copying),
            confirm=confirm,
            graphical=True,
        )
        self.run = run = JobRun(client)
        in_background(self, attempt, end, lambda problem: end({"problem": problem}))
        self.changed.emit()

    def _set(self, job: Followed, **changes: object) -> None:
        if job is not self.job:
            return
        is_first = job.state is None
        vars(job).update(changes)
        if job.state and is_first:
            job.notices.clear()  # They were about the start.
            if self.run.folder and job.state.status is None:
                with contextlib.suppress(OSError):
                    (self.run.folder / WANTED_FILE).touch()
        if job.state and (news := job.news.of(job.state)):
            show_notification(self, *news)
        self.changed.emit()

    def answer(self, yes: bool) -> None:
        if self.job and self.job.question:
            self.job.answers.put(yes)
            self._set(self.job, question="")

    def stop(self) -> None:
        """The first time, the ranks get time to save."""
        self.run.stop(now=self.run.is_stopping)
        self.changed.emit()

    def leave(self) -> None:
        """A job that runs goes on. One that has not started yet never will."""
        self.run.detach()
        self.job = None
        self.changed.emit()
