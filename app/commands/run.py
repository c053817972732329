"""`unhang run`."""

import sys
from pathlib import Path
from typing import Any

import click

from ...core.job.run.client import RunOptions
from ...core.model.job import DEFAULT_STALL
from ...core.model.options import DEFAULT_OUT
from ...core.systems.local import require_supported_system
from ..terminal.job import JobTerminal
from ..terminal.output import ALLOW_DIFFERENCES, PATH, json_option, verbose_option

_SECONDS = click.FloatRange(0, min_open=True)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--ssh",
    multiple=True,
    metavar="USER@HOST",
    help="Another machine. By default, those that unhang last reached over SSH.",
)
@click.option(
    "--ssh-folder",
    "ssh_folders",
    multiple=True,
    metavar="DIR",
    help="The project's folder there, if it is not the same as here.",
)
@click.option("--ssh-install", is_flag=True, help="Allow unhang to install a private copy there.")
@click.option("--container", metavar="NAME", help="The running container, on every machine.")
@click.option(
    "--out",
    type=PATH,
    default=str(DEFAULT_OUT),
    show_default=True,
    metavar="DIR",
    help="The checkup's folder. The logs and the report go there too.",
)
@click.option("--each-rank", is_flag=True, help="Start COMMAND once for each rank.")
@click.option("--once", is_flag=True, help="COMMAND starts this machine's ranks itself.")
@click.option("--any-world", is_flag=True, help="The ranks need not form the planned world.")
@click.option("--master", metavar="ADDRESS", help="The new address of the machine of rank 0.")
@click.option("--no-script", is_flag=True, help="Run COMMAND as it is, without the launch script.")
@click.option(
    "--max-restarts",
    "--max_restarts",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Have torchrun start the job again after a failure.",
)
@click.option(
    "--copy/--no-copy",
    default=None,
    help="Copy what the other machines lack, or do not. By default, ask once for each project.",
)
@click.option(
    "--env", multiple=True, metavar="NAME[=VALUE]", help="Give a variable to every machine."
)
@click.option("--allow-differences", **ALLOW_DIFFERENCES)
@click.option("--detach", is_flag=True, help="Print the run's name, and leave the job running.")
@click.option(
    "--stall",
    type=_SECONDS,
    metavar="SECONDS",
    help="See unhang watch --help.",
)
@click.option("--stop-on-hang", is_flag=True, help="Stop a job that hangs, not one that is slow.")
@verbose_option
@json_option
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def run(out: Path, stall: float | None, as_json: bool, verbose: bool, **flags: Any) -> None:
    """Start your job on every machine over SSH, and watch it as one job.

    For example: unhang run -- train.py --epochs 3
    """
    require_supported_system()
    options = RunOptions(out=out.expanduser(), stall=stall or DEFAULT_STALL, **flags)
    terminal = JobTerminal(as_json, shows_output=not options.detach, verbose=verbose)
    sys.exit(terminal.follow(lambda: terminal.job.start(options), prints_name=options.detach))
