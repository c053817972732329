"""Step six: the script, what validated it, and a report to share."""

from collections.abc import Iterator
from pathlib import Path

from ..core.base.errors import UnhangError
from ..core.base.text import counted, listed
from ..core.reports.export import export
from ..core.systems.desktop import LAUNCH_SCRIPTS
from .parts.common import verdict_banner
from .parts.remembered import Remembered
from .parts.share import ShareCard
from .parts.starts import starts
from .parts.step import Page, Step
from .parts.view import View
from .widgets.code import Listing
from .widgets.controls import Button, CopyButton
from .widgets.fields import Menu, PathField
from .widgets.layout import Card, Part, Slot, heading, labelled, row
from .widgets.notes import banner, remark
from .widgets.text import duration
from .widgets.theme import Mark


def scripts_of(view: View) -> dict[str, bytes]:
    """Only what has passed as it stands, with this system's own script first."""
    scripts = view.state.scripts if view.state.report and not view.state.stale else {}
    first = [name for name in LAUNCH_SCRIPTS if name in scripts]
    return {name: scripts[name] for name in dict.fromkeys([*first, *scripts])}


class ExportPage(Page):
    def __init__(self, remembered: Remembered) -> None:
        super().__init__(remembered)
        self._saved: object = None
        self._summary, self._script, self._result, self._share = (Slot() for _ in range(4))
        self.folder = PathField("Folder", remembered.out or str(Path.cwd()), folder=True)
        self.folder.edit.returnPressed.connect(self.save)
        self.folder.edit.textChanged.connect(self.changed)
        saver = row(self.folder, Button("Save", self.save, "save"), grow=self.folder)
        self._usage = Slot(gap=6)
        where = labelled("Save in the folder", saver, self.folder.edit)
        self._saver = Card(where, self._result, self._usage)
        parts = (self._summary, self._saver, self._script, self._share)
        self.arrange("", "", *parts)

    def refresh(self) -> None:
        report, scripts = self.view.state.report, scripts_of(self.view)
        self.title.set("Your launch script" if scripts else "The report")
        about = "One file for all machines. It detects its machine, and runs without unhang."
        self.intro.set(about if scripts else "")
        self._summary.fill((report, bool(scripts)), self._say)
        shown = (list(scripts), self.view.state.plan, self.view.state.targets, self.folder.path)
        self._usage.fill(shown, lambda: starts(self.view, list(scripts), self.folder.path))
        self._script.fill(scripts, lambda: _script_card(scripts))
        self._share.fill(
            (report, bool(scripts)),
            lambda: [ShareCard(report, 9 if scripts else 17)] if report else [],
        )
        self._saver.setVisible(bool(scripts))
        if not self._is_saved():
            self._result.fill(None, list)

    def _say(self) -> Iterator[Part]:
        view, report = self.view, self.view.state.report
        trial, plan = view.state.evidence.trial("planned"), view.state.plan
        if scripts_of(view) and report and report.validated and trial and plan:
            where = listed(node.label for node in plan.nodes)
            where = where if len(plan.nodes) <= 4 else counted(len(plan.nodes), "machine")
            ran = (
                f"This exact file started {counted(plan.world_size, 'rank')} on {where}, which "
                f"trained a small model together. It took {duration(trial.seconds)}."
            )
            if slower := report.verdict == "blocked":
                yield verdict_banner(report)
            yield banner("warning" if slower else "passed", f"{report.validated} has trained", ran)
        elif report:
            if not view.interrupted:
                yield verdict_banner(report)
            why = "There is no script to save, because none has passed the live test."
            if view.saved_as and report.validated:
                why = f"The report does not hold {report.validated}. It is in the same folder."
            yield remark("info", why, "muted")

    def _is_saved(self) -> bool:
        return self._saved == (scripts_of(self.view), self.view.state.evidence.sweep)

    def save(self) -> bool:
        report, scripts = self.view.state.report, scripts_of(self.view)
        if not (report and scripts):
            return False
        try:
            folder = (self.folder.path or Path()).absolute()
            export(folder, report, scripts)
        except UnhangError as error:
            problem = str(error)
            self._result.fill(problem, lambda: [remark("failed", problem)])
            return False
        self._saved = scripts, self.view.state.evidence.sweep
        script, self.remembered.out = folder / next(iter(scripts)), str(folder)
        saved = f"Saved {script.name} and the report."
        self._result.fill(script, lambda: [remark("passed", saved)])
        self.changed.emit()
        return True

    def next_text(self) -> str:
        if not scripts_of(self.view):
            return "Finish"
        return "Next" if self._is_saved() else "Save and continue"

    def proceed(self) -> bool:
        return not scripts_of(self.view) or self._is_saved() or self.save()


def _script_card(scripts: dict[str, bytes]) -> Iterator[Part]:
    if not scripts:
        return
    texts = {name: content.decode("utf-8-sig", "replace") for name, content in scripts.items()}
    menu = Menu("File", ((name, name) for name in texts))
    menu.setMinimumContentsLength(24)
    listing = Listing("The launch script", texts[menu.currentData()], lines=9)
    listing.setLineWrapMode(listing.LineWrapMode.NoWrap)
    menu.currentIndexChanged.connect(lambda _: listing.set(texts[menu.currentData()]))
    copy = CopyButton(lambda: texts[menu.currentData()], "the launch script")
    card = Card(row(menu, heading(menu.currentData() * (len(texts) == 1)), None, copy), listing)
    menu.setVisible(len(texts) > 1)
    yield card


def _status(view: View) -> tuple[Mark, str]:
    if view.state.stale:
        return "stale", "Out of date"
    if scripts := scripts_of(view):
        slower = view.state.report and view.state.report.verdict == "blocked"
        return ("warning", "gloo only") if slower else ("passed", next(iter(scripts)))
    return ("info", "Report only") if view.state.report and not view.busy else ("pending", "")


STEP = Step(ExportPage, _status)
