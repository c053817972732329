"""The running and past runs of this user, on the first page."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer, Signal

from ..widgets.background import in_background
from ..widgets.controls import Button, folded
from ..widgets.icons import Glyph
from ..widgets.layout import Card, Part, Slot, column, heading, row
from ..widgets.text import Line

if TYPE_CHECKING:  # The first page appears before any of the engine has been imported.
    from ...core.model.run import Run

OPEN_RUNS, MAX_RUNS = 2, 50
FIRST_MS, AGAIN_MS = 100, 10_000
_MARKS = {"running": "play", "finished": "passed", "failed": "failed", "stopped": "stop"}


def _find_runs() -> list[tuple[Run, Path]]:
    from ...core.job.run import folders
    from ...core.job.run.summary import listed_run

    found = folders.runs_in(*folders.remembered_outs(), *_outs_of(folders.project_runs(None)))
    runs = [(listed_run(folder), folder) for folder in found[:MAX_RUNS]]
    return sorted(runs, key=lambda each: each[0].state != "running")


def _outs_of(runs: list[Path]) -> list[Path]:
    return [folder.parent.parent for folder in runs]


class RunList(Slot):
    chosen = Signal(object)
    """The run's folder."""

    def __init__(self) -> None:
        super().__init__()
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._look)

    def look_soon(self) -> None:
        self._timer.start(FIRST_MS)

    def _look(self) -> None:
        if (page := self.parentWidget()) and page.isVisible():
            in_background(self, _find_runs, self._present, print)

    def _present(self, runs: list[tuple[Run, Path]]) -> None:
        key = [(run.state, folder) for run, folder in runs]
        self.fill(key, lambda: self._card(runs))
        self._timer.start(AGAIN_MS)

    def _card(self, runs: list[tuple[Run, Path]]) -> Iterator[Part]:
        if runs:
            rows = folded(runs, OPEN_RUNS, "earlier run", lambda each: self._row(*each))
            yield Card(heading("Your runs"), *rows)

    def _row(self, run: Run, folder: Path) -> Part:
        started = time.strftime("%d %b, %H:%M", time.localtime(run.started)) if run.started else ""
        names = ", ".join(machine.name for machine in run.machines)
        about = filter(None, [run.state.capitalize(), started, names, str(folder.parents[2])])
        words = column(
            Line(run.command or run.name, mono=True, scale=0.95),
            Line(" · ".join(about), "muted", scale=0.9),
            gap=1,
        )
        button = Button("Open", lambda: self.chosen.emit(folder))
        button.setAccessibleDescription(f"{run.command}, {run.state}")
        return row(Glyph(_MARKS.get(run.state, "unknown")), words, button, gap=10, grow=words)
