"""Step one: choose the machines, pair them, and see them side by side."""

from collections.abc import Iterator

from ..core.base.text import counted, listed
from ..core.model import codes
from ..core.model.causes import Cause, causes
from ..core.model.findings import Finding
from .order import active_step
from .parts.common import Findings, UndoOffer, status_of, verdict_banner
from .parts.machine_card import machine_card
from .parts.meeting import Meeting
from .parts.remembered import Remembered
from .parts.step import Page, Step
from .parts.view import View, is_firewall
from .widgets.controls import Button, Fold
from .widgets.findings import headline, mark_of
from .widgets.layout import Card, Part, Slot, heading, is_narrow, tiled
from .widgets.notes import banner, remark
from .widgets.text import Text
from .widgets.theme import Mark

OPEN_CARDS = 4
TYPING_SECONDS = 90


class MachinesPage(Page):
    def __init__(self, remembered: Remembered) -> None:
        super().__init__(remembered)
        self._verdict, self._cards, self._so_far = (Slot() for _ in range(3))
        self._findings, self._undo = Findings(self), UndoOffer(self)
        self._meeting = Meeting(self)
        top = (self._meeting, self._verdict, self._cards, self._undo)
        self.arrange("", "", *top, self._findings, self._so_far)

    def refresh(self) -> None:
        view, state = self.view, self.view.state
        pairing = view.live and not view.paired and view.role != "check"
        for label, text in zip((self.title, self.intro), self._words(), strict=True):
            label.set(text)
        self._meeting.present(pairing=pairing)
        said = state.report and (state.report.verdict, state.report.summary, state.report.errors)
        self._verdict.fill((said, view.paired, view.busy, state.stale), self._say)
        shown = view.paired or len(view.machines) > 1 or not view.live
        key = (shown, view.machines, view.busy, is_narrow(self))
        self._cards.fill(key, self._machine_cards if shown and view.machines else list)
        mine = view.findings("machines")
        if not view.paired:
            mine += tuple(filter(is_firewall, state.findings))
        self._findings.present([found for found in mine if not _is_premature(view, found)])
        self._undo.present(wanted=not view.paired)
        later = [f for f in state.findings if f not in mine and f.severity != "info"]
        self._so_far.fill((later, view.paired, view.fixed_by_script), lambda: _so_far(view, later))

    def _say(self) -> Iterator[Part]:
        view, report = self.view, self.view.state.report
        if not view.paired or view.interrupted or view.state.stale:
            return
        show = Button("Show me", lambda: self.page_wanted.emit(active_step(self.view)))
        if view.busy:
            detail = "It runs by itself. You can open the steps while you wait."
            yield banner("running", "The checkup is running", detail, show)
        elif report:
            yield verdict_banner(report, show)

    def _words(self) -> tuple[str, str]:
        view = self.view
        if view.role == "check" or view.alone:
            return "This machine", "The test uses two training processes on this machine."
        if view.paired:
            names = listed(machine.label for machine in view.machines)
            title = names if len(names) < 40 else counted(len(view.machines), "machine")
            return f"Paired: {title}", "Each machine's system and software."
        if not view.live:
            return "The machines did not pair", "This is what stopped them."
        if len(view.machines) > 1 or view.state.evidence.waiting_for > 1:
            return "Waiting for the other machines", "They all join with the same code."
        if view.role == "join":
            return "Looking for the other machine", "Leave its window or command running."
        return "Waiting for the other machine", "The checkup starts as soon as they are paired."

    def _machine_cards(self, first: int = 0) -> Iterator[Part]:
        view = self.view
        here = view.state.me if view.role else None
        places = range(len(view.machines))[first:]
        shown, rest = places[:OPEN_CARDS], places[OPEN_CARDS:]
        cards = (machine_card(view.machines[n], here=n == here, busy=view.busy) for n in shown)
        yield tiled(cards, 1 if is_narrow(self) else 2)
        if rest:
            yield Fold(counted(len(rest), "more machine"), lambda: self._machine_cards(rest[0]))


def _is_premature(view: View, finding: Finding) -> bool:
    """Nothing is known to be wrong, and the code may still be on its way to the other machine."""
    unpaired = view.state.evidence.unpaired
    if not (view.live and view.role == "host" and unpaired and unpaired.waited < TYPING_SECONDS):
        return False
    has_clue = unpaired.notes or unpaired.announced or finding.fix.commands
    return finding.code == codes.PEER_UNREACHABLE and finding.severity != "error" and not has_clue


def _so_far(view: View, findings: list[Finding]) -> Iterator[Part]:
    """In brief, what belongs to later steps."""

    def line(cause: Cause) -> Part:
        first, words = cause.first, headline(cause, view.where)
        if view.fixed_by_script and first.severity == "error" and not first.cured:
            return remark("passed", f"{words} The launch script fixes this.")
        return remark(mark_of(first), words)

    if found := causes(findings):
        more = "The next steps have the evidence" + (
            "." if view.fixed_by_script else ", and what to do."
        )
        if not view.paired:
            more = "This does not stop the pairing. The checkup will look for a fix."
        if rest := found[OPEN_CARDS:]:
            more = f"And {len(rest)} more. {more}"
        lines = map(line, found[:OPEN_CARDS])
        yield Card(heading("What unhang has found"), *lines, Text(more, "muted"))


def _status(view: View) -> tuple[Mark, str]:
    if not view.paired:
        if view.live:
            return "running", "Starting…" if view.role == "check" else "Pairing…"
        return "failed", "Not paired"
    names = listed(machine.label for machine in view.machines)
    names = names if len(names) < 24 else counted(len(view.machines), "machine")
    return status_of(view, "machines", names)


def _obstacle(view: View) -> str | None:
    if view.paired or view.state.report:
        return None
    return "You can continue after pairing." if view.role != "check" else "Starting…"


STEP = Step(MachinesPage, _status, _obstacle)
