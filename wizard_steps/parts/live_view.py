"""A job, from its start to its end: one line of status, and then the detail."""

import re
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from PySide6.QtCore import QTimer

from ...core.agent.server_stages import SERVING
from ...core.base.text import duration, listed
from ...core.job.run.client import JobState
from ...core.job.run.news import ending_of
from ...core.model import codes
from ...core.model.catalogue import entry_for
from ...core.model.findings import Finding
from ...core.model.run import RunMachine
from ..widgets.code import Command, Listing
from ..widgets.controls import Button, Fold
from ..widgets.findings import FindingList
from ..widgets.layout import GAP, Card, Panel, Part, Slot, column
from ..widgets.notes import Status, banner, remark
from ..widgets.theme import Mark
from .job_client import Followed, JobClient
from .job_log import JobLog
from .job_plots import JobPlots
from .job_result import TimelineCard, closing_parts

FINDING_SECONDS = 20
ANYWAY, COPY = "Start although they differ", "Copy, and start"
_BUTTONS = {
    r"Start the job again with unhang run --copy\.": f"Press “{COPY}”.",
    r"add --allow-differences.*?\.(?= |$)": f"press “{ANYWAY}”.",
}
"""What stands for a flag of the terminal."""
_SERVING = f"{SERVING} at "
_OF_THE_PACE = (codes.MACHINE_SLOW, codes.LINK_BOUND, codes.DATA_SLOW)
_ENDING_MARKS: dict[str, Mark] = {"finished": "passed", "failed": "failed", "stopped": "info"}


def headline(job: Followed, *, is_stopping: bool) -> tuple[Mark, str, str]:
    """A mark, the line of status, and a word for the sidebar."""
    state = job.state
    if job.problem:
        title = "The job can no longer be followed" if state else "The job was not started"
        return "failed", title, "Unknown" if state else "Not started"
    if not state:
        doing = "Waiting for your answer" if job.question else "Connecting to the job's machines…"
        return "running", job.copying or doing, "Starting…"
    run, errors = state.run, state.report.errors
    if state.status is not None:
        mark = "failed" if errors else _ENDING_MARKS.get(run.state, "unknown")
        failure = state.failure
        where = f" on {failure.machine}" if failure and failure.surely_first else ""
        status = f", with status {state.status}" * (run.state == "failed")
        return mark, f"{ending_of(state)}{where}{status}", run.state.capitalize()
    if deadline := max((machine.deadline or 0 for machine in run.machines), default=0):
        left = max(0.0, deadline - time.time())
        return "running", f"Stopping: {left:.0f} s left to save", "Stopping…"
    if is_stopping:
        return "running", "Stopping…", "Stopping…"
    if failed := [machine.name for machine in run.machines if machine.state == "failed"]:
        return "failed", f"Your job has failed on {listed(failed)}, and is ending", "Ending…"
    faults = [
        f for f in state.report.findings if f.severity != "info" and f.code != codes.JOB_DIFFERS
    ]
    if errors or any(fault.code not in _OF_THE_PACE for fault in faults):
        return "failed" if errors else "warning", entry_for(faults[0].code).title, "A problem"
    if staged := [machine for machine in run.machines if machine.stage]:
        serves = any(_SERVING in machine.stage for machine in staged)
        return (
            ("passed", "Your server answers", "Serving")
            if serves
            else ("running", f"Your server is {staged[0].stage}", "Running")
        )
    return "warning" if faults else "info", run.pace or "Your job is running", "Running"


def _detail(job: Followed) -> str:
    if job.problem or not job.state:
        return job.problem
    run = job.state.run
    where = listed(m.name for m in run.machines) if len(run.machines) < 5 else "all machines"
    lasted = duration((run.ended or time.time()) - (run.started or time.time()))
    if job.state.status is None:
        return f"On {where}, for {lasted}. It goes on when you close this window."
    return f"It ran on {where}{f', for {lasted}' * bool(run.ended)}. {run.pace}"


