"""Runs today's rules on the evidence in saved reports."""

from collections.abc import Sequence

from msgspec.structs import replace

from . import plausible
from .conclusion import conclude
from .diagnosis.situation import Situation
from .errors import BadInput
from .evidence import Evidence, Unpaired
from .gathering import labelled
from .job.judge import judge
from .report import Report
from .state import State
from .values import MAX_MACHINES


def replay(reports: Sequence[Report]) -> Report:
    """Reports from machines that never paired are put together, and diagnosed as one checkup."""
    for report in reports:
        _check(report)
    apart = [report for report in reports if _is_one_side(report)]
    replayed = [_again(report) for report in reports if len(apart) < 2 or not _is_one_side(report)]
    if len(apart) > 1:
        replayed.insert(0, conclude("explain", _merged(apart)))
    findings = dict.fromkeys(finding for report in replayed for finding in report.findings)
    return replace(replayed[0], command="explain", findings=tuple(findings), scripts=())


def reopen(report: Report) -> State:
    """A saved checkup, as the window shows one that has just ended."""
    _check(report)
    report = _again(report)
    if not report.evidence or not report.evidence.machines:
        return State(stage="ended", findings=report.findings, report=report)
    s = Situation(report.evidence)
    return State(
        stage="ended",
        evidence=report.evidence,
        findings=report.findings,
        paths=s.paths,
        plan=s.plan,
        report=report,
    )


def _check(report: Report) -> None:
    """The rules take for granted that some machine could have observed the evidence."""
    try:
        plausible.check(report.evidence)
    except ValueError as error:
        raise BadInput(f"This is not an unhang report, or it is damaged: {error}.") from None


def _again(report: Report) -> Report:
    if report.timeline and report.timeline.evidence:
        # The calls that did not match may since have left the bounded record.
        seen = (finding for finding in report.findings if finding.code == "collective-mismatch")
        findings = {
            (f.code, f.machine, f.location): f for f in (*seen, *judge(report.timeline.evidence))
        }
        return replace(report, findings=tuple(findings.values()))
    if not report.evidence or not report.evidence.machines:
        return report
    interruption = report.summary if report.verdict == "unfinished" else None
    again = conclude(report.command, report.evidence, interruption)
    if again.verdict == "unfinished":
        # Today's plan may differ from the one whose script was run. What happened then stands.
        return replace(report, findings=again.findings)
    return replace(again, scripts=report.scripts)


def _is_one_side(report: Report) -> bool:
    return bool(report.evidence and report.evidence.unpaired and len(report.evidence.machines) == 1)


def _merged(reports: Sequence[Report]) -> Evidence:
    host_first = sorted(reports, key=lambda report: report.command != "host")
    by_machine = {
        (e.machines[0].name, e.machines[0].adapters): e for r in host_first if (e := r.evidence)
    }
    sides = list(by_machine.values())[:MAX_MACHINES]
    waits = [side.unpaired for side in sides if side.unpaired]
    wanted = max(len(sides), *(wait.wanted for wait in waits))
    return Evidence(
        machines=labelled([side.machines[0] for side in sides]),
        waiting_for=wanted - len(sides),
        unpaired=Unpaired(
            max(wait.waited for wait in waits),
            wanted,
            tuple(address for wait in waits for address in wait.announced),
            tuple(note for wait in waits for note in wait.notes),
        ),
        dials=tuple(replace(d, source=n) for n, side in enumerate(sides) for d in side.dials),
        readings=tuple(
            replace(r, machine=n) for n, side in enumerate(sides) for r in side.readings
        ),
    )
