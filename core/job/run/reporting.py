"""The report of a run: the judgement of all machines' ranks, and how the job has ended."""

import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ...base.text import counted
from ...model import codes
from ...model.evidence import Check
from ...model.findings import Finding, gravest_first
from ...model.measurements import History
from ...model.report import REPORT_FILE, Report
from ...model.run import Run
from ...project import divergence
from ..rules.pace import Pacing, pacing
from ..rules.reporting import summary_of
from ..watch.judging import Judge, Judgement, crash_report
from . import folders
from .client import Failure, JobState
from .first_failure import Ended, first_failure
from .messages import Seen
from .output import plain
from .parts import Part

_DEATHS = (codes.SCRIPT_ERROR, codes.RANK_CRASHED, codes.GPU_OUT_OF_MEMORY)
_TAIL = 2**17
_UNWATCHED = "No watcher runs there. A job that `unhang run` starts has one."


class Reporter:
    def __init__(self, folder: Path, record: folders.Record, parts: Sequence[Part]) -> None:
        self._record, self._parts = record, parts
        saved = folders.load(folder / REPORT_FILE, Report)
        self._judge = Judge(record.stall, saved.findings if saved else ())
        self._judged: list[Seen | None] = []
        self._kept = saved if saved and (not parts or is_settled(saved.run)) else None
        self.judgement = Judgement(Report(command=record.command))
        self._histories: dict[str, History] = {}
        self._pacing, self._paced = Pacing(), (0.0, False)
        self._compared: object = None
        self._differences: tuple[Finding, ...] = ()
        self.frozen = False
        """The job is being stopped for the hang that the judgement names."""
        self.differs = self.cleared = False
        """What the ranks have used before their first step stops the job, or lets it go on."""

    @property
    def is_kept(self) -> bool:
        """The run was over, and its report stays as it is."""
        return self._kept is not None

    def state(self, run: Run, *, final: bool) -> JobState:
        self._judge_pace(has_ended=final)
        run = replace(run, pace=self._pacing.sentence)
        if self._kept:
            run = self._kept.run or run
        report = replace(self._kept or self._report(run), run=run)
        if not final:
            return JobState(run, report, histories=self._histories)
        failure = self._first_failure(report) if run.state == "failed" else None
        status = failure.status if failure else self._status(run, report)
        return JobState(run, report, status, failure, self._histories)

    def _judge_pace(self, *, has_ended: bool) -> None:
        """Each machine's news comes by itself, and all of it is judged once a second."""
        when, had_ended = self._paced
        if has_ended == had_ended and time.monotonic() - when < 1:
            return
        parts = {part.label: part for part in self._parts}
        histories = {label: parts[label].history for label in self._record.labels}
        if histories != self._histories or has_ended != had_ended:
            self._paced, self._histories = (time.monotonic(), has_ended), histories
            self._pacing = pacing(histories, has_ended=has_ended)

    def _report(self, run: Run) -> Report:
        self._judge_news()
        report, found = self._with_pace(self.judgement.report), self._record.comparison
        news = [finding.summary for finding in report.findings]
        gaps = [
            Check(f"The job on {machine.name}", "not-checked", machine.reason)
            for machine in run.machines
            if machine.state == "unknown"
        ]
        gaps += [
            Check(f"The ranks on {part.label}", "not-checked", _UNWATCHED)
            for part in self._parts
            if part.running and not (part.is_watched or part.out_of_reach)
        ]
        never_begun = [f"The ranks on {p.label}" for p in self._parts if not p.has_begun]
        checks = [check for check in report.checks if check.name not in never_begun]
        return replace(
            report,
            command=self._record.command,
            summary=self._summary(report, run),
            findings=(*report.findings, *(f for f in found.findings if f.summary not in news)),
            checks=(*checks, *found.checks, *gaps),
        )

    def _with_pace(self, report: Report) -> Report:
        """A job that has a fault is not also called slow."""
        paced = self._pacing
        if report.errors or not paced.sentence:
            return report
        names = [machine.name for machine in report.machines]
        found = [
            replace(f, machine_index=names.index(f.machine)) if f.machine in names else f
            for f in paced.findings
        ]
        findings = gravest_first([*report.findings, *found])
        job = report.timeline and report.timeline.evidence
        summary = summary_of(job, findings) if job else report.summary
        summary += f" {paced.sentence}" * bool(found)
        checks = (*report.checks, *paced.checks)
        return replace(report, summary=summary, findings=findings, checks=checks)

    def _judge_news(self) -> None:
        parts = [p for p in self._parts if _has_ended(p) or (p.is_watched and not p.out_of_reach)]
        news = [part.seen for part in parts]
        awaited = None in news
        if awaited or self.frozen or not any(news) or [*map(id, news)] == [*map(id, self._judged)]:
            return
        self._judged, seen = news, [(part, part.seen) for part in parts if part.seen]
        snapshots = [
            replace(each.snapshot, name=part.label).placed(number, each.epoch - part.clock.offset)
            for number, (part, each) in enumerate(seen)
        ]
        try:
            judgement = self._judge(snapshots)
        except Exception as error:  # the job can still be followed, and stopped
            judgement = Judgement(crash_report(error))
        clocks = tuple(part.clock for part, _ in seen if part.clock.uncertainty)
        timeline = judgement.report.timeline and replace(judgement.report.timeline, clocks=clocks)
        report = self._with_differences(replace(judgement.report, timeline=timeline))
        self.judgement = Judgement(report, judgement.hung)

    def _with_differences(self, report: Report) -> Report:
        """One that changes the result is the cause of whatever else has gone wrong."""
        seen = {part.label: part.seen for part in self._parts if part.seen}
        used = [(n, uses) for n in self._record.labels if n in seen and (uses := seen[n].uses)]
        if len(used) < max(2, len(self._record.labels)):
            self.cleared = len(seen) == len(self._record.labels)
            return report
        errors = (member.error for each in seen.values() for member in each.snapshot.members)
        trouble = " ".join(filter(None, [*(f.summary for f in report.errors), *errors]))
        ended = all(each.snapshot.status is not None for each in seen.values())
        trouble *= bool(report.errors)
        if self._compared != (used, trouble, ended):  # A cure's command takes a walk of its folder.
            self._compared = used, trouble, ended
            self._differences = divergence.diverged(used, trouble=trouble, has_ended=ended)
        found = self._differences
        self.differs = divergence.must_stop(used, found)
        self.cleared = divergence.may_go_on(used, found)
        if not (found and found[0].severity == "error"):
            return replace(report, findings=(*report.findings, *found))
        cause = replace(found[0], symptoms=tuple(f.summary for f in report.errors))
        others = (finding for finding in report.findings if finding.severity != "error")
        stopped = " No rank had taken a step." * self.differs
        summary = f"The machines do not run the same job. {cause.summary}{stopped}"
        return replace(report, summary=summary, findings=(cause, *found[1:], *others))

    def _summary(self, report: Report, run: Run) -> str:
        unknown = [machine.name for machine in run.machines if machine.state == "unknown"]
        sentences = [
            report.summary or "The ranks have not been seen.",
            *(f"The state of the job on {name} is not known." for name in unknown),
            "The machines differ: see job-differs." * bool(self._record.comparison.findings),
        ]
        if run.restarts and "restart" not in report.summary:
            sentences.append(f"It has had {counted(run.restarts, 'restart')}.")
        return " ".join(filter(None, sentences))

    def _status(self, run: Run, report: Report) -> int:
        differs = any(finding.code == codes.JOB_DIFFERS for finding in report.errors)
        if self.frozen or differs or run.state in ("unknown", "failed"):
            return 1
        asked = (part.state.status for part in self._parts if part.state and part.state.asked)
        return next(filter(None, asked), 0) if run.state == "stopped" else 0

    def _first_failure(self, report: Report) -> Failure | None:
        ended = []
        for part in self._parts:
            if (state := part.state) and state.status and state.ending != "stopped":
                log = part.files.log
                output = log.read(max(0, log.end() - _TAIL), _TAIL)[1] or state.reason.encode()
                at = (state.failed_at or 0) - part.clock.offset
                ended.append(
                    Ended(part.label, state.status, at, [*map(plain, output.splitlines())])
                )
        cause = next(iter(report.errors), None)
        failure = first_failure(ended, cause.machine if cause and cause.code in _DEATHS else None)
        is_of_calls = cause and cause.code in (codes.COLLECTIVE_MISMATCH, codes.BARRIER_SKIPPED)
        if failure and cause and is_of_calls and cause.machine != failure.machine:
            return replace(
                failure, surely_first=False
            )  # to name it would point away from the cause
        return failure


def is_settled(run: Run | None) -> bool:
    return bool(run and run.ended)


def _has_ended(part: Part) -> bool:
    return bool(part.seen and part.seen.snapshot.status is not None)
