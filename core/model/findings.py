"""What every command ends in: a cause, its evidence and its fix."""

from collections.abc import Iterable
from typing import Literal, get_args

from ..base.values import Value

Severity = Literal["error", "warning", "info"]
SEVERITIES = get_args(Severity)
"""The gravest first."""


class Fix(Value, frozen=True):
    summary: str
    commands: tuple[str, ...] = ()
    """Complete lines for the shell of the machine to change."""
    undo: tuple[str, ...] = ()


class Candidate(Value, frozen=True):
    """A cause that the evidence allows, and does not prove."""

    code: str
    summary: str
    step: str
    """What to do to learn whether it is the cause."""


class Finding(Value, frozen=True):
    code: str
    severity: Severity
    machine: str | None
    """The host name of the machine to change; None when the fault lies between machines."""
    summary: str
    evidence: tuple[str, ...]
    fix: Fix
    machine_index: int | None = None
    """The place of `machine` in the report's list, since machines can share a host name."""
    location: str | None = None
    """`file:line`, where the cause has one."""
    symptoms: tuple[str, ...] = ()
    """Summaries of the findings that follow from this one."""
    cured: bool = False
    """The cause was there when the checkup began, and has been removed since."""
    candidates: tuple[Candidate, ...] = ()
    """Where the evidence does not decide: the possible causes, the likeliest first."""

    @property
    def possible_causes(self) -> list[str]:
        return [
            f"Possible cause {place}, {one.code}: {one.summary}\nTo decide: {one.step}"
            for place, one in enumerate(self.candidates, 1)
        ]


def gravest_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Those of one severity keep their order."""
    return tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)))
