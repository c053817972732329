"""Reads the scripts, applies the rules, and reports."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ..base.errors import BadInput
from ..base.grouping import grouped
from ..base.text import counted
from ..model import codes
from ..model.findings import Finding, Fix
from ..model.report import Report
from . import knowledge
from .rules import devices, ranks, rendezvous
from .rules.collectives import check_collectives
from .rules.startup import startups
from .simulation.process import TooComplex
from .simulation.pytorch import WORTH_FOLLOWING
from .simulation.runs import simulate
from .source.reading import not_read, read_script, scripts_in
from .source.script import Script

MAX_SCRIPTS = 5000
_RULES = (*ranks.RULES, *rendezvous.RULES, *devices.RULES)
_DISTRIBUTED = re.compile(
    r"\bdistributed\b(?! under| on an| in the| with this)"
    r"|DistributedDataParallel|init_process_group"
)
"""Not the word in a licence."""


def lint_files(paths: Sequence[Path]) -> Report:
    """Check scripts, and notebooks, and those in folders."""
    found = [scripts_in(path, MAX_SCRIPTS) for path in paths]
    files = list(dict.fromkeys(file for scripts, _ in found for file in scripts))
    if len(files) > MAX_SCRIPTS:
        raise BadInput(f"There are more than {MAX_SCRIPTS} Python files, which is the limit.")
    findings: list[Finding] = []
    problems: list[BadInput] = []
    distributed = 0
    for file in files:
        try:
            script = read_script(file)
            framework = knowledge.telltale().search(script.source)
            if framework or _DISTRIBUTED.search(script.source):
                worth = framework or WORTH_FOLLOWING.search(script.source)
                findings += _check(script) if worth else []
                distributed += 1
        except BadInput as problem:
            problems.append(problem)
            finding = Finding(codes.NOT_CHECKED, "warning", None, str(problem), (), Fix(""))
            findings.append(replace(finding, location=f"{file}:1"))
    if len(problems) == len(files):
        raise problems[0] if problems else BadInput("Name at least one script.")
    summary = _summary(findings, len(files) - len(problems), distributed)
    if problems:
        summary += f" {counted(len(problems), 'file')} could not be checked."
    summary += not_read([f for _, skipped in found for f in skipped if f not in paths])
    return Report(command="lint", summary=summary, findings=tuple(findings))


def _check(script: Script) -> list[Finding]:
    try:
        runs = list(simulate(script))
        starts = [start for run in runs for start in startups(script, run)]
        found = [finding for start in starts for rule in _RULES for finding in rule(start)]
        found += check_collectives(script, runs)
    except RecursionError:
        raise BadInput(f"{script.name} is nested too deeply to be checked.") from None
    except TooComplex as limit:
        raise BadInput(f"{script.name} {limit}.") from None
    # A line that is reached in several ways is reported once, at its worst.
    found.sort(key=lambda finding: finding.severity != "error")
    return sorted((same[0] for same in grouped(found, _place).values()), key=_order)


def _place(finding: Finding) -> tuple[tuple[int, ...], str]:
    numbers = re.findall(r"\d+", str(finding.location))[-2:]
    code = codes.COLLECTIVE_MISMATCH if finding.code == codes.BARRIER_SKIPPED else finding.code
    return tuple(map(int, numbers)), code


def _order(finding: Finding) -> tuple[object, ...]:
    return finding.severity != "error", _place(finding)


def _summary(findings: Sequence[Finding], checked: int, distributed: int) -> str:
    errors = sum(finding.severity == "error" for finding in findings)
    warned = sum(finding.code != codes.NOT_CHECKED for finding in findings) - errors
    files = counted(checked, "file")
    if errors or warned:
        return f"Found {counted(errors, 'error')} and {counted(warned, 'warning')} in {files}."
    if not distributed:
        return (
            f"Found no use of torch.distributed or a known framework in {files}, so there was "
            "nothing to check. If another framework starts the job, run it under `unhang watch`."
        )
    return (
        f"Found no known mistake in {files}. Source alone cannot show that a job works; "
        "`unhang watch` follows a real run."
    )
