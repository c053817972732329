"""What every command ends in: a cause, its evidence and its fix."""

from collections.abc import Iterable
from typing import Annotated, Literal, get_args

from msgspec import Meta
from msgspec.structs import replace

from ..base.values import Name, Text, Value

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


MAX_EXCERPTS = 32


class Excerpt(Value, frozen=True, kw_only=True):
    """A few lines of the user's code."""

    title: Name = ""
    """The ranks that are there."""
    location: Text
    file: Text
    """Relative to the project, if it is inside."""
    line: int
    first: int
    """The number of the first of `lines`."""
    lines: Annotated[tuple[Name, ...], Meta(max_length=16)]
    ddp_model: Name = ""
    """What the file calls its DDP model."""

    @property
    def heading(self) -> str:
        return f"{self.title}: " * bool(self.title) + f"{self.file}:{self.line}"

    @property
    def numbered(self) -> list[str]:
        width = len(str(self.first + len(self.lines) - 1))
        return [
            f"{'>' if number == self.line else ' '} {number:>{width}}  {text}".rstrip()
            for number, text in enumerate(self.lines, self.first)
        ]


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
    excerpts: Annotated[tuple[Excerpt, ...], Meta(max_length=MAX_EXCERPTS)] = ()
    candidates: tuple[Candidate, ...] = ()
    """Where the evidence does not decide: the possible causes, the likeliest first."""

    @property
    def possible_causes(self) -> list[str]:
        return [
            f"Possible cause {place}, {one.code}: {one.summary}\nTo decide: {one.step}"
            for place, one in enumerate(self.candidates, 1)
        ]


def with_short_paths(finding: Finding) -> Finding:
    """For a reader. Programs get the whole paths."""
    folders = {each.location.removesuffix(f"{each.file}:{each.line}") for each in finding.excerpts}

    def short(text: str) -> str:
        for folder in sorted(folders, key=len, reverse=True):
            text = text.replace(folder, "") if folder[1:].endswith(("/", "\\")) else text
        return text

    return replace(
        finding,
        summary=short(finding.summary),
        evidence=tuple(map(short, finding.evidence)),
        location=finding.location and short(finding.location),
    )


def gravest_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Those of one severity keep their order."""
    return tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)))
