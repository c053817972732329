"""Runs the user's job on this machine: the button that starts and stops it, and its output."""

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QTimer

from ...core.base.errors import BadInput
from ...core.base.text import printable
from ...core.job.run.client import Client, JobState, RunOptions
from ...core.job.run.job_run import JobRun
from ...core.model.options import DEFAULT_OUT
from ...core.systems.desktop import split_words
from ..widgets.background import relay
from ..widgets.code import Listing
from ..widgets.controls import Button
from ..widgets.layout import Card, heading, row
from ..widgets.text import Text
from .job_result import JobEnd, JobResult

KEPT_LINES = 2000
LINES_AT_ONCE = 200
"""A job can print faster than a window can draw. The newest lines are the ones kept."""
LINE_LENGTH = 500
DRAIN_MS = 200


def split_command(text: str) -> list[str]:
    try:
        return split_words(text.replace("\\\n", " "))
    except ValueError as error:
        raise BadInput(f"Cannot read that as a command: {error}.") from None


class Watcher(Card):
    def __init__(
        self, result: JobResult, text: str, action: Callable[[], None], kind: str = ""
    ) -> None:
        self.output = Listing("The job's output", lines=10)
        self.output.setMaximumBlockCount(KEPT_LINES)
        self._clock = Text(kind="muted", wrap=False)
        self._longer = Button("Wait longer", lambda: self.job.wait_longer() if self.job else None)
        title = row(heading("The job's output"), None, self._clock, self._longer)
        super().__init__(title, self.output)
        self._result, self._text = result, text
        self.button = Button(text, lambda: self.stop() if self.job else action(), "play", kind)
        self.job: JobRun | None = None
        self._deadline: float | None = None
        self._lines: deque[str] = deque(maxlen=LINES_AT_ONCE)
        self._began = 0.0
        self._drain = QTimer(self, interval=DRAIN_MS)
        self._drain.timeout.connect(self._show_output)
        result.busy_changed.connect(self._follow)
        self.hide()

    def start(self, command: Sequence[str], folder: Path) -> None:
        if not os.path.isdir(folder):
            self._result.refuse(f"There is no folder {folder}.")
            return
        client = Client(
            on_state=relay(self, self._show_state),
            on_output=lambda _, lines: self._lines.extend(lines),
        )
        self.job, self._deadline = (job := JobRun(client)), None

        def work() -> JobEnd:
            state = job.start_here(RunOptions(command=command, out=folder / DEFAULT_OUT), folder)
            if state.run.state == "stopped":
                return JobEnd(state.report, "The job was stopped")
            failure = f"The job ended with status {state.status}"
            return JobEnd(state.report, failure if state.status else "")

        self.output.clear()
        self._began = time.monotonic()
        self._drain.start()
        self.button.set("Stop the job", "stop")
        self._result.run("Watching your job…", work)

    def stop(self) -> None:
        """The first press gives the ranks time to save."""
        if self.job:
            self.job.stop(now=self.job.is_stopping)
            self.button.set("End it now", "stop")

    def leave(self) -> None:
        """The job goes on."""
        if self.job:
            self.job.detach()

    def _show_state(self, state: JobState) -> None:
        self._deadline = state.run.machines[0].deadline
        self._result.progress(state.report)

    def _follow(self, busy: bool) -> None:
        if not busy and self.job:
            self.job = None
            self._drain.stop()
            self._show_output()
            self.button.set(self._text, "play")
        elif not self.job:
            self.hide()
        self.button.setEnabled(bool(self.job) or not busy)

    def _show_output(self) -> None:
        lines = [self._lines.popleft() for _ in range(len(self._lines))]
        if len(lines) == LINES_AT_ONCE:
            lines.insert(0, "[…]")
        if lines:
            text = "\n".join(line.rstrip()[:LINE_LENGTH] for line in lines)
            self.output.appendPlainText(printable(text))
        left = self.job and self._deadline and max(0.0, self._deadline - time.time())
        self._clock.set(
            f"{left:.0f} s left to save" if left else f"{time.monotonic() - self._began:.0f} s"
        )
        self._longer.setVisible(bool(left))
        self.setVisible(bool(self.job) or not self.output.document().isEmpty())
