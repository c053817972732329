"""Step one: choose the machines, pair them, and see them side by side."""

from collections.abc import Iterator

from PySide6.QtCore import Signal

from ..core.errors import BadInput
from ..core.findings import Finding
from ..core.state import AddPeer, Invitation
from ..core.text import counted, listed
from .common import Findings, UndoOffer, status_of, verdict_banner
from .machine_card import machine_card
from .remembered import Remembered
from .start_form import ACTIONS, StartForm, words
from .step import Page, Step
from .view import View
from .widgets.code import Command
from .widgets.controls import Button, Fold, field
from .widgets.icons import Glyph
from .widgets.layout import GAP, Card, Part, Slot, beside, column, heading, labelled, row, tiled
from .widgets.notes import SEVERITY_MARKS, remark
from .widgets.text import Text
from .widgets.theme import Mark

CODES = (
    "torch-missing",
    "torch-version-mismatch",
    "backend-unavailable",
    "platform-mismatch",
    "libuv-missing",
    "gpu-shared",
    "gpu-missing",
)
OPEN_CARDS = 4
PROMISES = (
    ("search", "Finds the cause", "It tries your adapters, ports and variables for real."),
    ("passed", "Proves the cure", "You get a script only after that file has trained."),
    ("vpn", "Changes nothing", "A firewall rule is shown first, and can be undone."),
)


class MachinesPage(Page):
    result_wanted = Signal()
    diagnosis_wanted = Signal()

    def __init__(self, remembered: Remembered) -> None:
        super().__init__(remembered)
        self.form = StartForm(remembered)
        self._invitation, self._verdict, self._cards, self._address = (Slot() for _ in range(4))
        self._findings, self._undo = Findings(self), UndoOffer(self)
        self._outlook, self._so_far = Slot(), Slot()
        top = (self.form, self._outlook, self._invitation, self._verdict, self._cards)
        self.arrange("", "", *top, self._undo, self._findings, self._so_far, self._address)
        self.form.changed.connect(self.changed)
        self.setFocusProxy(self.form)

    def refresh(self) -> None:
        view, state = self.view, self.view.state
        pairing = view.live and not view.paired and view.role != "check"
        for label, text in zip((self.title, self.intro), self._words(), strict=True):
            label.set(text)
        self.form.setVisible(not view.begun)
        self._outlook.fill(view.begun, list if view.begun else self._look_ahead)
        invitation = state.invitation if pairing else None
        self._invitation.fill(invitation, lambda: _invitation(invitation))
        self._address.fill(pairing, lambda: [self._address_card()] if pairing else [])
        report = state.report if view.paired and not (view.interrupted or state.stale) else None
        self._verdict.fill(
            report and (report.verdict, report.summary),
            lambda: (
                [verdict_banner(report, Button("Show me", self.result_wanted.emit))]
                if report
                else []
            ),
        )
        shown = view.paired or len(view.machines) > 1 or (view.begun and not view.live)
        self._cards.fill((shown, view.machines, view.busy), self._machines if shown else list)
        self._findings.present(view.findings(CODES) if view.paired else state.findings)
        self._undo.present(wanted=not view.paired)
        later = [f for f in state.findings if f.code not in CODES and f.severity != "info"]
        later = later if view.paired else []
        self._so_far.fill(later, lambda: _so_far(later))

    def _look_ahead(self) -> Iterator[Part]:
        promises = [
            beside(
                Glyph(glyph, 20), column(Text(name, bold=True), Text(text, "muted"), None, gap=2)
            )
            for glyph, name, text in PROMISES
        ]
        line = row(gap=2 * GAP)
        line.setContentsMargins(16, 8, 16, 8)
        for promise in promises:
            line.addLayout(promise, 1)
        yield line
        text = Text("Does the hang come later, or do you already have an error log?")
        button = Button("Diagnose my job", self.diagnosis_wanted.emit, "diagnose")
        yield Card(row(text, button, grow=text))

    def _words(self) -> tuple[str, str]:
        view = self.view
        if not view.begun:
            return (
                "Which machines will train together?",
                "Start unhang on each of them. Invite on one, and join on the others.",
            )
        if view.role == "check" or (view.paired and len(view.machines) == 1):
            return "This machine", "Two ranks on this machine stand in for two machines."
        if view.paired:
            names = listed(machine.label for machine in view.machines)
            title = names if len(names) < 40 else counted(len(view.machines), "machine")
            rest = "The checks run by themselves while you look through the steps."
            return f"Paired: {title}", rest if view.busy else "What each one trains with."
        if not view.live:
            return "The machines did not pair", "Start over to try again."
        if view.role == "join":
            return "Looking for the other machine", "Leave its window or command running."
        return "Waiting for the other machine", "This page moves on as soon as they are paired."

    def _machines(self) -> Iterator[Part]:
        view = self.view

        def cards(places: range) -> Part:
            here = view.state.me if view.role else None
            return tiled(
                machine_card(view.machines[n], here=n == here, busy=view.busy) for n in places
            )

        places = range(len(view.machines))
        if places:
            yield cards(places[:OPEN_CARDS])
        if rest := places[OPEN_CARDS:]:
            yield Fold(counted(len(rest), "more machine"), lambda: [cards(rest)])

    def _address_card(self) -> Card:
        address = field("The other machine's address", hint="For example 192.168.1.20")
        tried = Text(kind="muted")

        def add() -> None:
            if typed := words(address.text()):
                for peer in typed:
                    self.requested.emit(AddPeer(peer))
                self.remembered.peers = ", ".join(typed)
                tried.set(f"Added {listed(typed)}.")
                address.clear()

        address.returnPressed.connect(add)
        hint = "They do not find each other? Give the other machine's address or name."
        return Card(Text(hint), row(address, Button("Try it", add)), tried)

    def problem(self) -> str | None:
        try:
            if not self.view.begun:
                self.form.options()
        except BadInput as error:
            return str(error)
        return None

    def next_text(self) -> str:
        return "Next" if self.view.begun else ACTIONS[self.form.modes.key]

    def proceed(self) -> bool:
        if self.view.begun:
            return True
        self.form.remember()
        self.requested.emit(self.form.options())
        return False


