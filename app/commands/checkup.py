"""`unhang check`, `host` and `join`."""

import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import click

from ...core.base.addresses import parse_ip
from ...core.checkup.run import CheckupRun
from ...core.model.options import CODE_VARIABLE, DEFAULT_OUT, DEFAULT_WAIT, Options, Role
from ...core.model.report import Report
from ..terminal.output import ALLOW_DIFFERENCES, PATH, console, json_option, print_json, say
from ..terminal.progress import ProgressPrinter

TRAINS = ("works", "fixed")
_STOP_PATIENCE = 5.0
"""A checkup that has not stopped by then, as on a blocked terminal, yields to the next signal."""


def _flag(name: str, text: str, metavar: str | None = None, **how: Any) -> click.Option:
    """A flag without a `metavar` takes no value."""
    how.setdefault("show_default", "default" in how)
    return click.Option(name.split(), help=text, metavar=metavar, is_flag=not metavar, **how)


_BACKENDS = click.Choice(["gloo", "nccl"], case_sensitive=False)
_SECONDS = click.FloatRange(0, min_open=True)
_CHECKUP = [
    _flag(
        "--out", "The folder for scripts and report.", "DIR", type=PATH, default=str(DEFAULT_OUT)
    ),
    _flag("--python", "The Python, or the environment, that you train with.", "EXE"),
    _flag("--container", "Test in this running Docker or Podman container.", "NAME"),
    _flag(
        "--backend",
        "What your job uses. By default NCCL, if all machines run Linux and have a GPU.",
        "gloo|nccl",
        type=_BACKENDS,
    ),
    _flag("--interface", "The network adapter to train on, if it works.", "NAME"),
    _flag("--port", "The master port to use, if it works.", "N", type=int),
    _flag("--procs", "Ranks on this machine. By default one for each GPU, or one.", "N", type=int),
    _flag("--env-file", "Your variables. They override the environment.", "FILE", type=PATH),
    _flag(
        "--fix --keep-fix", "Allow unhang to open this machine's firewall for the other machines."
    ),
    _flag("--verbose", "Also print each machine's facts, each rank's times and all evidence."),
]
_PAIRING = [
    _flag("--peer peers", "Another machine's address, if it is not found.", "ADDR", multiple=True),
    _flag("--wait", "How long to wait for the other machines.", "SECONDS", default=DEFAULT_WAIT),
    _flag("--stall", "With a COMMAND: see unhang watch --help.", "SECONDS", type=_SECONDS),
    _flag("--stop-on-hang", "With a COMMAND: stop the job when it hangs."),
    click.Option(["--allow-differences"], **ALLOW_DIFFERENCES),
]
_HOSTING = [
    _flag(
        "--code",
        f"Any phrase of 8 or more characters. By default {CODE_VARIABLE}, or a random code.",
        "PHRASE",
        envvar=CODE_VARIABLE,
    ),
    _flag("--ssh", "Start unhang on that machine over SSH.", "USER@HOST", multiple=True),
    _flag("--ssh-folder ssh_folders", "The project's folder there.", "DIR", multiple=True),
    _flag("--ssh-container ssh_containers", "The container there.", "NAME", multiple=True),
    _flag("--ssh-install", "Allow unhang to install a private copy of itself there."),
    _flag("--machines", "The number of machines, up to 16.", "N", default=2),
    _flag("--sweep", "After the verdict, time all-reduce for unhang estimate."),
]
_job_argument = click.argument("command", nargs=-1, type=click.UNPROCESSED)


class _DashesBeforeCommand(click.Command):
    """Only what follows `--` is ever run. A code typed in several words is joined up again."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        job = args[args.index("--") + 1 :] if "--" in args else []
        rest = super().parse_args(ctx, args[: len(args) - len(job)])
        if stray := ctx.params["command"]:
            if self.name != "join":
                ctx.fail(f"Unexpected {stray[0]!r}. A command to watch goes after --.")
            if parse_ip(stray[-1]):
                ctx.fail(f"Put --peer before the address: --peer {stray[-1]}")
            ctx.params["code"] = " ".join([ctx.params["code"], *stray])
        ctx.params["command"] = tuple(job)
        return rest


@click.command(params=[*_CHECKUP])
@json_option
def check(**flags: Any) -> None:
    """Check this machine alone."""
    _run("check", **flags)


@click.command(cls=_DashesBeforeCommand, params=[*_HOSTING, *_PAIRING, *_CHECKUP])
@_job_argument
@json_option
def host(**flags: Any) -> None:
    """Start a checkup. Run this on the machine of rank 0.

    With "-- COMMAND", watch that job across the machines instead.
    """
    _run("host", **flags)


@click.command(cls=_DashesBeforeCommand, params=[*_PAIRING, *_CHECKUP])
@click.argument("code", envvar=CODE_VARIABLE)
@click.option("--carried", is_flag=True, hidden=True)
@_job_argument
@json_option
def join(**flags: Any) -> None:
    """Join the checkup of the machine that shows CODE.

    Leave CODE out if UNHANG_CODE holds it.

    With "-- COMMAND", watch that job across the machines instead.
    """
    _run("join", **flags)


def _run(role: Role, *, as_json: bool, verbose: bool, **flags: Any) -> None:
    job = {n: flags.pop(n, None) for n in ("command", "stall", "stop_on_hang", "allow_differences")}
    options, command = Options(role=role, **flags), job["command"]
    if command and options.sweep:
        raise click.UsageError("--sweep cannot be used with a COMMAND. It needs a checkup.")
    if command:
        sys.exit(_watch_job(options, job, as_json, verbose))
    report = check_up(options, quiet_verdict=as_json or options.carried, verbose=verbose)
    if as_json:
        print_json(report)
    sys.exit(0 if report.verdict in TRAINS else 1)


def _watch_job(pairing: Options, job: dict[str, Any], as_json: bool, verbose: bool) -> int:
    from ...core.job.run.client import RunOptions  # a checkup starts sooner without these
    from ..terminal.job import JobTerminal

    options = RunOptions(out=pairing.out or DEFAULT_OUT, **{n: v for n, v in job.items() if v})
    terminal = JobTerminal(as_json, verbose=verbose)
    return terminal.follow(lambda: terminal.job.start_paired(pairing, options))


def check_up(
    options: Options, *, quiet_verdict: bool, verbose: bool = False, job_follows: bool = False
) -> Report:
    printer = ProgressPrinter(quiet_verdict=quiet_verdict, out=options.out, verbose=verbose)
    checkup = CheckupRun(options, lambda state: printer.show(state, checkup.submit))
    before = cancel_on_signals(checkup.cancel)
    with printer:
        report = checkup.run()
    if options.ssh and options.out and report.verdict in TRAINS:
        from ...core.job.run.folders import remember_out

        remember_out(options.out)  # so that it serves other projects too
    if job_follows and report.verdict in TRAINS:
        say(console(stderr=True), f"Verdict: {report.verdict}. {report.summary}", "bold green")
        for number, handler in before.items():
            signal.signal(number, handler)
    else:
        printer.finish(report)
    return report


def cancel_on_signals(cancel: Callable[[], None]) -> dict[int, Any]:
    """Returns the handlers that it has replaced."""
    times: list[float] = []
    before = {}

    def on_signal(number: int, _: object) -> None:
        times.append(time.monotonic())
        if times[-1] - times[0] > _STOP_PATIENCE:
            os._exit(128 + number)  # its children die with it
        cancel()

    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        under_nohup = name == "SIGHUP" and number and signal.getsignal(number) == signal.SIG_IGN
        if number and not under_nohup:
            before[number] = signal.signal(number, on_signal)
    return before
