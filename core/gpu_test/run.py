"""The checkup of one machine, its sweep, and then a watched hang."""

import dataclasses
import os
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ..backends import BACKENDS, NCCL
from ..base.files import ensure_writable, save
from ..checkup.run import CheckupRun
from ..job.watch.foreground import watch
from ..launch import scripts
from ..model.evidence import Check
from ..model.options import AnyPath, Options
from ..model.report import REPORT_FILE, Report
from ..model.state import State
from ..reports.sharing import markdown
from ..systems import workers
from ..trial.trial_worker import SHARE_GPU

TIME_LIMIT = 280.0
SHARED_FILE = "report.md"

_HANG = "hang_worker.py"
_STALL = 3.0
_WATCH_PATIENCE = 45.0
_CANCELLED = f"It was cancelled, or the whole test took more than {TIME_LIMIT:g} s."
_SWEEP, _WATCH = "sweep", "watched hang"


class GpuTest:
    """`run` blocks, and sets a variable in this process. `cancel` is for any thread."""

    def __init__(
        self, python: AnyPath | None, out: Path, on_state: Callable[[State], None]
    ) -> None:
        self._python, self._out, self._on_state = python, out, on_state
        self._state, self._cancelled = State(), threading.Event()
        self._checkup: CheckupRun | None = None

    def cancel(self) -> None:
        self._cancelled.set()
        if self._checkup:
            self._checkup.cancel()

    def run(self) -> Report:
        ensure_writable(self._out)
        os.environ[SHARE_GPU] = "1"
        limit = threading.Timer(TIME_LIMIT, self.cancel)
        limit.start()
        try:
            with tempfile.TemporaryDirectory(prefix="unhang-gpu-test-") as folder:
                report = self._run_in(Path(folder))
        finally:
            limit.cancel()
            del os.environ[SHARE_GPU]
        save(self._out / REPORT_FILE, report.to_json())
        save(self._out / SHARED_FILE, markdown(report).encode())
        return report

    def _run_in(self, folder: Path) -> Report:
        options = Options(python=self._python, out=folder, backend=NCCL.name, sweep=True)
        self._checkup = CheckupRun(options, self._show)
        report = replace(self._checkup.run(), command="gpu-test", scripts=())
        if not (report.validated and report.plan and BACKENDS[report.plan.backend].uses_gpus):
            skipped = (Check(n, "not-checked", "It needs NCCL to pass.") for n in (_SWEEP, _WATCH))
            summary = report.summary
            if report.verdict == "blocked":
                summary = f"NCCL cannot run with {self._state.evidence.machines[0].python}."
            return replace(report, summary=summary, checks=(*report.checks, *skipped))

        checks = (*report.checks, _sweep_check(report))
        watched, hang = self._watch_hang(folder / report.validated)
        report = replace(report, checks=(*checks, watched), timeline=hang.timeline)
        if missed := [check for check in report.checks[-2:] if check.state != "passed"]:
            summary = f"{report.summary} But the {missed[0].name} did not pass. {missed[0].reason}"
            return replace(report, verdict="unfinished", summary=summary)
        return replace(report, summary=f"{report.summary} The sweep and a watched hang passed too.")

    def _show(self, state: State) -> None:
        self._state = dataclasses.replace(state, report=None)
        self._on_state(self._state)

    def _watch_hang(self, script: Path) -> tuple[Check, Report]:
        activity = "Watching a job that hangs on purpose"
        now = time.monotonic()
        self._show(dataclasses.replace(self._state, stage="planned", activity=activity, since=now))
        folder = script.parent
        workers.place_worker(__package__, _HANG, folder)
        connected, seen, stop = folder / "connected", list[Report](), threading.Event()

        def look(report: Report) -> None:
            """A cold GPU can take longer than `_STALL` to connect, which is not the hang."""
            waited = time.time() - connected.stat().st_mtime if connected.exists() else 0
            if waited and any(_HANG in (found.location or "") for found in report.errors):
                seen.append(report)
            if seen or waited > _WATCH_PATIENCE or self._cancelled.is_set():
                stop.set()

        with (log := folder / "hang.log").open("wb") as output:
            command = scripts.command(script, [_HANG])
            outcome = watch(
                command, stall=_STALL, on_update=look, output=output, cancel=stop, cwd=folder
            )
        if seen:
            found = seen[0].errors[0]
            return Check(_WATCH, "passed", f"{found.code}: {found.summary}"[:1000]), seen[0]
        reason = f"{outcome.report.summary} The job's last output: {workers.tail(log, 1500)}"
        if self._cancelled.is_set():
            return Check(_WATCH, "not-checked", _CANCELLED), outcome.report
        return Check(_WATCH, "failed", reason), outcome.report


def _sweep_check(report: Report) -> Check:
    sweep = report.evidence.sweep if report.evidence else None
    if sweep and sweep.state == "finished":
        return Check(_SWEEP, "passed", f"It timed {len(sweep.points)} sizes.")
    if sweep and sweep.state == "failed":
        return Check(_SWEEP, "failed", sweep.reason)
    return Check(_SWEEP, "not-checked", _CANCELLED)
