"""The choice of the training interpreter, among those that a search finds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from ...core.base.text import printable
from ...core.systems.desktop import PYTHON_FILE
from ..widgets.background import in_background, once_painted
from ..widgets.controls import Button
from ..widgets.fields import Menu, ask_for_files
from ..widgets.layout import column, labelled, row
from ..widgets.text import Text

if TYPE_CHECKING:
    from ...core.machine.interpreters import Interpreter

NO_TORCH = "This Python has no torch. Choose the one that runs your training script."


def _find_interpreters() -> Sequence[Interpreter]:
    from ...core.machine.interpreters import find_interpreters

    return find_interpreters()


class PythonField(QWidget):
    def __init__(self, path: str) -> None:
        super().__init__()
        self.menu = Menu("Python", [("The active environment", "")])
        self.menu.setMinimumContentsLength(9)  # The row must fit the smallest window.
        self._note = Text(kind="ink-warning", scale=0.92)
        self._torchless: set[int] = set()
        if path:
            self._offer(path)
        browse = Button("Browse…", self._browse)
        browse.setAccessibleName("Browse for a Python")
        chooser = row(self.menu, browse, grow=self.menu)
        named = labelled("The Python that you train with", chooser, self.menu)
        self.setLayout(column(named, self._note, gap=4))
        self.menu.currentIndexChanged.connect(self._warn)
        once_painted(
            self, lambda: in_background(self, _find_interpreters, self.list, self._note.set)
        )

    @property
    def path(self) -> str:
        """Empty for the first found, which is also the engine's default."""
        return str(self.menu.currentData())

    def list(self, interpreters: Sequence[Interpreter]) -> None:
        if not interpreters:
            return
        chosen = self.path
        self._torchless = {n for n, found in enumerate(interpreters) if not found.torch_version}
        self.menu.clear()
        for place, found in enumerate(interpreters):
            torch = f"torch {found.torch_version}" if found.torch_version else "no torch"
            text = printable(f"{torch}  ·  {found.origin}  ·  {found.path}")
            self.menu.addItem(text, str(found.path) if place else "")
        if chosen and chosen != str(interpreters[0].path):
            self._offer(chosen)

    def _warn(self, place: int) -> None:
        self._note.set(NO_TORCH * (place in self._torchless))

    def _offer(self, path: str) -> None:
        if self.menu.findData(path) < 0:
            self.menu.addItem(printable(path), path)
        self.menu.choose(path)

    def _browse(self) -> None:
        title = f"Choose {PYTHON_FILE} in your environment"
        ask_for_files(self, title, lambda names: self._offer(names[0]))
