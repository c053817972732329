"""Step five: real PyTorch on every machine, as it is set up now and as planned."""

from collections.abc import Iterator, Sequence

from ..core.model.state import Retest
from ..core.model.trial import Trial
from .parts.common import VERDICTS, Findings, UndoOffer, split_to_do, verdict_banner
from .parts.link_card import LinkCard
from .parts.remembered import Remembered
from .parts.speedup import SpeedupPanel
from .parts.step import Page, Step
from .parts.trial_card import STATES, TrialCard
from .parts.view import View
from .widgets.controls import Button, Fold
from .widgets.layout import Card, Part, Slot, heading, holder, tiled
from .widgets.notes import banner, remark
from .widgets.theme import Mark

CHECK_MARKS: dict[str, Mark] = {
    "passed": "passed",
    "failed": "failed",
    "crashed": "warning",
    "not-checked": "unknown",
}
AS_IS = "With your current settings"
STALE = "The plan has changed since it was tested."


class LiveTestPage(Page):
    def __init__(self, remembered: Remembered) -> None:
        super().__init__(remembered)
        self._verdict, self._rungs, self._heading, self._checks = (Slot() for _ in range(4))
        self.as_is = TrialCard(AS_IS)
        self.planned = TrialCard("With the launch script")
        self.latency, self.bandwidth = LinkCard("Latency"), LinkCard("Bandwidth")
        self._link = holder(tiled([self.latency, self.bandwidth]))
        self._to_do, self._findings = Findings(self), Findings(self)
        self._unsaved, self.speedup = UndoOffer(self), SpeedupPanel(self)
        self.arrange(
            "Does it train?",
            "PyTorch runs a small job twice: with your current settings, then with the script.",
            *(self._verdict, self._to_do, self._unsaved),
            *(self.as_is, self.planned, self._link, self.speedup),
            *(self._rungs, self._heading, self._findings, self._checks),
        )

    def refresh(self) -> None:
        view, state = self.view, self.view.state
        report = state.report
        said = report and (report.verdict, report.summary)
        self._verdict.fill((said, state.stale, view.busy, view.can_change_plan), self._say)
        past = [found.cured for found in state.findings if found.severity == "error"]
        self.as_is.title.set("Before the firewall was opened" if any(past) else AS_IS)
        self.as_is.present(view, state.evidence.trial("as-is"))
        self.planned.present(view, state.evidence.trial("planned"), stale=state.stale)
        rungs = [trial for trial in state.evidence.trials if trial.kind == "rung"]
        ends = [(trial.rung, trial.remedy, trial.state, trial.reason) for trial in rungs]
        self._rungs.fill((ends, view.live), lambda: self._list_rungs(rungs))
        by_script = view.fixed_by_script and not any(past)
        title = "Why it failed, and what the script fixes" if by_script else "What unhang found"
        to_do, rest = split_to_do(view, state.findings)
        self._to_do.present(to_do)
        self._unsaved.present(wanted=state.lost_at_boot)  # Apply may have been pressed here.
        titles = ["What else unhang found" if to_do else title] if rest else []
        self._heading.fill(titles, lambda: map(heading, titles))
        self._findings.present(rest)
        measured = [self.latency.show_latency(view), self.bandwidth.show_bandwidth(view)]
        self._link.setVisible(any(measured))
        self.speedup.refresh()
        self._checks.fill(report and report.checks, self._list_checks)

    def _say(self) -> Iterator[Part]:
        view, state = self.view, self.view.state
        kind = "primary" if state.stale else ""
        again = [Button("Test again", self.request(Retest()), "stale", kind)] * view.can_change_plan
        if view.busy:
            yield banner("running", "Testing…", "unhang stops a test that hangs, and says why.")
        elif state.stale:
            yield banner("stale", "These results are out of date", STALE, *again)
        elif state.report and not view.interrupted:
            yield verdict_banner(state.report, *again)

    def _list_rungs(self, rungs: Sequence[Trial]) -> Iterator[Part]:
        def line(trial: Trial) -> Part:
            stopped = trial.state == "running" and not self.view.live
            mark, word = STATES["not-checked" if stopped else trial.state]
            return remark(mark, f"{trial.title}: {word.lower()}. {trial.reason}".strip())

        if rungs:
            yield Card(heading("Each layer, tested alone"), *map(line, rungs))

    def _list_checks(self) -> Iterator[Part]:
        checks = self.view.state.report.checks if self.view.state.report else ()

        def lines() -> Iterator[Part]:
            for check in checks:
                words = f"{check.title}: {check.state.replace('-', ' ')}. {check.reason}"
                yield remark(CHECK_MARKS[check.state], words.strip())

        if checks:
            yield Fold("Every check, and how it ended", lambda: [Card(*lines())])


def _status(view: View) -> tuple[Mark, str]:
    report = view.state.report
    if view.working_on("probes"):
        return "pending", ""
    if view.busy:
        return "running", "Testing…"
    if view.state.stale:
        return "stale", "Out of date"
    verdict = (report and report.verdict) or "unfinished"
    if verdict == "unfinished":
        return "unknown", "Not finished"
    return VERDICTS[verdict][0], verdict.capitalize()


def _obstacle(view: View) -> str | None:
    if view.busy:
        return "You can continue when the test has ended."
    if view.state.stale and view.live:
        who = "Test it again" if view.can_change_plan else f"{view.label(0)} must test it again"
        return f"{STALE} {who} to get a script."
    return None


STEP = Step(LiveTestPage, _status, _obstacle)