def _so_far(findings: list[Finding]) -> Iterator[Part]:
    if findings:
        lines = [remark(SEVERITY_MARKS[f.severity], f.summary) for f in findings[:OPEN_CARDS]]
        more = "The next steps have the evidence, and what to do."
        if rest := findings[OPEN_CARDS:]:
            more = f"And {len(rest)} more. {more}"
        yield Card(heading("What unhang has found"), *lines, Text(more, "muted"))


def _invitation(invitation: Invitation | None) -> Iterator[Part]:
    if invitation:
        code = Command(invitation.code, "the code", scale=1.7)
        command = Command(invitation.command, "the command for the other machine")
        yield Card(
            heading("On the other machine"),
            column(
                labelled("Open unhang, choose Join, and type this code", code),
                labelled("Or run this in a terminal", command),
                gap=GAP,
            ),
            remark(
                "vpn", "The code encrypts the connection, and is good for one checkup.", "muted"
            ),
        )


def _status(view: View) -> tuple[Mark, str]:
    if not view.begun:
        return "pending", ""
    if not view.paired:
        if view.live:
            return "running", "Starting…" if view.role == "check" else "Pairing…"
        return "failed", "Not paired"
    names = listed(machine.label for machine in view.machines)
    names = names if len(view.machines) < 3 else counted(len(view.machines), "machine")
    return status_of(view, view.findings(CODES), names)


def _obstacle(view: View) -> str | None:
    if view.paired or not view.begun or view.state.report:
        return None
    return "Next opens once the machines are paired." if view.role != "check" else "Starting…"


STEP = Step("Machines", MachinesPage, _status, _obstacle)
