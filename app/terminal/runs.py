"""The state of one run, and the list of runs."""

import time
from collections.abc import Sequence
from pathlib import Path

from ...core.base.text import counted, duration
from ...core.model.report import Report
from ...core.model.run import Run
from .findings import print_findings
from .output import console, say, say_verbatim

_STYLES = {"running": "cyan", "finished": "green", "failed": "red", "unknown": "yellow"}


def print_status(report: Report) -> None:
    out, run = console(), report.run
    assert run
    say(out, f"Run {run.name}: {_ending(run)}.", f"bold {_STYLES.get(run.state, '')}")
    if run.command:
        say_verbatim(out, run.command + f"   (commit {run.commit[:10]})" * bool(run.commit), "", 2)
    for machine in run.machines:
        status = (
            f" with status {machine.status}" if machine.state == "failed" and machine.status else ""
        )
        left = machine.deadline and max(0.0, machine.deadline - time.time())
        state = machine.stage or machine.state
        state = state if left is None else f"stopping, with {left:.0f} s left to save"
        say(out, f"{machine.name}: {state}{status}. {machine.reason}".strip(), "", 2)
    if run.pace and run.pace not in report.summary:
        say(out, run.pace, "", 2)
    print_findings(out, report.findings)
    say(out, report.summary)
    unknown = {machine.reason for machine in run.machines}
    for check in (check for check in report.checks if check.reason not in unknown):
        say(out, f"Not checked: {check.title}. {check.reason}", "dim")


def print_runs(runs: Sequence[tuple[Run, Path]], *, with_folders: bool) -> None:
    out = console()
    if not runs:
        return say(out, "No run was found. For those of all projects: unhang runs --all")
    rows = [("RUN", "STATE", "COMMIT", "COMMAND")]
    for run, folder in runs:
        place = f"   in {folder.parent.parent}" * with_folders
        rows.append((run.name, _ending(run), run.commit[:10] or "-", run.command + place))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say_verbatim(out, "  ".join(map(str.ljust, row, widths)).rstrip())


def _ending(run: Run) -> str:
    text: str = run.state
    if run.started and run.state == "running":
        text += f" for {duration(time.time() - run.started)}"
    elif run.started and run.ended:
        text += f" after {duration(run.ended - run.started)}"
    return text + f", with {counted(run.restarts, 'restart')}" * bool(run.restarts)
