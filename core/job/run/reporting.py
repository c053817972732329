"""The report of a run: the judgement of all machines' ranks, and how the job has ended."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ...base.text import counted
from ...model.evidence import Check
from ...model.report import REPORT_FILE, Report
from ...model.run import Run
from ..watch.judging import Judge, Judgement, crash_report
from . import folders
from .client import Failure, JobState
from .first_failure import Ended, first_failure
from .messages import Seen
from .output import plain
from .parts import Part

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
        self.frozen = False
        """The job is being stopped for the hang that the judgement names."""

    @property
    def is_kept(self) -> bool:
        """The run was over, and its report stays as it is."""
        return self._kept is not None

    def state(self, run: Run, *, final: bool) -> JobState:
        if self._kept:
            run = self._kept.run or run
        report = replace(self._kept or self._report(run), run=run)
        if not final:
            return JobState(run, report)
        failure = self._first_failure() if run.state == "failed" else None
        return JobState(run, report, failure.status if failure else self._status(run), failure)

    def _report(self, run: Run) -> Report:
        self._judge_news()
        report, found = self.judgement.report, self._record.comparison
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
        return replace(
            report,
            command=self._record.command,
            summary=self._summary(report, run),
            findings=(*report.findings, *found.findings),
            checks=(*report.checks, *found.checks, *gaps),
        )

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
        self.judgement = Judgement(replace(judgement.report, timeline=timeline), judgement.hung)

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

    def _status(self, run: Run) -> int:
        if self.frozen or run.state in ("unknown", "failed"):
            return 1
        asked = (part.state.status for part in self._parts if part.state and part.state.asked)
        return next(filter(None, asked), 0) if run.state == "stopped" else 0

    def _first_failure(self) -> Failure | None:
        ended = []
        for part in self._parts:
            if (state := part.state) and state.status and state.ending != "stopped":
                log = part.files.log
                output = log.read(max(0, log.end() - _TAIL), _TAIL)[1] or state.reason.encode()
                at = (state.failed_at or 0) - part.clock.offset
                ended.append(
                    Ended(part.label, state.status, at, [*map(plain, output.splitlines())])
                )
        return first_failure(ended)


def is_settled(run: Run | None) -> bool:
    return bool(run and run.ended)


def _has_ended(part: Part) -> bool:
    return bool(part.seen and part.seen.snapshot.status is not None)
