"""`unhang lint`."""

import re
from pathlib import Path

import click

from ...core.lint import lint_files
from ..terminal.output import console, json_option, print_json, say, say_verbatim


@click.command()
@click.argument("scripts", nargs=-1, required=True, metavar="SCRIPT...")
@json_option
def lint(scripts: tuple[str, ...], as_json: bool) -> None:
    """Find distributed mistakes in Python source, without running it.

    For a folder, all its scripts and notebooks are read. The exit status is 1 if an error is
    found.
    """
    report = lint_files([Path(script) for script in scripts])
    if as_json:
        print_json(report)
    else:
        out = console()
        for finding in report.findings:
            line = f"{finding.location}: {finding.severity}: {finding.summary} [{finding.code}]"
            say_verbatim(out, line, "bold red" if finding.severity == "error" else "bold yellow")
            file = re.sub(r"(cell \d+:)?\d+$", "", str(finding.location))
            for quote in finding.evidence:
                say_verbatim(out, quote.removeprefix(file), "dim", 4)
            if finding.fix.summary:
                say(out, f"Fix: {finding.fix.summary}", "green", 4)
        # Standard output stays empty for correct code, as editors and hooks expect.
        say(console(stderr=True), report.summary)
    raise click.exceptions.Exit(1 if report.errors else 0)
