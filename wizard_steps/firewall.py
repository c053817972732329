"""Step three: each direction, for the master port and the data ports, and the fix."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from PySide6.QtWidgets import QWidget

from ..core.model import codes
from ..core.plan.layout import JobLayout
from ..core.plan.network import PortRow, port_rows
from ..core.plan.paths import port_for
from .parts.common import Findings, UndoOffer, placeholder, status_of
from .parts.remembered import Remembered
from .parts.step import Page, Step
from .parts.view import View, is_firewall
from .widgets.controls import folded
from .widgets.icons import Glyph
from .widgets.layout import Card, Part, Slot, beside, column, heading, holder, is_narrow, row
from .widgets.matrix import Matrix
from .widgets.notes import banner
from .widgets.text import Line, Text
from .widgets.theme import Mark

STATES: dict[str, tuple[Mark, str]] = {
    "blocked": ("failed", "Blocked"),
    "not-checked": ("unknown", "Not checked"),
    "open": ("passed", "Open"),
}
"""Worst first."""
PURPOSES = {"master": "Master port", "data": "Data ports", "engine": "For"}
OPEN_ROWS = 4
ALONE = (
    "Only another machine can test this machine's firewall. When you have a second machine, "
    "start over and invite it. This page then lists each direction, and the rule that opens it."
)


def rows_of(view: View) -> list[PortRow]:
    path, evidence = view.path, view.state.evidence
    if path is None:
        return []
    layout = JobLayout(evidence)
    port = port_for(layout, path.endpoints) or layout.port_preferences[0]
    return port_rows(evidence, path, layout.master, port)


def _worst(rows: Sequence[PortRow]) -> str:
    return min((each.state for each in rows), key=list(STATES).index, default="not-checked")


class FirewallPage(Page):
    def __init__(self, remembered: Remembered) -> None:
        super().__init__(remembered)
        self._summary, self._rows = Slot(), Slot()
        self._known: tuple[View, list[PortRow]] = (self.view, [])
        self._findings, self._undo = Findings(self), UndoOffer(self)
        self.arrange(
            "Can they reach each other?",
            "The machines first connect on the master port, then train over data ports chosen at "
            "random. Opening only the first is a common cause of a hang.",
            *(self._summary, self._undo, self._findings, self._rows),
        )

    def refresh(self) -> None:
        view = self.view
        if view is not self._known[0]:  # It is slow for many machines, and each turn comes here.
            self._known = view, rows_of(view)
        rows, findings = self._known[1], view.findings("firewall")
        stopped = _stopped(view)
        self._summary.fill((rows, stopped, view.live, view.busy), lambda: self._say(rows, stopped))
        self._rows.fill((rows, is_narrow(self)), lambda: self._table(rows))
        self._undo.present()
        self._findings.present(findings)

    def _say(self, rows: Sequence[PortRow], stopped: bool) -> Iterator[Part]:
        state = _worst(rows)
        if stopped or state == "blocked":
            again = "unhang keeps checking, and continues as soon as the ports are open."
            if stopped or not (self.view.path and self.view.path.usable):
                yield banner("failed", "Connections are blocked", again * self.view.live)
            elif self.view.path.state == "open":
                yield banner("warning", "Some ports are blocked", "Training does not use them.")
            else:
                yield banner("warning", "Not every direction is open", self.view.path.note)
        elif state == "open":
            yield banner("passed", "All tested ports are open", "Every connection below was made.")
        elif self.view.alone:
            yield banner("unknown", "Not checked: all ranks are on this machine", ALONE)
        else:
            yield placeholder(self.view, "all of the ports")

    def _table(self, rows: Sequence[PortRow]) -> Iterator[Part]:
        machines = self.view.machines
        if len(machines) > 2:
            pairs = defaultdict(list)
            for each in rows:
                pairs[each.source, each.target].append(each)
            cells = {
                pair: (STATES[_worst(group)][0], "\n".join(each.detail for each in group))
                for pair, group in pairs.items()
            }
            about = Text("From the machine on the left to the machine on top.", "muted")
            matrix = Matrix([m.label for m in machines], cells, narrow=is_narrow(self))
            yield Card(heading("Every pair"), about, matrix)
            rows = [each for each in rows if each.state != "open"]
        if rows:
            yield Card(*folded(rows, OPEN_ROWS, "more connection", self._line), gap=12)

    def _line(self, each: PortRow) -> QWidget:
        mark, word = STATES[each.state]
        source, target = (self.view.short_label(n, 22) for n in (each.source, each.target))
        what = f"{PURPOSES[each.purpose]} {each.ports}"
        top = row(
            row(Line(source, bold=True), Text("→", wrap=False), Line(target, bold=True), gap=5),
            Text(what, "muted", wrap=False),
            None,
            Text(word, f"ink-{mark}", bold=True, wrap=False),
            gap=12,
        )
        detail = Text(each.detail, "muted", scale=0.92)
        made = holder(beside(Glyph(mark), column(top, detail, gap=2)))
        made.setAccessibleName(f"{source} to {target}, {what}: {word}")
        return made


def _stopped(view: View) -> bool:
    """A firewall stops the job, and no other path is open."""
    errors = any(found.severity == "error" and is_firewall(found) for found in view.state.findings)
    return errors and not (view.path and view.path.usable)


def _status(view: View) -> tuple[Mark, str]:
    path = view.path
    if _stopped(view):
        return "failed", "Blocked"
    if path is None or path.state in ("not-checked", "dead"):
        return ("running", "Checking…") if view.working_on("probes") else ("unknown", "Not checked")
    if view.alone and not view.findings("firewall"):
        return "unknown", "One machine"
    if path.state == "open":
        of_engines = any(f.code == codes.ENGINE_PORTS_BLOCKED for f in view.findings("firewall"))
        return status_of(view, "firewall", "Open for training" if of_engines else "Open")
    return "warning", "Open one way" if path.usable else "Not open"


STEP = Step(FirewallPage, _status)
