"""Step one: choose the machines, pair them, and see them side by side."""

from collections.abc import Iterator

from ..core.findings import Finding
from ..core.state import AddPeer, Invitation
from ..core.text import counted, listed
from .common import Findings, UndoOffer, status_of, verdict_banner
from .machine_card import machine_card
from .order import leading
from .remembered import Remembered
from .start_form import words
from .step import Page, Step
from .view import View
from .widgets.code import Command
from .widgets.controls import Button, Fold
from .widgets.fields import field
from .widgets.findings import SEVERITY_MARKS
from .widgets.layout import GAP, Card, Part, Slot, column, heading, labelled, row, tiled
from .widgets.notes import remark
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
    "torch-cpu-build",
)
OPEN_CARDS = 4


class MachinesPage(Page):
    def __init__(self, remembered: Remembered) -> None:
        super().__init__(remembered)
        self._invitation, self._verdict, self._cards, self._address = (Slot() for _ in range(4))
        self._findings, self._undo = Findings(self), UndoOffer(self)
        self._so_far = Slot()
        top = (self._invitation, self._verdict, self._cards, self._undo)
        self.arrange("", "", *top, self._findings, self._so_far, self._address)

    def refresh(self) -> None:
        view, state = self.view, self.view.state
        pairing = view.live and not view.paired and view.role != "check"
        for label, text in zip((self.title, self.intro), self._words(), strict=True):
            label.set(text)
        invitation = state.invitation if pairing else None
        self._invitation.fill(invitation, lambda: _invitation(invitation))
        self._address.fill(pairing, lambda: [self._address_card()] if pairing else [])
        report = state.report if view.paired and not (view.interrupted or state.stale) else None
        self._verdict.fill(
            report and (report.verdict, report.summary),
            lambda: (
                [verdict_banner(report, Button("Show me", self._show_result))] if report else []
            ),
        )
        shown = view.paired or len(view.machines) > 1 or not view.live
        self._cards.fill((shown, view.machines, view.busy), self._machines if shown else list)
        self._findings.present(view.findings(CODES) if view.paired else state.findings)
        self._undo.present(wanted=not view.paired)
        later = [f for f in state.findings if f.code not in CODES and f.severity != "info"]
        later = later if view.paired else []
        self._so_far.fill(later, lambda: _so_far(later))

    def _show_result(self) -> None:
        self.page_wanted.emit(leading(self.view))

    def _words(self) -> tuple[str, str]:
        view = self.view
        if view.role == "check" or view.alone:
            return "This machine", "Two ranks on this machine stand in for two machines."
        if view.paired:
            names = listed(machine.label for machine in view.machines)
            title = names if len(names) < 40 else counted(len(view.machines), "machine")
            rest = "The checks run by themselves while you look through the steps."
            return f"Paired: {title}", rest if view.busy else "What each one trains with."
        if not view.live:
            return "The machines did not pair", "Start over to try again."
        if len(view.machines) > 1 or view.state.evidence.waiting_for > 1:
            return "Waiting for the other machines", "They all join with the same code."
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
    if not view.paired:
        if view.live:
            return "running", "Starting…" if view.role == "check" else "Pairing…"
        return "failed", "Not paired"
    names = listed(machine.label for machine in view.machines)
    names = names if len(names) < 24 else counted(len(view.machines), "machine")
    return status_of(view, view.findings(CODES), names)


def _obstacle(view: View) -> str | None:
    if view.paired or view.state.report:
        return None
    return "Next opens once the machines are paired." if view.role != "check" else "Starting…"


STEP = Step(MachinesPage, _status, _obstacle)
