"""The first question: which machines, and which Python."""

import re
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from ...core.base.errors import BadInput
from ..widgets.controls import Fold, Tiles
from ..widgets.fields import Menu, PathField, field
from ..widgets.focus import reveal
from ..widgets.layout import GAP, Card, Part, column, labelled, row
from .interpreter_choice import InterpreterChoice
from .remembered import Remembered

MODES = {
    "invite": ("invite", "Invite", "Get a code to type on the other machine."),
    "join": ("join", "Join", "Type the code that the other machine shows."),
    "ssh": ("ssh", "Over SSH", "Start unhang on the other machine from here."),
    "alone": ("machine", "Only this machine", "Test it alone, with no second machine."),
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
        self.place = InterpreterChoice(was)
        self.python = self.place.python
        self._fields = {
            labelled("Code", self.code): ("join",),
            labelled("Log in to", self.ssh): ("ssh",),
            labelled("The other machine's address", self.peers): ("invite", "join"),
            labelled("How many, with this one", self.count): ("invite",),
        }
        self._peer_row = row(*self._fields, gap=GAP)
        more = self._more_options()
        self.setLayout(column(self.modes, Card(self._peer_row, self.place, more), gap=GAP))
        for place in range(len(self._fields)):
            self._peer_row.setStretch(place, 1)
        for edit in (self.code, self.peers, self.ssh, *self._extras):
            edit.textChanged.connect(self.changed)
        self.place.changed.connect(self.changed)
        self.modes.chosen.connect(self._show_mode)
        self.modes.pressed.connect(self.focus_first_control)
        self._show_mode()

    def _more_options(self) -> Fold:
        was = self._remembered
        self.backend = Menu("Backend", [("Automatic", ""), ("gloo", "gloo"), ("nccl", "nccl")])
        self.backend.choose(was.backend)
        self.procs = field("Processes", was.procs, "One for each GPU")
        self.port = field("Port", was.port, "Your MASTER_PORT, or a free one")
        self.env_file = PathField("Settings file", was.env_file, "If your job reads a .env file")
        self._extras = [self.procs, self.port, self.env_file.edit]

        def build() -> list[Part]:
            named = {"Backend": self.backend, "Processes here": self.procs, "Port": self.port}
            line = row(gap=GAP)
            for name, widget in named.items():
                line.addWidget(labelled(name, widget), 1)
            return [line, labelled("Settings file", self.env_file)]

        fold = Fold("More options", build)
        if was.backend or was.procs or was.port or was.env_file:
            fold.button.setChecked(True)  # A remembered choice must not act unseen.
        return fold

    def _show_mode(self) -> None:
        for widget, modes in self._fields.items():
            widget.setVisible(self.modes.key in modes)
        self.changed.emit()

    def first_control(self) -> QWidget:
        """The field that the chosen way needs, if it needs one."""
        return {"join": self.code, "ssh": self.ssh}.get(self.modes.key, self.modes.checked)

    def focus_first_control(self) -> None:
        self.first_control().setFocus()
        reveal(self.first_control(), room=20)

    def answers(self) -> dict[str, Any]:
        """The fields of `Options`. Raises BadInput for what is missing or malformed."""
        mode = self.modes.key
        code, pasted = read_invitation(self.code.text()) if mode == "join" else (None, ())
        ssh = words(self.ssh.text()) if mode == "ssh" else ()
        if mode == "join" and not code:
            raise BadInput("Type the code that the other machine shows.")
        if mode == "ssh" and not ssh:
            raise BadInput("Type where to log in, as user@host.")
        return {
            "role": ROLES[mode],
            "code": code,
            "peers": (*pasted, *words(self.peers.text())) if mode in ("invite", "join") else (),
            "ssh": ssh,
            "machines": self.count.currentData() if mode == "invite" else max(2, len(ssh) + 1),
            **self.place.answers(),
            "backend": self.backend.currentData() or None,
            "port": _number(self.port.text(), "The port", 65535),
            "procs": _number(self.procs.text(), "The number of processes", MAX_PROCS),
            "env_file": self.env_file.path,
        }

    def remember(self) -> None:
        was = self._remembered
        was.mode, was.machines = self.modes.key, self.count.currentData()
        was.peers, was.ssh = self.peers.text(), self.ssh.text()
        was.backend = self.backend.currentData()
        self.place.remember()
        was.procs, was.port, was.env_file = (edit.text() for edit in self._extras)
