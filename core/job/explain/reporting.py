"""One report from all that was read."""

from collections.abc import Sequence

import msgspec

from ...base.errors import BadInput
from ...base.text import counted, listed
from ...logs.candidates import weighed
from ...logs.causes import findings_from
from ...logs.clues import from_lines
from ...logs.comparisons import from_comparisons
from ...logs.connections import from_connections
from ...logs.deaths import from_deaths
from ...logs.differences import on_one_machine
from ...logs.flight_recorder import Dump, from_dumps
from ...logs.members import from_members
from ...logs.records import Log
from ...logs.run import Run
from ...logs.stops import from_stops
from ...logs.story import without_survived
from ...logs.timeouts import from_timeouts
from ...logs.unknown import from_unknown_errors
from ...model import codes
from ...model.findings import Finding, Fix, gravest_first
from ...model.report import MachineSummary, Report
from .formats import Input

_MAX_NAMES = 100


def report_on_inputs(
    inputs: Sequence[Input], problems: Sequence[str] = (), others: Sequence[str] = ()
) -> Report:
    """`problems` say why files could not be read. `others` do not have a log's name."""
    report = _report(inputs)
    name_it = Fix("If one of them is a log, name it on the command line.")
    unread = [Finding(codes.NOT_CHECKED, "warning", None, why, (), Fix("")) for why in problems]
    if others:
        why = f"Not read, because the name is not that of a log: {counted(len(others), 'file')}."
        names = tuple(others[:_MAX_NAMES])
        unread.append(Finding(codes.NOT_CHECKED, "info", None, why, names, name_it))
    if not unread:
        return report
    note = f" {counted(len(problems), 'file')} could not be read." if problems else ""
    findings = gravest_first((*report.findings, *unread))
    return msgspec.structs.replace(report, summary=report.summary + note, findings=findings)


def _report(inputs: Sequence[Input]) -> Report:
    logs = [item for item in inputs if isinstance(item, Log)]
    dumps = [item for item in inputs if isinstance(item, Dump)]
    reports = [item for item in inputs if isinstance(item, Report)]
    if not reports:
        return _explain_logs(logs, dumps)

    from .saved_reports import replay  # loads every rule of the checkup, which logs do not need

    replayed = replay(reports)
    if all(report.timeline for report in reports) and replayed.errors != reports[0].errors:
        # A rank that another machine waits for is missing because of what went wrong with it.
        results = (codes.RANK_MISSING, codes.UNEXPLAINED_FAILURE)
        ordered = gravest_first(sorted(replayed.findings, key=lambda f: f.code in results))
        summary = _summary(ordered) if replayed.errors else "No certain fault was found."
        replayed = msgspec.structs.replace(replayed, summary=summary, findings=ordered)
    if all(log.blank for log in logs) and not dumps:
        return replayed
    explained = _explain_logs(logs, dumps)
    return msgspec.structs.replace(
        replayed,
        verdict=None,
        summary=f"{replayed.summary} In the logs: {explained.summary}".strip(),
        findings=gravest_first((*replayed.findings, *explained.findings)),
    )


def _explain_logs(logs: Sequence[Log], dumps: Sequence[Dump]) -> Report:
    blank = [log.name for log in logs if log.blank]
    if len(blank) == len(logs) and not dumps:
        raise BadInput(
            f"There is nothing in {listed(blank)}. Torch writes its errors to standard error, so "
            "capture that too, with 2>&1. If the job prints nothing, run `unhang inspect`."
        )
    run = Run(logs)
    # Of causes that do not explain each other, those of the earlier rules are shown first.
    across = (from_comparisons, from_members, from_timeouts, from_connections, from_stops)
    clues = [*from_dumps(dumps), *(clue for rule in across for clue in rule(run))]
    clues += [*from_lines(logs), *from_unknown_errors(run), *from_deaths(run)]
    failures = list(without_survived(clues, run))
    findings = findings_from(failures, lambda clue: weighed(on_one_machine(clue, run), run))
    hosts = dict.fromkeys(filter(None, (log.host for log in logs)))
    return Report(
        command="explain",
        summary=_summary(findings) + (f" There is nothing in {listed(blank)}." if blank else ""),
        machines=tuple(map(MachineSummary, hosts)),
        findings=tuple(findings),
    )


def _summary(findings: Sequence[Finding]) -> str:
    errors = [finding for finding in findings if finding.severity == "error"]
    if findings and findings[0].candidates and len(errors) < 2:
        what = "The job failed or hung" if errors else "The job may have hung"
        possible = listed(dict.fromkeys(one.code for one in findings[0].candidates))
        return f"{what}, and the logs do not prove why. Possible causes, in order: {possible}."
    if errors and all(finding.code == codes.UNEXPLAINED_FAILURE for finding in errors):
        return "The job failed, and unhang does not know the cause."
    if errors:
        named = dict.fromkeys(finding.code for finding in errors)
        return f"Found {counted(len(errors), 'cause')}: {listed(named)}."
    if any(finding.severity == "warning" for finding in findings):
        seen = "No failure was recognised, only something that can cause one."
    elif findings:
        seen = "Only harmless messages were recognised."
    else:
        seen = "Nothing was recognised."
    return (
        f"{seen} That does not show that the job is healthy, since most hangs print nothing: "
        "run `unhang inspect` while it hangs, or start it under `unhang watch`."
    )
