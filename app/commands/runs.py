"""`unhang status`, `attach`, `stop` and `runs`."""

import sys
from pathlib import Path

import click

from ...core.base.text import listed
from ...core.job.run import folders
from ...core.job.run.client import Client
from ...core.job.run.job_run import JobRun
from ...core.job.run.summary import listed_run
from ..terminal.job import JobTerminal, tell
from ..terminal.output import PATH, json_option, print_json, verbose_option
from ..terminal.runs import print_runs, print_status

_run_argument = click.argument("name", metavar="[RUN]", required=False)
_out_option = click.option("--out", type=PATH, metavar="DIR", help="As given to unhang run.")


@click.command()
@_run_argument
@_out_option
@json_option
def status(name: str | None, out: Path | None, as_json: bool) -> None:
    """Say how a job is doing. By default, this project's latest."""
    report = JobRun(Client(on_notice=tell)).look(folders.find_run(name, out)).report
    (print_json if as_json else print_status)(report)


@click.command()
@_run_argument
@_out_option
@verbose_option
@json_option
def attach(name: str | None, out: Path | None, verbose: bool, as_json: bool) -> None:
    """Follow a job again. Ctrl-C leaves it running."""
    folder = folders.find_run(name, out)
    terminal = JobTerminal(as_json, stops=False, verbose=verbose)
    tell(f"Following run {folder.name}. Ctrl-C leaves it running, and `unhang stop` ends it.")
    sys.exit(terminal.follow(lambda: terminal.job.attach(folder)))


@click.command()
@_run_argument
@click.option(
    "--wait",
    type=click.FloatRange(0, 10**6),
    default=0.0,
    metavar="SECONDS",
    help="Allow so long to save, if that is more than torchrun's 30 s.",
)
@click.option("--now", is_flag=True, help="Kill the ranks, with no time to save.")
@_out_option
@json_option
def stop(name: str | None, wait: float, now: bool, out: Path | None, as_json: bool) -> None:
    """Stop a job on every machine, with time to save."""
    folder, terminal = folders.find_run(name, out), JobTerminal(as_json, shows_output=False)
    terminal.job.stop(wait=wait, now=now)
    with terminal.taking_keys():
        report = terminal.job.attach(folder, patient=False).report
    (print_json if as_json else print_status)(report)
    assert report.run
    if missed := [machine.name for machine in report.run.machines if machine.out_of_reach]:
        tell(f"It may still run on {listed(missed)}. There, type: unhang stop {folder.name}")
    sys.exit(bool(missed))


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Those of all projects.")
@_out_option
def runs(everywhere: bool, out: Path | None) -> None:
    """List this project's runs, with their command, commit and ending."""
    found = folders.runs_in(*folders.remembered_outs()) if everywhere else folders.project_runs(out)
    print_runs([(listed_run(folder), folder) for folder in found], with_folders=everywhere)
