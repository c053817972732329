"""What several steps say about a checkup in the same way."""

from collections.abc import Iterable, Sequence

from PySide6.QtWidgets import QWidget

from ...core.base.text import counted
from ...core.model.catalogue import StepName
from ...core.model.causes import Cause, causes, needs_a_person
from ...core.model.findings import Finding
from ...core.model.report import Report, Verdict
from ...core.model.state import ApplyFix, UndoFix
from ...core.systems.program import command_here
from ..widgets.controls import Button
from ..widgets.findings import FindingList, cause_card, worst
from ..widgets.layout import Card, Part, Slot
from ..widgets.notes import banner, remark
from ..widgets.text import Text
from ..widgets.theme import Mark
from .step import Page
from .view import View, is_firewall

VERDICTS: dict[Verdict, tuple[Mark, str]] = {
    "works": ("passed", "Your current settings work"),
    "fixed": ("passed", "Fixed: the launch script trains"),
    "blocked": ("failed", "Blocked: a launch script cannot fix this"),
    "unfinished": ("warning", "The checkup did not finish"),
}


def verdict_banner(report: Report, *actions: QWidget) -> Card:
    found = causes(report.errors) if report.verdict == "blocked" else []
    (mark, title), detail = VERDICTS[report.verdict or "unfinished"], report.summary
    if found and report.validated:
        title = "Blocked: the job cannot use the GPUs"
    elif found:  # The summary begins as the title does, and the page lists the causes.
        tested = "".join(report.summary.partition("Tested:")[1:])
        detail = f"unhang has found {counted(len(found), 'problem')}. {tested}".rstrip()
    return banner(mark, title, detail, *actions)


def placeholder(view: View, what: str) -> Card:
    """In place of something that is not known: it is either coming, or was not checked."""
    if view.busy:
        return Card(remark("running", f"Waiting for {what}…", "muted"))
    return Card(
        remark("unknown", f"Not checked. The checkup ended before it checked {what}.", "muted")
    )


def status_of(view: View, step: StepName, otherwise: str) -> tuple[Mark, str]:
    """The sidebar's entry for a step whose evidence is in."""
    mark = worst(findings := view.findings(step))
    if mark == "failed":
        errors = causes(finding for finding in findings if finding.severity == "error")
        if left := [error for error in errors if not (view.fixed_by_script or error.first.cured)]:
            return mark, counted(len(left), "problem")
        return "passed", f"{counted(len(errors), 'problem')} fixed"
    return mark, otherwise


def split_to_do(view: View, findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    """The errors that a person must fix, which go at the top of a page, and the rest."""
    errors = (found for found in findings if found.severity == "error")
    to_do = [] if view.fixed_by_script else list(filter(needs_a_person, errors))
    return to_do, [found for found in findings if found not in to_do]


class Findings(FindingList):
    """This machine's firewall fix gets an Apply button."""

    def __init__(self, page: Page) -> None:
        super().__init__(self._cause_card)
        self._page = page

    def present(self, findings: Sequence[Finding], key: object = None) -> None:
        view = self._page.view
        super().present(findings, (view.live and view.state.can_fix, view.fixed_by_script))

    def _cause_card(self, cause: Cause) -> Card:
        view = self._page.view
        mine_first = sorted(cause.findings, key=view.is_here, reverse=True)
        return cause_card(Cause(tuple(mine_first)), view.where, self._actions)

    def _actions(self, finding: Finding) -> list[Part]:
        view = self._page.view
        if not finding.fix.commands:
            return []
        if view.live and view.state.can_fix and view.is_here(finding) and is_firewall(finding):
            does = "Runs these commands here."
            words = Text(f"{does} You may be asked for a password.", "muted")
            return [Button("Apply", self._page.request(ApplyFix()), kind="primary"), words]
        if view.fixed_by_script and finding.severity == "error":
            return [remark("passed", "You do not need to do this if you use the launch script.")]
        return []


class UndoOffer(Slot):
    def __init__(self, page: Page) -> None:
        super().__init__()
        self._page = page

    def present(self, *, wanted: bool = True) -> None:
        view = self._page.view
        key = (wanted, view.state.can_undo, view.state.lost_at_boot, view.live)
        self.fill(key, self._parts if wanted else list)

    def _parts(self) -> Iterable[Part]:
        view = self._page.view
        if view.state.can_undo:
            actions = [Button("Undo", self._page.request(UndoFix()))] if view.live else []
            lasts = "The change stays after you close this window."
            if view.state.lost_at_boot:
                lasts = "The rule is not saved, so a reboot removes it and the job hangs again."
            detail = f"{lasts} To undo it, run: {command_here()} undo"
            yield banner("info", "unhang has changed this machine's firewall", detail, *actions)
