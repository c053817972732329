"""`unhang watch`."""

import click

from ...core.job.watch.foreground import watch as watch_job
from ...core.model.job import DEFAULT_STALL
from ..terminal.output import json_option, verbose_option
from ..terminal.watching import FindingPrinter


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--stall",
    type=click.FloatRange(min=0, min_open=True),
    default=DEFAULT_STALL,
    show_default=True,
    metavar="SECONDS",
    help="Report the cause when a rank has waited this long.",
)
@click.option("--stop-on-hang", is_flag=True, help="Stop a job that hangs, not one that is slow.")
@verbose_option
@json_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def watch(
    command: tuple[str, ...], stall: float, stop_on_hang: bool, verbose: bool, as_json: bool
) -> None:
    """Run your own job, and say why it stalls.

    For example: unhang watch -- torchrun --nproc-per-node 2 train.py
    """
    printer = FindingPrinter(verbose=verbose)
    outcome = watch_job(
        command,
        stall=stall,
        stop_on_hang=stop_on_hang,
        on_update=printer.update,
        output_to_stderr=as_json,
    )
    printer.conclude(outcome.report, as_json, stopped=outcome.stopped)
    raise click.exceptions.Exit(outcome.status)
