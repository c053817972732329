"""This machine's part of a run: starting its agent and its watcher, and reading what they write."""

import asyncio
import contextlib
import json
import os
import socket
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import psutil
from msgspec import Raw

from ...agent import job_start
from ...agent.log import open_private
from ...agent.processes import birth
from ...agent.relay import FOR_THE_JOB
from ...agent.run_files import RunFiles, State
from ...agent.stopping import Request
from ...base.errors import UnhangError
from ...recorder.uses import FOLDER_VARIABLE
from ...systems import detached
from ...systems.processes import kill_tree
from ...systems.program import module_command
from ..watch.records import prepare, variables_for
from .folders import decoded, is_running, read_state, store
from .messages import Answer, Ask
from .order import Order

OUTPUT_AT_ONCE = 2**19
_STREAMS = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
_AS_ON_A_TERMINAL = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "COLUMNS": "120"}
"""Without these, rich draws a progress bar such as Lightning's only when it is complete."""


async def start(
    order: Order, files: RunFiles, cwd: Path, given: Mapping[str, str], *, starts_all: bool = True
) -> None:
    """Returns when the agent has taken over. A launch script has one, and others get one."""
    command, has_agent = order.started_in(Path(files.folder)), order.has_agent
    if order.in_container:  # The paths that its ranks open would mean nothing here.
        given = {name: value for name, value in given.items() if name != FOLDER_VARIABLE}
        given[FOR_THE_JOB] = " ".join([os.environ.get(FOR_THE_JOB, ""), *given])
    records = _records_folder()
    agent, variables = ([], {}) if has_agent else module_command("unhang.core.agent.as_is")
    variables |= {**_STREAMS, job_start.RUN_VARIABLE: json.dumps([files.folder, files.label])}
    variables |= {
        name: value for name, value in _AS_ON_A_TERMINAL.items() if name not in os.environ
    }
    variables |= {job_start.STARTS_ALL: "1"} if starts_all else {}
    try:
        open_private(files.path("log")).close()
        with open(files.path("log"), "ab") as log:
            recorded = variables_for(records) if records else {}
            process = detached.start(
                [*agent, *command], {**given, **variables, **recorded}, cwd, log
            )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UnhangError(f"Cannot start the job on {files.label}: {reason}.") from None
    while not files.read("state") and process.poll() is None:
        await asyncio.sleep(0.01)
    if not files.read("state"):  # the script's first lines have refused
        state = job_start.new_state(files.label, command)
        state.ending, state.status, state.ended = "failed", process.wait() or 1, time.time()
        state.reason = files.log.read(0, 1000)[1].decode(errors="replace").strip()
        files.write("state", state)
        files.ask(Request())
    watcher, variables = module_command("unhang.core.job.run.watcher")
    variables = {n: v for n, v in given.items() if not n.startswith("PYTHON")} | variables
    with contextlib.suppress(OSError), open_private(files.path("watcher")) as mark:
        arguments = [files.folder, files.label, str(records or "")]
        pid = detached.start([*watcher, *arguments], variables, cwd, None).pid
        mark.write(json.dumps([pid, birth(pid)]).encode())


def _records_folder() -> Path | None:
    """None on a full disk."""
    with contextlib.suppress(OSError):
        prepare(folder := Path(tempfile.mkdtemp(prefix="records-")))
        return folder
    return None


def is_live(files: RunFiles) -> bool:
    """These are the agent's own files, and no copy from another machine."""
    return os.path.exists(files.path("request"))


def _is_watched(files: RunFiles, state: State) -> bool:
    watcher = decoded(files.read("watcher"), tuple[int, int])
    return bool(watcher and (state.host != socket.gethostname() or birth(watcher[0]) == watcher[1]))


def answer(files: RunFiles, ask: Ask) -> Answer:
    state = read_state(files)
    running = bool(state and is_live(files) and is_running(state))
    if state and not (running or state.ended):  # it may have ended just now
        state = read_state(files)
    if ask.request and state and running:
        files.ask(ask.request)
        _stop_without_agent(files, state)
    if ask.cleared and running and not files.read("cleared"):
        store(Path(files.path("cleared")), b"1")
    watched = bool(state and _is_watched(files, state))  # before what it saves
    seen_at, seen = _if_newer(files, "seen", ask.seen_at)
    history_at, history = _if_newer(files, "history", ask.history_at)
    position, output = 0, b""
    if ask.position is not None:
        position, output = files.log.read(ask.position, OUTPUT_AT_ONCE)
    return Answer(
        time=time.time(),
        state=state,
        running=running,
        watched=watched,
        position=position,
        output=output,
        end=files.log.end(),
        seen_at=seen_at,
        seen=seen,
        history_at=history_at,
        history=history,
    )


def _if_newer(files: RunFiles, kind: str, known_at: int) -> tuple[int, Raw]:
    saved_at = 0
    with contextlib.suppress(OSError):
        saved_at = os.stat(files.path(kind)).st_mtime_ns
    return saved_at, Raw(files.read(kind) or b"null" if saved_at != known_at else b"null")


def _stop_without_agent(files: RunFiles, state: State) -> None:
    """The job goes on when its agent is killed. torchrun still passes a signal on."""
    request, alive = files.request(), [pid for pid, born in state.processes if birth(pid) == born]
    if request.signal and state.host == socket.gethostname() and state.processes[0][0] not in alive:
        with contextlib.suppress(psutil.Error):
            for child in map(psutil.Process, alive):
                kill_tree(child.pid) if request.now else child.terminate()
