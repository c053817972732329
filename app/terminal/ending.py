"""The end of a checkup: the verdict, its causes and the next command, on one screen."""

import io
from collections.abc import Sequence
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console

from ...core.base.text import listed
from ...core.launch.scripts import torchrun_line
from ...core.model.options import DEFAULT_OUT
from ...core.model.plan import Plan
from ...core.model.report import REPORT_FILE, Report
from ...core.model.state import SshTarget
from ...core.pairing.invitation import run_command
from ...core.plan.engines import engines_of
from ...core.reports.export import LAUNCHERS_FOLDER
from ...core.systems.program import command_here
from ...core.systems.traits import TRAITS
from .findings import Detail, print_findings, user_must_fix
from .output import as_typed, say, say_commands, say_verbatim

_COLUMNS, _ROWS = 80, 23  # The 24th row is for the prompt.
_BRIEF = sorted(set(Detail) - {Detail.ALL}, reverse=True)
_VERDICT_STYLES = {"works": "bold green", "fixed": "bold green", "blocked": "bold red"}


def print_ending(
    out: Console,
    report: Report,
    here: int,
    folder: Path | None,
    *,
    verbose: bool = False,
    targets: Sequence[SshTarget] = (),
) -> None:
    """With the most detail that fits. The least is printed even if it does not fit."""

    def fits(detail: Detail, *, torchrun: bool = False) -> bool:
        text = io.StringIO()
        screen = Console(file=text, width=_COLUMNS, force_terminal=True, color_system=None)
        _print(screen, report, here, folder, targets, detail, torchrun)
        lines = text.getvalue().splitlines()
        return sum(1 + max(cell_len(line) - 1, 0) // _COLUMNS for line in lines) <= _ROWS

    # If no fix is clearly the user's, a blocked checkup needs them all.
    needs_all = report.verdict == "blocked" and not any(map(user_must_fix, report.findings))
    least = Detail.ALL if verbose else Detail.ADVICE if needs_all else Detail.LEAST
    out.print()
    detail = next((d for d in _BRIEF if d > least and fits(d)), least)
    _print(out, report, here, folder, targets, detail, verbose or fits(detail, torchrun=True))


def _print(
    out: Console,
    report: Report,
    here: int,
    folder: Path | None,
    targets: Sequence[SshTarget],
    detail: Detail,
    torchrun: bool,
) -> None:
    style = _VERDICT_STYLES.get(report.verdict or "", "bold yellow")
    say(out, f"Verdict: {report.verdict}. {report.summary}", style)
    print_findings(out, report.findings, detail, here)
    out.print()
    for check in (check for check in report.checks if check.state == "crashed"):
        say(out, f"Crashed: {check.title}. {check.reason}", "yellow")
    if unchecked := [check.title for check in report.checks if check.state == "not-checked"]:
        say(out, f"Not checked: {listed(unchecked)}.", "dim")
    if report.verdict == "blocked":
        say(out, "After the fix, run the same unhang command again.", "bold")
    if report.scripts and report.plan:
        script = next(Path(path) for path in report.scripts if Path(path).name == report.validated)
        if untried := [Path(path).name for path in report.scripts if Path(path) != script]:
            say(out, f"Written with the same settings, but not run: {listed(untried)}.", "dim")
        if report.verdict == "blocked":
            say(out, 'Until then, your script can train slowly, with "gloo" and the CPU.', "yellow")
        else:
            say(out, f"Backend: {report.plan.backend}. {report.plan.backend_reason}")
        several = len(report.plan.nodes) > 1
        if detail == Detail.ALL:
            say(out, f"Path: {report.plan.path_reason}")
            if several:
                say(out, f"For Accelerate and Lightning, see {script.parent / LAUNCHERS_FOLDER}.")
        each = "Each machine has its own copy of the script. On each, start" if several else "Start"
        if targets:
            _print_starts(out, report.plan, script, targets)
        else:
            say(out, f"{each} your job with:", "bold")
            say_commands(out, f"{as_typed(script, as_program=True)} train.py")
        engines = engines_of(report.evidence.machines) if report.evidence and several else []
        if lines := [f"{e.serve.commands[0]} ..." for e in engines if e.serve]:
            say(out, f"To serve a model, put this in place of train.py: {listed(lines, 'or')}")
        elif torchrun:
            inside = report.plan.nodes[here].container
            where = f"In the container {inside[1]}" if inside else "On this machine"
            say(out, f"{where}, the script amounts to:", "dim")
            say_commands(out, torchrun_line(report.plan, report.plan.nodes[here]))
    if detail < Detail.ALL:
        saved = folder and report.findings and (folder / REPORT_FILE).is_file()
        more = f", or run: {command_here()} explain {as_typed(folder)}" if folder and saved else "."
        say_verbatim(out, f"For all details, add --verbose{more}", "dim")


def _print_starts(out: Console, plan: Plan, script: Path, targets: Sequence[SshTarget]) -> None:
    """Over SSH, nobody has seen where the other machines saved their copies."""
    if reaches_all := len(targets) + 1 == len(plan.nodes):
        say(out, "Start your job on every machine, from this one, with:", "bold")
        say_commands(out, run_command(script.parent, ()))
    say(out, f"{'Or start' if reaches_all else 'Start'} it on each machine:")
    say_verbatim(
        out, f"{plan.nodes[0].label}: {as_typed(script, as_program=True)} train.py", indent=4
    )
    for node, target in zip(plan.nodes[1:], targets, strict=False):
        path = Path(target.folder, DEFAULT_OUT, script.name)
        command = TRAITS[node.system].command(str(path), "train.py")
        say_verbatim(out, f"{node.label}: {command}", indent=4)
