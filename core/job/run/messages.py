"""All that the machines of one job tell each other. The host asks, and none is a command."""

from typing import Annotated

from msgspec import Meta, Raw
from msgspec.structs import replace

from ...agent.run_files import State
from ...agent.stopping import Request
from ...base.values import MAX_MACHINES, Name, Text, Value
from ...model.findings import Finding, Fix
from ...model.job import MachineSnapshot, Seconds
from ...model.report import Report
from ...model.uses import MAX_USES, Uses
from ...project.outcome import Alignment
from .client import JobState

SILENCE = 120.0
"""A connection is kept for so long without a sign of life. A new one may need a password."""

MAX_WORDS = 500

RunName = Annotated[str, Meta(pattern=r"\A[0-9-]{1,40}\Z")]
Position = Annotated[int, Meta(ge=0, lt=10**18)]


class Given(Value, frozen=True, tag="job-given"):
    """Only within an SSH login. It is no part of the order, because that lies in a file."""

    variables: dict[str, str]
    folder: str
    home: str
    """These two are the host's."""


class Hello(Value, frozen=True, tag="job-hello"):
    name: Name
    folder: Text = ""
    words: Annotated[tuple[Text, ...], Meta(max_length=MAX_WORDS)] = ()
    """Those of its command that must be the same on every machine."""
    stop_on_hang: bool = False
    allowed: Annotated[tuple[Text, ...], Meta(max_length=MAX_USES)] = ()
    harm_at_logout: Text = ""


class Start(Value, frozen=True, tag="job-start"):
    run: RunName
    labels: Annotated[tuple[Name, ...], Meta(max_length=MAX_MACHINES)]
    label: Name
    """What the host calls the machine that gets this."""
    stall: Annotated[float, Meta(gt=0, lt=1e9)]
    comparison: Alignment


class Refuse(Value, frozen=True, tag="job-refuse"):
    reason: Text
    comparison: Alignment


class Seen(Value, frozen=True):
    """What a machine's watcher has saved."""

    snapshot: MachineSnapshot
    epoch: Seconds
    """The time of day there, when the clock of the snapshot was at zero."""
    uses: Uses | None = None


class Ask(Value, frozen=True, tag="job-ask"):
    position: Position | None = None
    """From where the output is wanted, if at all."""
    seen_at: int = 0
    """That of the latest `Seen` that the host has."""
    history_at: int = 0
    request: Request | None = None
    told: JobState | None = None
    """When it has changed."""
    cleared: bool = False
    """What the ranks have used has been compared, and the first step may be taken."""


class Answer(Value, frozen=True, tag="job-answer"):
    time: Seconds
    state: State | None
    running: bool
    watched: bool
    position: Position
    output: bytes
    end: Position
    """Of all output so far."""
    seen_at: int
    seen: Raw
    """A `Seen`, if there is a newer one."""
    history_at: int = 0
    history: Raw = Raw(b"null")
    """A `History`, likewise."""
    shared: bool = False
    """The host's folder is this same one."""

    @property
    def complete(self) -> bool:
        """Nothing will change any more."""
        return not (self.running or self.watched)


def without_commands(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """A peer must not be able to offer a command."""
    return tuple(replace(finding, fix=Fix(finding.fix.summary)) for finding in findings)


def trusted_part(told: JobState) -> JobState:
    report = Report(
        command="run" if told.report.command == "run" else "watch",
        summary=told.report.summary,
        machines=told.report.machines,
        findings=without_commands(told.report.findings),
        checks=told.report.checks,
        timeline=told.report.timeline,
        run=told.run,
    )
    return replace(told, report=report)
