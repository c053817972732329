"""What is printed about a watched job, as it runs and at its end."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from rich.console import Console

from ...core.base.errors import UnhangError
from ...core.base.text import counted, listed
from ...core.model import codes
from ...core.model.findings import Finding
from ...core.model.report import Report
from ...core.model.timeline import Timeline
from .findings import Detail, print_findings
from .output import console, print_json, say, say_verbatim

SHOWN_CALLS = 24
ENDING_SECONDS = 10.0
"""Once a rank has died, the job usually ends within this time. Its cause then comes last."""


@contextlib.contextmanager
def _dropped_on_failure(out: Console) -> Iterator[None]:
    """A closed pipe or a full disk changes neither the job nor its status."""
    try:
        yield
    except OSError:
        with open(os.devnull, "wb") as nowhere:  # or Python fails as it flushes at exit
            os.dup2(nowhere.fileno(), out.file.fileno())


def _raise_broken_pipe() -> None:
    raise BrokenPipeError


class FindingPrinter:
    """Prints each finding once, on standard error, so that the job's output stays its own."""

    def __init__(self, *, verbose: bool = False) -> None:
        self._verbose, self._held_since = verbose, 0.0
        self.out = console(stderr=True)
        vars(self.out)["on_broken_pipe"] = _raise_broken_pipe  # rich would exit
        self._told: set[tuple[object, ...]] = set()
        self._waits: set[str] = set()

    def _new(self, findings: Sequence[Finding]) -> list[Finding]:
        keyed = {
            # One machine can differ in several things.
            (
                f.code,
                f.severity,
                f.machine,
                f.location,
                f.code == codes.JOB_DIFFERS and f.summary,
            ): f
            for f in findings
        }
        new = [finding for key, finding in keyed.items() if key not in self._told]
        self._told.update(keyed)
        return new

    def notice(self, text: str) -> None:
        with _dropped_on_failure(self.out):
            say_verbatim(self.out, text)

    def show(self, findings: Sequence[Finding]) -> None:
        with _dropped_on_failure(self.out):
            print_findings(self.out, self._new(findings))

    def update(self, report: Report) -> None:
        with _dropped_on_failure(self.out):
            faults = [f for f in report.findings if f.severity != "info"]
            faults = [f for f in faults if f.code != codes.MACHINE_SLOW]  # it may be a warm-up
            if faults and _has_lost_a_rank(report):
                self._held_since = self._held_since or time.monotonic()
                if time.monotonic() - self._held_since < ENDING_SECONDS:
                    return
            if any(check.state == "crashed" for check in report.checks):
                say(self.out, report.summary, "red")
            elif self._waits and not faults:
                say(self.out, f"unhang: The job runs again, after {listed(self._waits)}.", "green")
                self._waits.clear()
            new = self._new(faults)
            self._waits.update(finding.code for finding in new)
            print_findings(self.out, map(self._calm, new))

    def conclude(self, report: Report, as_json: bool, *, stopped: bool, failure: str = "") -> None:
        """It ends with the cause and its fix."""
        if as_json:
            try:
                print_json(report)
            except UnhangError as error:
                self.notice(f"unhang: {error}")
                with _dropped_on_failure(out := console()):
                    out.file.flush()
            return
        with _dropped_on_failure(self.out):
            if report.timeline and self._verbose:
                _print_timeline(self.out, report, report.timeline)
            print_gaps(self.out, report)
            say(self.out, f"unhang: {report.summary}{' The job was stopped.' * stopped}", "bold")
            if failure:
                say_verbatim(self.out, failure)
            new = self._new(report.findings)
            for finding in sorted(new, key=lambda finding: finding.severity == "error"):
                print_findings(self.out, [self._calm(finding)])
            if not any(finding.severity == "error" for finding in new):
                print_findings(self.out, report.errors, Detail.ADVICE)  # in brief, once more

    def _calm(self, finding: Finding) -> Finding:
        """The stack of an exception is in the job's own output."""
        if self._verbose or finding.code != codes.SCRIPT_ERROR:
            return finding
        return replace(finding, evidence=finding.evidence[:1])


def _has_lost_a_rank(report: Report) -> bool:
    job = report.timeline and report.timeline.evidence
    members = (member for snapshot in job.snapshots for member in snapshot.members) if job else ()
    return any(member.ending in ("raised", "vanished") for member in members)


def print_gaps(out: Console, report: Report) -> None:
    for check in report.checks:
        say(out, f"Not checked: {check.title}. {check.reason}", "dim")


def _print_timeline(out: Console, report: Report, timeline: Timeline) -> None:
    calls = timeline.calls[-SHOWN_CALLS:]
    earlier = len(timeline.calls) - len(calls) + timeline.omitted
    if calls:
        out.print()
        if earlier:
            say(out, f"After {counted(earlier, 'earlier call')}:", "dim")
        rows = [("rank", "entered", "left", "call", "")]
        for call in calls:
            rank = "?" if call.rank is None else str(call.rank)
            left = "never" if call.failed or call.left is None else f"{call.left:.3f}"
            who = f"{call.machine} {rank}" if len(report.machines) > 1 else rank
            rows.append((who, f"{call.entered:.3f}", left, call.name, call.location))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = zip(row, ">>><<", widths, strict=True)
            say_verbatim(out, "  ".join(f"{c:{side}{width}}" for c, side, width in cells).rstrip())
        out.print()
    for clock in timeline.clocks:
        offset = f"{clock.offset:+.4f} s ± {clock.uncertainty:.4f}"
        say(out, f"The clock of {clock.machine} differs from the host's by {offset}.", "dim")