class LiveView(Panel):
    def __init__(self, client: JobClient) -> None:
        super().__init__()
        self._client = client
        self._stop = Button("Stop", client.stop, "stop")
        self._longer = Button("Wait longer", lambda: client.run.wait_longer())
        self._status = Status(self._longer, self._stop)
        self._question, self._notices, self._machines, self._failure = (Slot() for _ in range(4))
        self._faults, self._notes, self._rest = FindingList(), FindingList(), Slot()
        self.plots, self.log = JobPlots(), JobLog(client)
        self._found: list[Finding] = []
        self._found_key: object = None
        self._found_at = 0.0
        self._timeline: TimelineCard | None = None
        self._calls = Fold("What each rank did", self._build_timeline)
        top = self._status, self._question, self._notices, self._machines
        causes = self._faults, self._failure
        below = self.plots, self._notes, self.log, self._calls, self._rest
        self.setLayout(column(*top, *causes, *below, gap=GAP))
        clock = QTimer(self, interval=1000)
        clock.timeout.connect(lambda: self._show_status() if self.isVisible() else None)
        clock.start()

    def present(self, job: Followed) -> None:
        self._show_status()
        self._question.fill(job.question, lambda: self._ask(job.question))
        notices = tuple(job.notices)[-1 if job.state else 0 :] if job.is_followed else ()
        self._notices.fill(notices, lambda: (remark("info", n, "muted") for n in notices))
        state = job.state
        report = state.report if state else job.refusal
        self._show_findings(report.findings if report else (), job)
        told = [*{_words(m): m for m in state.run.machines if _words(m)}.values()] if state else []
        self._machines.fill(list(map(_words, told)), lambda: _machines(told))
        self._failure.fill(state and state.failure, lambda: _failure(state))
        self.plots.present(state.histories if state else {})
        self.log.setVisible(bool(state))
        self.log.present(job)
        timeline = report.timeline if report else None
        self._calls.setVisible(bool(timeline and timeline.calls))
        if self._timeline and self._calls.button.isChecked():
            self._timeline.present(timeline)
        key = report and (report.checks, job.is_followed, job)
        self._rest.fill(key, lambda: closing_parts(report, is_final=not job.is_followed))

    def _show_findings(self, findings: Sequence[Finding], job: Followed) -> None:
        """Their numbers change every second, and a card that is rebuilt loses its selection."""
        key = job, job.is_followed, [(f.code, f.severity, f.machine, f.location) for f in findings]
        if key != self._found_key or time.monotonic() - self._found_at > FINDING_SECONDS:
            self._found_key, self._found_at = key, time.monotonic()
            self._found = list(map(_with_buttons, findings))
        notes = [f for f in self._found if f.severity == "info" or f.code in _OF_THE_PACE]
        self._faults.present([finding for finding in self._found if finding not in notes])
        self._notes.present(notes)

    def _show_status(self) -> None:
        if job := self._client.job:
            is_stopping = self._client.run.is_stopping
            mark, title, _ = headline(job, is_stopping=is_stopping)
            self._status.set(mark, title, _detail(job))
            text = "End it now" if is_stopping else "Stop"
            self._stop.set(text if job.state else "Cancel", "stop")
            self._stop.setVisible(job.is_followed)
            machines = job.state.run.machines if job.state and job.is_followed else ()
            self._longer.setVisible(any(machine.deadline for machine in machines))

    def _ask(self, question: str) -> Iterator[Part]:
        if question:
            no = Button("No", lambda: self._client.answer(False))
            yes = Button("Yes", lambda: self._client.answer(True), kind="primary")
            yield banner("warning", "unhang needs your answer", question, no, yes)

    def _build_timeline(self) -> Iterator[Part]:
        self._timeline, job = TimelineCard(), self._client.job
        yield self._timeline
        self._timeline.present(job.state.report.timeline if job and job.state else None)


def _with_buttons(finding: Finding) -> Finding:
    words = finding.fix.summary
    for flag, button in _BUTTONS.items():
        words = re.sub(flag, button, words)
    return replace(finding, fix=replace(finding.fix, summary=words))


def _words(machine: RunMachine) -> str:
    """Empty for a machine about which there is nothing to add."""
    stage = machine.stage
    if machine.state == "unknown":
        return f"The state on {machine.name} is not known. {machine.reason}"
    return " ".join(filter(None, [stage and f"{machine.name} is {stage}.", machine.reason]))


def _machines(machines: list[RunMachine]) -> Iterator[Part]:
    parts: list[Part] = []
    for machine in machines:
        parts.append(remark("warning" if machine.reason else "info", _words(machine)))
        _, serves, address = machine.stage.partition(_SERVING)
        parts += [Command(address, "the server's address")] if serves else []
    if parts:
        yield Card(*parts)


def _failure(state: JobState | None) -> Iterator[Part]:
    if state and (failure := state.failure) and failure.lines:
        title = f"The last output of {failure.machine}"
        yield Fold(title, lambda: [Listing(title, "\n".join(failure.lines))])
