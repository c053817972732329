"""A job on several machines: each line with its machine, the keys that stop it, and its end."""

import contextlib
import math
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from ...core.agent import console as keys
from ...core.base.text import listed, printable
from ...core.job.run.client import Cancelled, Client, JobState, NotStarted
from ...core.job.run.job_run import JobRun
from ...core.model import codes
from ...core.model.options import Options
from ...core.model.report import Report
from ...core.project.outcome import Progress
from .copying import CopyPrinter

if TYPE_CHECKING:
    from .watching import FindingPrinter

_REMEMBERED_LINES = 1000
_QUIET_SECONDS = 1.0
"""A stop that takes less time needs no word about its deadline."""


class JobTerminal:
    def __init__(
        self, as_json: bool, *, shows_output: bool = True, stops: bool = True, verbose: bool = False
    ) -> None:
        """Unless it `stops`, Ctrl-C only leaves the job."""
        self._as_json, self._follows, self._stops = as_json, shows_output, stops
        show = self._show_output if shows_output else lambda *_: None
        self.job = JobRun(
            Client(
                on_state=self._show_state,
                on_output=show,
                on_notice=tell,
                on_copying=self._show_copying,
                confirm=_confirm,
                check_up=_check_up,
            )
        )
        self._state: JobState | None = None
        self._signal, self._verbose = 0, verbose
        self._shown: deque[str] = deque(maxlen=_REMEMBERED_LINES)
        self._copying = CopyPrinter()
        self._over = threading.Event()

    @cached_property
    def _printer(self) -> "FindingPrinter":
        from .watching import FindingPrinter  # slow to import, so the job starts first

        return FindingPrinter(verbose=self._verbose)

    @contextlib.contextmanager
    def taking_keys(self) -> Iterator[None]:
        threading.Thread(target=self._show_deadline, daemon=True).start()
        try:
            with keys.handling(keys.ENDING, self._on_signal):
                yield
        finally:
            self._over.set()
            self._copying.close()

    def follow(self, work: Callable[[], JobState], *, prints_name: bool = False) -> int:
        """Returns the exit status."""
        try:
            with self.taking_keys():
                state = work()
        except Cancelled as error:
            tell(str(error))
            return 128 + self._signal
        except NotStarted as error:
            if self._as_json:
                self._printer.conclude(error.report, True, stopped=False)
            elif not error.report.verdict:
                self._printer.update(error.report)
            tell(str(error))
            return 1
        if prints_name and not self._as_json:
            click.echo(state.run.name)
        return self._finish(state, quiet=prints_name and not state.status)

    def _finish(self, state: JobState, *, quiet: bool) -> int:
        name = state.run.name
        if state.status is None or quiet:
            if self._as_json:
                self._printer.conclude(state.report, True, stopped=False)
            if state.status is None:
                tell(f"The job goes on. `unhang attach {name}` follows it; `unhang stop` ends it.")
            return 0
        tell(f"The logs and the report are in {self.job.folder}.")
        report = state.report if self._as_json else _of_the_job(state.report)
        failure, stopped = self._failure(state), state.run.state == "stopped"
        self._printer.conclude(report, self._as_json, stopped=stopped, failure=failure)
        if failure and self._as_json:
            tell(failure)
        return state.status

    def _failure(self, state: JobState) -> str:
        """A traceback is printed once. After that, its last line is enough."""
        if not (failure := state.failure):
            return ""
        where = f" first on {failure.machine}" * failure.surely_first
        lines = [line for line in failure.lines if line.strip()]
        if lines and lines[-1] in self._shown:
            lines = lines[-1:] if "Traceback" in lines[0] else []
        heading = f"The job failed{where}, with status {failure.status}{':' if lines else '.'}"
        return "\n".join([heading, *(f"[{failure.machine}] {line}" for line in lines)])

    def _on_signal(self, number: int) -> None:
        self._signal = self._signal or number
        if number == signal.SIGINT and self.job.is_stopping:
            self.job.stop(number, now=True)
        elif number == getattr(signal, "SIGHUP", None) or not self._stops:
            self.job.detach()
        else:
            self.job.stop(number)

    def _show_state(self, state: JobState) -> None:
        self._state = state
        if self._follows:
            self._printer.show([f for f in state.report.findings if f.code == codes.JOB_DIFFERS])
            self._printer.update(_of_the_job(state.report))

    def _show_copying(self, progress: Progress) -> None:
        if line := self._copying.show(progress):
            tell(line)

    def _show_deadline(self) -> None:
        shown, since = 0.0, math.inf
        while not self._over.wait(0.2):
            machines = self._state.run.machines if self._state else ()
            if not (saving := {m.name: m.deadline for m in machines if m.deadline}):
                continue
            since, deadline = min(since, time.monotonic()), max(saving.values())
            if deadline > shown + 5 and time.monotonic() - since > _QUIET_SECONDS:
                shown, left = deadline, max(0.0, deadline - time.time())
                how = "`unhang stop --now` ends them now, and `--wait SECONDS` waits longer."
                if keys.has_keyboard() and self.job.is_stopping:
                    how = "Press Ctrl-C again to end them now, or Enter to wait 5 minutes longer."
                tell(f"The ranks on {listed(saving)} have {left:.0f} s to save their work. {how}")
            if shown and keys.enter_pressed():
                self.job.wait_longer()

    def _show_output(self, machine: str, lines: list[str]) -> None:
        self._shown.extend(lines)
        stream = sys.stderr if self._as_json else sys.stdout
        with contextlib.suppress(AttributeError, OSError):  # a closed stream stops nothing
            stream.write("".join(printable(f"[{machine}] {line}") + "\n" for line in lines))
            stream.flush()


def tell(text: str) -> None:
    with contextlib.suppress(OSError):
        click.echo(printable(text), err=True)


def _confirm(question: str) -> bool | None:
    if not (sys.stdin and sys.stdin.isatty()):
        return None
    return click.confirm(printable(question), err=True)


def _check_up(options: Options) -> Report:
    from ..commands.checkup import check_up  # slow to import, and needed only once

    return check_up(options, quiet_verdict=True, job_follows=True)


def _of_the_job(report: Report) -> Report:
    """A difference is shown at once. It is no wait that can end, and needs no timeline."""
    others = tuple(f for f in report.findings if f.code != codes.JOB_DIFFERS)
    is_the_cause = any(finding.code == codes.JOB_DIFFERS for finding in report.errors)
    return replace(report, findings=others, timeline=None if is_the_cause else report.timeline)
