"""Applies the rules to each new set of snapshots."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass

from ...model.evidence import Check
from ...model.findings import Finding
from ...model.job import Job, MachineSnapshot
from ...model.report import Report
from ..inspect.excerpts import with_code
from ..rules.judge import is_blocked, judge, lasting
from ..rules.reporting import report_on
from ..rules.restarts import latest_attempt, restarts
from .source_hints import with_source_hint

LATE_STALLS = 3
"""People start the machines one after another, so one that is not watched gets longer to come."""

_UNSEEN = (
    "Either the job did not get as far as init_process_group, or its ranks were hidden: in a "
    "container, on another machine, under python -I, -E or -S, after a script replaced PYTHONPATH, "
    "or because the disk of the temporary folder is full. Run `unhang inspect` while such a job "
    "hangs."
)


@dataclass(frozen=True)
class Judgement:
    report: Report
    hung: bool = False
    """There is an error, and a rank is waiting."""


class Judge:
    def __init__(self, stall: float, earlier: Sequence[Finding] = ()) -> None:
        self._stall, self._found = stall, tuple(earlier)
        self._restarts = 0

    def __call__(self, snapshots: Sequence[MachineSnapshot]) -> Judgement:
        """This machine's snapshot comes first."""
        job = Job(tuple(snapshots), self._stall, LATE_STALLS * self._stall)
        findings = tuple(with_code(with_source_hint(f, snapshots[0]), job) for f in judge(job))
        if latest_attempt(job) is not job and self._restarts != restarts(job):
            self._found, self._restarts = (), restarts(job)
        self._found = findings = (*lasting(self._found, findings), *findings)
        unseen = [
            s
            for s in snapshots
            if s.status is not None and not s.engines and all(m.launcher for m in s.members)
        ]
        checks = [Check(f"The ranks on {s.name}", "not-checked", _UNSEEN) for s in unseen]
        report = report_on(job, "watch", findings, checks)
        return Judgement(report, bool(report.errors) and is_blocked(job))


def crash_report(error: BaseException) -> Report:
    crash = Check("Watching", "crashed", "".join(traceback.format_exception(error))[-2000:])
    return Report(command="watch", summary="unhang failed. The job keeps running.", checks=(crash,))
