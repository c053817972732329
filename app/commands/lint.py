"""`unhang lint`."""

import re
from pathlib import Path

import click

from ...core.lint import lint_files
from ...core.model.findings import Finding
from ..terminal.output import console, json_option, print_json, say, say_verbatim

_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold"}


@click.command()
@click.argument("scripts", nargs=-1, required=True, metavar="SCRIPT...")
@json_option
def lint(scripts: tuple[str, ...], as_json: bool) -> None:
    """Find distributed mistakes in Python source, without running it.

    For a folder, all its scripts and notebooks are read. Imports are followed within the project.
    The exit status is 1 if an error is found.
    """
    report = lint_files([Path(script) for script in scripts])
    if as_json:
        print_json(report)
    else:
        for finding in report.findings:
            _show(finding)
        say(console(stderr=True), report.summary)
    raise click.exceptions.Exit(1 if report.errors else 0)


def _show(finding: Finding) -> None:
    # Standard output stays empty for correct code, as editors and hooks expect.
    is_note = finding.severity == "info"
    out = console(stderr=is_note)
    start = f"{finding.location}: {'note' if is_note else finding.severity}"
    say_verbatim(out, f"{start}: {finding.summary} [{finding.code}]", _STYLES[finding.severity])
    file = re.sub(r"(cell \d+:)?\d+$", "", str(finding.location))
    for quote in finding.evidence:
        say_verbatim(out, quote.removeprefix(file), "dim", 4)
    if finding.fix.summary:
        say(out, f"Fix: {finding.fix.summary}", "green", 4)
