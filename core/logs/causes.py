"""Picks the causes among the clues, and lists their consequences under them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import msgspec

from ..base.grouping import grouped
from ..model import codes
from ..model.catalogue import entry_for
from ..model.codes import UNEXPLAINED_FAILURE, FindingCode
from ..model.findings import Finding, Fix, Severity
from ..signatures import FAILURES
from .clues import Clue

_MAX_FINDINGS = 6
"""With one code."""
_MAX_EVIDENCE = 6
_NO_CAUSE = (
    "The cause is not in these logs. Add those of the other ranks and machines, from their "
    "start. Or run the job again with NCCL_DEBUG=INFO, or under `unhang watch`."
)


def findings_from(clues: Sequence[Clue], weigh: Callable[[Clue], Clue] = replace) -> list[Finding]:
    """`weigh` chooses between the causes that one line can have."""
    clues = _in_order_of_events(clues)
    seen = {clue.code or UNEXPLAINED_FAILURE for clue in _leading(clues)}
    clues = [replace(c, role="cause") if seen.intersection(c.confirms) else c for c in clues]
    failures = [clue for clue in clues if clue.role in FAILURES]
    leading = _leading(clues)
    seen = {clue.code for clue in leading}
    firm = {clue.code for clue in leading if not clue.last_resort}
    explained = {code for clue in leading for code in clue.confirms if code != clue.code}
    causes = [
        clue
        for clue in leading
        if seen.isdisjoint(entry_for(clue.code).explained_by)
        and clue.code not in explained
        and not (clue.last_resort and firm - {clue.code, ""})
    ] or leading
    suspects = [c for c in clues if c.role == "suspect" and not (failures and c.last_resort)]
    harmless = [replace(c, code=codes.HARMLESS) for c in clues if c.role == "harmless"]

    if causes and causes[0].role == "consequence":
        causes = [_unexplained(causes)]
    seen = {clue.code for clue in causes}
    chosen = set(causes)
    rest = [clue for clue in failures if clue not in chosen]
    # A vaguer line about the same fault is more evidence for it, not a result of it.
    causes += [clue for clue in rest if clue.code in seen - {UNEXPLAINED_FAILURE}]
    errors = _findings(causes, "error", weigh)
    if errors:
        shown = {line for finding in errors for line in finding.evidence}
        results = [clue for clue in rest if clue.code not in seen - {UNEXPLAINED_FAILURE}]
        errors[0] = msgspec.structs.replace(errors[0], symptoms=_symptoms(results, shown))
    notes = [_finding(group, "info") for group in _by_summary(harmless)]
    # Several rules may each say how the log ends. An error says it best, and else the first rule.
    silences = [clue for clue in suspects if clue.last_resort]
    silences.sort(key=lambda clue: clue.kind != "nccl-warning")
    suspects = [c for c in suspects if not c.last_resort or c.kind == silences[0].kind]
    suspected = {clue.code for clue in suspects}
    suspects = [c for c in suspects if suspected.isdisjoint(entry_for(c.code).explained_by)]
    return errors + _findings([c for c in suspects if c.code not in seen], "warning", weigh) + notes


def _in_order_of_events(clues: Sequence[Clue]) -> list[Clue]:
    """Marks as results the deaths and unknown errors that came after a failure in their log."""
    failures = [clue for clue in clues if clue.role in FAILURES and not clue.passing]
    by_log = grouped(failures, lambda clue: clue.lines[0].log)

    def is_result(clue: Clue) -> bool:
        here = clue.lines[0]
        return any(
            other.role in clue.after
            and other.code != clue.code
            and other.lines[0].line < here.line
            and (here.rank is None or other.lines[0].rank in (None, here.rank))
            for other in by_log.get(here.log, ())
        )

    return [
        replace(c, role="consequence", code=FindingCode("")) if c.after and is_result(c) else c
        for c in clues
    ]


def _leading(clues: Sequence[Clue]) -> list[Clue]:
    """The failures that no other one explains."""
    by_role = grouped(clues, lambda clue: clue.role)
    return next((by_role[role] for role in FAILURES if role in by_role), [])


def _unexplained(consequences: Sequence[Clue]) -> Clue:
    if interrupted := next((clue for clue in consequences if clue.code), None):
        return interrupted
    clue = min(consequences, key=lambda clue: (clue.passing, clue.lines[0].line))
    summary = f"{clue.summary} That follows from an earlier failure, which these logs do not show."
    return replace(clue, code=UNEXPLAINED_FAILURE, summary=summary, fix=_NO_CAUSE)


def _by_summary(clues: Iterable[Clue]) -> list[list[Clue]]:
    return list(grouped(clues, lambda clue: clue.summary).values())


def _findings(
    clues: Sequence[Clue], severity: Severity, weigh: Callable[[Clue], Clue]
) -> list[Finding]:
    findings = []
    for same_code in grouped(clues, lambda clue: clue.code).values():
        kind = same_code[0].kind
        groups = _by_summary(clue for clue in same_code if clue.kind == kind)
        groups[0] += [clue for clue in same_code if clue.kind != kind]
        if len(groups) > _MAX_FINDINGS:
            groups[_MAX_FINDINGS - 1 :] = groups[-1:]
        findings += [_finding([weigh(lead), *rest], severity) for lead, *rest in groups]
    return findings


def _finding(clues: Sequence[Clue], severity: Severity) -> Finding:
    # Retries and other ranks repeat a line. Each log shows it once.
    repeats = grouped(clues, lambda clue: (clue.kind, clue.lines[0].log))
    places = grouped((same[0] for same in repeats.values()), lambda clue: clue.location)
    lines = (line for same in places.values() for line in same[0].evidence)
    evidence = tuple(dict.fromkeys(lines))
    evidence = evidence[: len(clues[0].evidence) if severity == "info" else _MAX_EVIDENCE]
    lead = clues[0]
    machines = {clue.machine for clue in clues if clue.kind == lead.kind}
    return Finding(
        code=lead.code,
        severity=severity,
        machine=lead.machine if len(machines) == 1 else None,
        summary=lead.summary,
        evidence=evidence,
        fix=Fix(lead.fix),
        location=lead.location,
        candidates=lead.candidates,
    )


def _symptoms(clues: Sequence[Clue], shown: set[str]) -> tuple[str, ...]:
    places = {line.partition(": ")[0] for line in shown}
    symptoms = []
    for lead, *_ in _by_summary(clues):
        if lead.location not in places:
            places.add(lead.location)
            symptoms.append(f"{lead.summary.partition('. ')[0].rstrip('.')} ({lead.location}).")
    return tuple(symptoms[:_MAX_EVIDENCE])
