"""What is printed about a watched job, as it runs and at its end."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from rich.console import Console

from ...core.base.errors import UnhangError
from ...core.base.text import counted, listed
from ...core.model import codes
from ...core.model.findings import Finding
from ...core.model.report import Report
from ...core.model.timeline import Timeline
from .findings import print_findings
from .output import console, print_json, say, say_verbatim

SHOWN_CALLS = 24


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

    def __init__(self) -> None:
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
            if any(check.state == "crashed" for check in report.checks):
                say(self.out, report.summary, "red")
            elif self._waits and not faults:
                say(self.out, f"unhang: The job runs again, after {listed(self._waits)}.", "green")
                self._waits.clear()
            new = self._new(faults)
            self._waits.update(finding.code for finding in new)
            print_findings(self.out, new)

    def conclude(self, report: Report, as_json: bool, *, stopped: bool) -> None:
        if as_json:
            try:
                print_json(report)
            except UnhangError as error:
                self.notice(f"unhang: {error}")
                with _dropped_on_failure(out := console()):
                    out.file.flush()
            return
        with _dropped_on_failure(self.out):
            print_findings(self.out, self._new(report.findings))
            if report.timeline:
                _print_timeline(self.out, report, report.timeline)
            say(self.out, f"unhang: {report.summary}{' The job was stopped.' * stopped}", "bold")
            print_gaps(self.out, report)


def print_gaps(out: Console, report: Report) -> None:
    for check in report.checks:
        say(out, f"Not checked: {check.title}. {check.reason}", "dim")


def _print_timeline(out: Console, report: Report, timeline: Timeline) -> None:
    calls = timeline.calls[-SHOWN_CALLS:]
    earlier = len(timeline.calls) - len(calls) + timeline.omitted
    if calls and (report.findings or not earlier):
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
