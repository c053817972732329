"""Where the job runs: in a Python of this machine, or in one of its running containers."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from ...core.base.errors import BadInput
from ...core.systems.desktop import HAS_CONTAINERS
from ..widgets.background import in_background, once_painted
from ..widgets.controls import Button
from ..widgets.fields import Menu, field
from ..widgets.layout import GAP, column, holder, labelled, row
from ..widgets.text import Text
from .python_field import PythonField
from .remembered import Remembered


def _running_containers() -> list[str]:
    from ...core.machine.containers import running_containers

    return running_containers()


class InterpreterChoice(QWidget):
    changed = Signal()

    def __init__(self, remembered: Remembered) -> None:
        super().__init__()
        self._remembered = was = remembered
        self.python = PythonField(was.python)
        self.where = Menu("Where", [("On this machine", False), ("In a container", True)])
        self.where.setSizeAdjustPolicy(Menu.SizeAdjustPolicy.AdjustToContents)
        self.containers = Menu("Container", [(was.container, was.container)] * bool(was.container))
        self.path = field("Its Python", was.container_python, "The first with torch")
        self._note = Text(kind="ink-warning", scale=0.92)
        again = Button("Refresh", self._look)
        names = row(self.containers, again, grow=self.containers)
        fields = row(gap=GAP)
        fields.addWidget(labelled("The running container", names, self.containers), 1)
        fields.addWidget(labelled("Its Python", self.path), 1)
        self._inside = holder(column(fields, self._note, gap=4))
        where = labelled("Your job runs", self.where)
        line = row(gap=GAP)
        line.addLayout(column(where, None))
        for widget in self.python, self._inside:
            line.addWidget(widget, 1)
        self.setLayout(line)
        if not HAS_CONTAINERS:
            where.hide()
        self.where.choose(HAS_CONTAINERS and bool(was.container))
        self._show_fields()
        self.where.currentIndexChanged.connect(self._show_fields)
        self.where.currentIndexChanged.connect(self._look)
        once_painted(self, self._look)

    def answers(self) -> dict[str, str | None]:
        """Fields of `Options`."""
        if not self.where.currentData():
            return {"python": self.python.path or None}
        if not (name := self.containers.currentData()):
            raise BadInput("Start the container that you train in, and choose it.")
        return {"container": name, "python": self.path.text().strip() or None}

    def remember(self) -> None:
        was = self._remembered
        was.python, was.container_python = self.python.path, self.path.text()
        was.container = self.containers.currentData() if self.where.currentData() else ""

    def _show_fields(self) -> None:
        inside = self.where.currentData()
        self.python.setHidden(inside)
        self._inside.setHidden(not inside)
        self.changed.emit()

    def _look(self) -> None:
        """An engine is asked only once the user has chosen containers."""
        if self.where.currentData():
            in_background(self, _running_containers, self._list, lambda why: self._list([], why))

    def _list(self, names: list[str], why_none: str = "") -> None:
        chosen = self.containers.currentData()
        self.containers.clear()
        for name in names:
            self.containers.addItem(name, name)
        self.containers.choose(chosen)
        gone = chosen and names and chosen not in names
        self._note.set(f"The container {chosen} is not running." if gone else why_none)
        self.changed.emit()
