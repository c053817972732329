"""“Diagnose my job”: watch, inspect, explain and lint. It needs no checkup."""

import os
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QMimeData, Signal
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from ..core.base.errors import BadInput
from ..core.base.text import counted
from ..core.job.explain import explain_files, explain_text
from ..core.job.inspect import inspect_jobs
from ..core.job.run.client import RunOptions
from ..core.lint import lint_files
from ..core.model.options import DEFAULT_OUT
from ..core.model.report import Report
from .parts.job_result import JobResult
from .parts.remembered import Remembered, split_command
from .parts.step import Page
from .widgets.controls import Button, Tiles
from .widgets.fields import PathField, ask_for_files, field
from .widgets.layout import GAP, Card, Part, column, holder, labelled, row
from .widgets.text import Text
from .widgets.theme import font

TOOLS = {
    "watch": ("play", "Watch it run", "Start it here, and see where each rank waits."),
    "inspect": ("search", "It hangs now", "Inspect it, and leave it running."),
    "explain": ("log", "Explain a log", "Find the first cause among the errors."),
    "lint": ("code", "Read a script", "Find mistakes before you run."),
}
MAX_SHOWN_PASTE = 100_000
"""Characters. A text box takes seconds to lay out megabytes, so a longer paste bypasses it."""


class _LogBox(QPlainTextEdit):
    given = Signal(object)

    def insertFromMimeData(self, source: QMimeData) -> None:
        if files := [Path(url.toLocalFile()) for url in source.urls() if url.isLocalFile()]:
            self.given.emit(files)
        elif len(source.text()) > MAX_SHOWN_PASTE:
            self.given.emit(source.text())
        else:
            super().insertFromMimeData(source)


class DiagnosePage(Page):
    def __init__(self, remembered: Remembered) -> None:
        super().__init__(remembered)
        self.tools = Tiles(TOOLS, "watch")
        self.results = {tool: JobResult() for tool in TOOLS}
        forms = (self._watch_form(), self._inspect_form(), self._explain_form(), self._lint_form())
        self._panels: dict[str, QWidget] = {}
        for tool, form in zip(TOOLS, forms, strict=True):
            self._panels[tool] = holder(column(Card(*form), self.results[tool], gap=GAP))
        self.arrange(
            "Diagnose my job",
            "A job can hang because of its script, even when the network works. Choose a tool.",
            *(self.tools, *self._panels.values()),
        )
        self.tools.chosen.connect(self.refresh)
        self.tools.pressed.connect(self._focus_form)

    def _focus_form(self) -> None:
        fields = {"watch": self.command, "explain": self.log, "lint": self.script.edit}
        fields.get(self.tools.key, self.tools.checked).setFocus()

    def first_control(self) -> QWidget:
        return self.tools.checked

    def refresh(self) -> None:
        for tool, panel in self._panels.items():
            panel.setVisible(tool == self.tools.key)

    def _watch_form(self) -> list[Part]:
        self.command = field("", self.remembered.command, "torchrun --nproc-per-node 2 train.py")
        self.command.setFont(font(0.95, mono=True))
        self.command.returnPressed.connect(self.watch)
        self.folder = PathField("The folder to run it in", str(Path.cwd()), folder=True)
        about = Text("Your job runs unchanged, until it ends or you stop it.", "muted")
        return [
            labelled("The command that starts your job", self.command),
            labelled("The folder to run it in", self.folder),
            row(about, Button("Watch", self.watch, "play", "primary"), grow=about),
        ]

    def _inspect_form(self) -> list[Part]:
        about = Text(
            "Leave the job hanging. unhang finds its processes on this machine, reads their "
            "settings and sockets, and asks which ranks have joined. A late rank can still join."
        )
        return [row(about, Button("Look now", self.inspect, "search", "primary"), grow=about)]

    def _explain_form(self) -> list[Part]:
        self.log = _LogBox(tabChangesFocus=True)
        self.log.setFont(font(0.9, mono=True))
        self.log.setFixedHeight(130)
        self.log.setPlaceholderText("Paste the output of every machine, or drop files here.")
        self.log.given.connect(self.explain)

        def choose() -> None:
            title = "Choose logs or saved reports"
            ask_for_files(
                self, title, lambda names: self.explain(list(map(Path, names))), "ExistingFiles"
            )

        explain = Button("Explain", lambda: self.explain(self.log.toPlainText()), "log", "primary")
        return [labelled("The log", self.log), row(Button("Choose files…", choose), None, explain)]

    def _lint_form(self) -> list[Part]:
        self.script = PathField("A script, or a folder", self.remembered.script, "train.py")
        self.script.edit.returnPressed.connect(self.lint)
        line = row(self.script, Button("Read it", self.lint, "code", "primary"), grow=self.script)
        return [labelled("A script, or a folder of them", line, self.script.edit)]

    def watch(self) -> None:
        folder = (self.folder.path or Path()).absolute()
        try:
            if not (command := split_command(self.command.text())):
                raise BadInput("Type the command that starts your job.")
            if not os.path.isdir(folder):
                raise BadInput(f"There is no folder {folder}.")
        except BadInput as error:
            self.results["watch"].refuse(str(error))
        else:
            self.remembered.command = self.command.text()
            self.results["watch"].hide()
            options = RunOptions(command=command, out=folder / DEFAULT_OUT)
            self.job_wanted.emit(lambda run: run.start_here(options, folder))

    def inspect(self) -> None:
        self.results["inspect"].run("Looking for hanging jobs…", inspect_jobs)

    def explain(self, source: str | Sequence[Path]) -> None:
        result = self.results["explain"]
        if not isinstance(source, str):
            result.run(f"Reading {counted(len(source), 'file')}…", lambda: explain_files(source))
        elif source.strip():
            result.run("Reading the log…", lambda: explain_text(source))
        else:
            result.refuse("Paste a log first, or choose its files.")

    def lint(self) -> None:
        if path := self.script.path:
            self.remembered.script = str(path)
            self.results["lint"].run(f"Reading {path.name}…", lambda: lint_files([path]))
        else:
            self.results["lint"].refuse("Choose a script first.")

    def show_report(self, report: Report) -> None:
        """A saved report of one of the four tools."""
        free = report.command in TOOLS and not self.results[report.command].busy
        self.tools.choose(report.command if free else "explain")
        self.results[self.tools.key].present(report)

    def next_text(self) -> str:
        return ""
