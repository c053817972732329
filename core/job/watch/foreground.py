"""`unhang watch`: the agent and the watcher of a job, in this one process."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ...agent import as_is, console, job_start
from ...agent.stopping import Request
from ...agent.supervisor import Supervisor
from ...base.errors import BadInput
from ...model.job import DEFAULT_STALL, Job, checked_stall
from ...model.report import Report
from ...systems import job_signals
from ...systems.processes import child_environment, find_program
from ..rules.judge import is_blocked
from .following import STARTING_POLL, Follower
from .judging import Judge, Judgement, crash_report
from .records import prepare, variables_for


@dataclass(frozen=True)
class Outcome:
    report: Report
    status: int
    """The job's exit status, or 1 if it was stopped."""
    stopped: bool = False


def watch(
    command: Sequence[str],
    *,
    stall: float = DEFAULT_STALL,
    stop_on_hang: bool = False,
    on_update: Callable[[Report], None] = lambda _: None,
    output: IO[bytes] | None = None,
    output_to_stderr: bool = False,
    cancel: threading.Event | None = None,
    cwd: Path | None = None,
) -> Outcome:
    """Run the command, and return when it has ended.

    `on_update` gets the report so far: every second, or up to 16 s apart while all ranks make
    progress. Without `output`, the job has this process's terminal and streams.
    """
    judge = Judge(checked_stall(stall))
    whole = [find_program(command, cwd), *command[1:]]
    with _folder() as folder, _Watched(folder, cancel, shares_terminal=not output) as job:
        job.start(whole, cwd, _streams(output, output_to_stderr))
        judgement = Judgement(Report(command="watch"))
        try:
            for snapshot in job.follower.snapshots():
                if not (judgement.hung and stop_on_hang):
                    on_update((judgement := judge([snapshot])).report)
                # Python cannot act on Ctrl-C inside torch's waits, so a second one ends the job.
                if job.follower.interruptions > 1 and is_blocked(Job((snapshot,), DEFAULT_STALL)):
                    job.stop(now=True)
                elif judgement.hung and stop_on_hang and snapshot.status is None:
                    job.stop()
        except (Exception, SystemExit) as error:  # a fault in unhang must not end a training run
            judgement = Judgement(crash_report(error))
            with contextlib.suppress(Exception, SystemExit):
                on_update(judgement.report)
        while (status := job.wait(STARTING_POLL)) is None:
            pass
    return Outcome(judgement.report, 1 if job.stopped else status, job.stopped)


@contextlib.contextmanager
def _folder() -> Iterator[Path | None]:
    """For the hook and the records. On a full disk there is none, and the job runs unwatched."""
    with contextlib.ExitStack() as stack:
        try:
            folder = Path(as_is.unpack())
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            prepare(folder)
        except OSError:
            stack.close()
            yield None
        else:
            yield folder


def _streams(output: IO[bytes] | None, to_stderr: bool) -> dict[str, Any]:
    if output:
        return {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
    error = sys.stderr.fileno() if sys.stderr else subprocess.DEVNULL
    return {"close_fds": False, "stdout": error if to_stderr else None}


class _Watched(contextlib.ExitStack):
    """The agent runs on a thread. Signals pass through as they come, and set no time limit."""

    follower: Follower

    def __init__(
        self, folder: Path | None, cancel: threading.Event | None, *, shares_terminal: bool
    ) -> None:
        super().__init__()
        self._folder, self._cancel = folder, cancel or threading.Event()
        state = job_start.new_state("", ())
        self._agent = Supervisor(state, str(folder or os.devnull), shares_terminal=shares_terminal)
        self._thread = threading.Thread(target=self._agent.run, daemon=True)
        self._forwarder: job_signals.Forwarder | None = None
        self._early: list[int] = []
        self.stopped = False

    def start(self, command: Sequence[str], cwd: Path | None, streams: dict[str, Any]) -> None:
        processes, variables = self._agent.processes, child_environment()
        if self._folder:
            variables |= job_start.hook_variables(str(self._folder), variables)
            variables |= variables_for(self._folder)
        self.enter_context(console.handling(job_signals.passed_on(), self._on_signal))
        try:
            processes.start(command, variables, cwd=cwd, **streams)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise BadInput(f"Cannot start {command[0]}: {reason}.") from None
        self.follower = Follower(self._folder, processes.children[0].pid, self.wait)
        self._thread.start()
        if processes.shares_terminal:
            self._forwarder = job_signals.Forwarder(processes.children[0])
            self.callback(self._close, self._forwarder)
        for number in self._early:
            self._on_signal(number)

    def wait(self, seconds: float) -> int | None:
        if self._cancel.is_set() and not self.stopped:
            self.stop()
        self._thread.join(seconds)
        return None if self._thread.is_alive() else self._agent.state.status

    def stop(self, *, now: bool = False) -> None:
        if not (self.stopped or self.follower.interruptions):
            self.follower.interrupt()
        self.stopped = True
        self._agent.ask(Request(signal.SIGTERM, now=now))

    def _on_signal(self, number: int) -> None:
        if not self._thread.ident:
            return self._early.append(number)
        if number in console.ENDING:
            self.follower.interrupt()
            self._agent.processes.remaining()  # while their parent is still there
        (self._forwarder.forward if self._forwarder else self._agent.on_signal)(number)

    def _close(self, forwarder: job_signals.Forwarder) -> None:
        """A shell that a signal has ended leaves behind what it started, with no signal."""
        forwarder.close()
        if self.follower.interruptions and not (forwarder.reached_group or self.stopped):
            self._agent.processes.signal(signal.SIGTERM)
