"""The first question: which machines, and which Python."""

import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from ..core.errors import BadInput
from ..core.text import printable
from .remembered import Remembered
from .widgets.background import in_background, once_painted
from .widgets.controls import Button, Fold, Tiles
from .widgets.fields import Menu, PathField, ask_for_files, field
from .widgets.layout import GAP, Card, column, labelled, row
from .widgets.text import Text

if TYPE_CHECKING:
    from ..core.machine.interpreters import Interpreter

MODES = {
    "invite": ("invite", "Invite", "Get a code to type on the other machine."),
    "join": ("join", "Join", "Type the code that the other machine shows."),
    "ssh": ("ssh", "Over SSH", "Start unhang on the other machine from here."),
    "alone": ("machine", "Only this machine", "Try everything with two local ranks."),
}
ROLES = {"invite": "host", "join": "join", "ssh": "host", "alone": "check"}
ACTIONS = {"invite": "Get a code", "join": "Join", "ssh": "Connect", "alone": "Start"}

MAX_MACHINES, MAX_PROCS = 16, 64
"""As in `core.values`, whose import would delay the first page."""


_PEER_FLAG = re.compile(r"\s--peer[=\s]+(\S+)")
_JOIN_COMMAND = re.compile(r"^.*?unhang(?:\.exe)?['\"]?\s+join\s+", re.IGNORECASE)


def words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def read_invitation(text: str) -> tuple[str, tuple[str, ...]]:
    """The code and addresses, from a bare code or from the whole command, pasted."""
    command, found = _JOIN_COMMAND.subn("", text.strip())
    if not found:
        return command, ()
    peers = tuple(peer.strip("'\"") for peer in _PEER_FLAG.findall(command))
    return _PEER_FLAG.sub("", command).strip().strip("'\""), peers


def _number(text: str, what: str, highest: int) -> int | None:
    if not (text := text.strip()):
        return None
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= highest):
        raise BadInput(f"{what} must be a number from 1 to {highest}.")
    return int(text)


def _find_interpreters() -> "Sequence[Interpreter]":
    from ..core.machine.interpreters import find_interpreters

    return find_interpreters()


class StartForm(QWidget):
    changed = Signal()

    def __init__(self, remembered: Remembered) -> None:
        super().__init__()
        self._remembered = was = remembered
        self.modes = Tiles(MODES, was.mode)
        self.code = field("Code", hint="The code, or the whole command")
        self.peers = field("Address", was.peers, "Optional on the same network")
        self.ssh = field("SSH", was.ssh, "user@host, or several with commas between")
        self.count = Menu("Machines", ((f"{n} machines", n) for n in range(2, MAX_MACHINES + 1)))
        self.count.choose(was.machines)
        self.python = Menu("Python", [("The active environment's", "")])
        if was.python:
            self._offer(was.python)
        self._python_note = Text(kind="muted", scale=0.92)
        self._fields = {
            labelled("Code", self.code): ("join",),
            labelled("Log in to", self.ssh): ("ssh",),
            labelled("The other machine's address", self.peers): ("invite", "join"),
            labelled("How many, with this one", self.count): ("invite",),
        }
        browse = Button("Browse…", self._browse)
        browse.setAccessibleName("Browse for a Python")
        chooser = row(self.python, browse, grow=self.python)
        python = labelled("The Python that you train with", chooser, self.python)
        self._peer_row = row(*self._fields, gap=GAP)
        more = self._more_options()
        self.setLayout(
            column(self.modes, Card(self._peer_row, python, self._python_note, more), gap=GAP)
        )
        for place in range(len(self._fields)):
            self._peer_row.setStretch(place, 1)
        for edit in self.findChildren(QLineEdit) + self._extras:
            edit.textChanged.connect(self.changed)
        self.modes.chosen.connect(self._show_mode)
        self._show_mode()
        self.setFocusProxy(self.modes)
        once_painted(self, self._search)

    def _more_options(self) -> Fold:
        was = self._remembered
        self.backend = Menu("Backend", [("Automatic", ""), ("gloo", "gloo"), ("nccl", "nccl")])
        self.backend.choose(was.backend)
        self.procs = field("Processes", was.procs, "One a GPU")
        self.port = field("Port", was.port, "As set, or a free one")
        self.env_file = PathField("Settings file", was.env_file, "If your job reads a .env file")
        self._extras = [self.procs, self.port, self.env_file.edit]

        def build() -> list[QWidget]:
            named = {"Backend": self.backend, "Processes here": self.procs, "Port": self.port}
            line = row(gap=GAP)
            for name, widget in named.items():
                line.addWidget(labelled(name, widget), 1)
            return [line, labelled("Settings file", self.env_file)]  # type: ignore[list-item]

        fold = Fold("More options", build)
        if was.backend or was.procs or was.port or was.env_file:
            fold.button.setChecked(True)  # A remembered choice must not act unseen.
        return fold

    def _show_mode(self) -> None:
        for widget, modes in self._fields.items():
            widget.setVisible(self.modes.key in modes)
        self.changed.emit()

    def _search(self) -> None:
        in_background(self, _find_interpreters, self._list, self._python_note.set)

    def _list(self, interpreters: "Sequence[Interpreter]") -> None:
        chosen = self.python.currentData()
        if interpreters:
            self.python.clear()
        for place, found in enumerate(interpreters):
            torch = f"torch {found.torch_version}" if found.torch_version else "no torch"
            text = printable(f"{torch}  ·  {found.origin}  ·  {found.path}")
            self.python.addItem(text, str(found.path) if place else "")
        if chosen and not (interpreters and chosen == str(interpreters[0].path)):
            self._offer(chosen)

    def _offer(self, path: str) -> None:
        if self.python.findData(path) < 0:
            self.python.addItem(printable(path), path)
        self.python.choose(path)

    def _browse(self) -> None:
        name = "python.exe" if sys.platform == "win32" else "bin/python"
        ask_for_files(self, f"Choose an environment's {name}", lambda names: self._offer(names[0]))

    def answers(self) -> dict[str, Any]:
        """The fields of `Options`. Raises BadInput for what is missing or malformed."""
        mode = self.modes.key
        code, pasted = read_invitation(self.code.text()) if mode == "join" else (None, ())
        ssh = words(self.ssh.text()) if mode == "ssh" else ()
        if mode == "join" and not code:
            raise BadInput("Type the code that the other machine shows.")
        if mode == "ssh" and not ssh:
            raise BadInput("Say where to log in, as user@host.")
        return {
            "role": ROLES[mode],
            "code": code,
            "peers": (*pasted, *words(self.peers.text())) if mode in ("invite", "join") else (),
            "ssh": ssh,
            "machines": self.count.currentData() if mode == "invite" else max(2, len(ssh) + 1),
            "python": self.python.currentData() or None,
            "backend": self.backend.currentData() or None,
            "port": _number(self.port.text(), "The port", 65535),
            "procs": _number(self.procs.text(), "The number of processes", MAX_PROCS),
            "env_file": self.env_file.path,
        }

    def remember(self) -> None:
        was = self._remembered
        was.mode, was.machines = self.modes.key, self.count.currentData()
        was.peers, was.ssh = self.peers.text(), self.ssh.text()
        was.python, was.backend = self.python.currentData(), self.backend.currentData()
        was.procs, was.port, was.env_file = (edit.text() for edit in self._extras)
