"""The Export step's offer to lint the user's script, and to try it with the new settings."""

import os
from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from ...core.base.errors import BadInput
from ...core.base.text import listed
from ...core.lint import lint_files
from ..widgets.controls import Button
from ..widgets.fields import PathField, field
from ..widgets.layout import GAP, Card, column, heading, labelled, row
from ..widgets.text import Text
from .job_result import JobResult
from .remembered import Remembered, filled_in
from .view import View
from .watcher import Watcher, split_command


class OwnScript(QWidget):
    def __init__(self, remembered: Remembered, launcher: Callable[[], Path | None]) -> None:
        super().__init__()
        self._remembered, self._launcher = remembered, launcher
        self.script = PathField("Your training script", remembered.script, "train.py")
        self.arguments = field("Its arguments", remembered.arguments, "--epochs 1")
        self.result = JobResult()
        self._watcher = Watcher(self.result, "Save and try it", self.try_it)
        self._about = Text(kind="muted")
        fields = row(gap=GAP)
        fields.addWidget(labelled("Your training script", self.script), 3)
        fields.addWidget(labelled("Its arguments", self.arguments), 2)
        self._lint = Button("Look for mistakes", self.lint, "code")
        self.result.busy_changed.connect(self._lint.setDisabled)
        actions = row(self._lint, self._watcher.button, None)
        card = Card(heading("Now your own script"), self._about, fields, actions)
        self.setLayout(column(card, self.result, self._watcher, gap=GAP))

    def present(self, view: View) -> None:
        others = [m.label for n, m in enumerate(view.machines) if n != view.state.me]
        about = "The network passed the test, but your script can still hang. Check it, or try it."
        if others:
            whom = listed(others) if len(others) <= 3 else "the other machines"
            about += f" Trying it starts this machine's ranks only, so start it on {whom} too."
        self._about.set(about)

    def _chosen(self) -> Path | None:
        if not (path := self.script.path):
            self.result.refuse("Choose your training script first.")
            return None
        self._remembered.script, self._remembered.arguments = str(path), self.arguments.text()
        return path.absolute()

    def lint(self) -> None:
        if path := self._chosen():
            self.result.run(f"Reading {path.name}…", lambda: lint_files([path]))

    def try_it(self) -> None:
        if not (path := self._chosen()):
            return
        try:
            arguments = split_command(filled_in(self.arguments.text()))
            if not os.path.isfile(path):
                raise BadInput(f"There is no file {path}.")
        except BadInput as error:
            self.result.refuse(str(error))
            return
        if launcher := self._launcher():
            self._watcher.start([str(launcher), str(path), *arguments], path.parent)
        else:
            self.result.refuse("The launch script could not be saved. Choose another folder.")

    def stop(self) -> None:
        self._watcher.leave()
