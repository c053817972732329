"""The progress of a copy: a bar on a terminal, and elsewhere a line now and then."""

import sys
import time
from typing import TYPE_CHECKING

from ...core.project.outcome import Progress
from ...core.speedup.words import model_size

if TYPE_CHECKING:
    import rich.progress

_LINE_SECONDS = 10.0


class CopyPrinter:
    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._told: float | None = None

    def show(self, progress: Progress) -> str:
        """Returns the line to print, if it is time for one."""
        now, title = time.monotonic(), f"Copying to {progress.machine}"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=progress.done)
        if progress.done == progress.total:
            self.close()
        elif sys.stderr and sys.stderr.isatty():
            self._bar = self._bar or _new_bar(title, progress)
        elif progress.done and now - (self._told or 0) > _LINE_SECONDS:
            self._told = now
            return f"{title}: {model_size(progress.done)} of {model_size(progress.total)}."
        return ""

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = self._told = None


def _new_bar(title: str, first: Progress) -> "rich.progress.Progress":
    from rich import progress  # slow to import, and most starts copy nothing

    from .output import console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console(stderr=True),
    )
    bar.add_task(title, total=first.total, completed=first.done)
    bar.start()
    return bar
