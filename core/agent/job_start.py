"""What every agent does around its job: the hook's variables, and the files of the run."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from typing import Iterator, Mapping, Sequence

from .masking import masked_words
from .run_files import RunFiles, State
from .stopping import Request
from .supervisor import Supervisor

RUN_VARIABLE = "UNHANG_RUN"
"""From unhang: the run's folder, and this machine's label, as a JSON list."""
STARTS_ALL = "UNHANG_STARTS_ALL"
"""unhang has compared the machines, and starts the script on each."""
NOTICE = "UNHANG_NOTICE"
"""From outside a container, for the job's output."""
_FOLDER_VARIABLE = "UNHANG_AGENT"


def hook_variables(folder: str, environment: Mapping[str, str]) -> dict[str, str]:
    """They make Python load the hook in this folder, and not that of an agent further out."""
    outer = environment.get(_FOLDER_VARIABLE)
    paths = environment.get("PYTHONPATH", "").split(os.pathsep)
    own = [path for path in paths if path != outer] if any(paths) else []
    return {_FOLDER_VARIABLE: folder, "PYTHONPATH": os.pathsep.join([folder, *own])}


def given_files() -> RunFiles | None:
    told = os.environ.pop(RUN_VARIABLE, "")
    return RunFiles(*json.loads(told)) if told else None


def new_state(label: str, command: Sequence[str]) -> State:
    shown = [word.encode(errors="replace").decode()[:500] for word in masked_words(command)[:200]]
    return State(label, socket.gethostname(), shown, started=time.time())


def keep_state(job: Supervisor, files: RunFiles) -> None:
    job.files = files
    files.ask(Request())
    job.save()


def git_commit() -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        git = ["git", "rev-parse", "--verify", "-q", "HEAD"]
        return subprocess.run(git, input="", capture_output=True, text=True, timeout=3).stdout[:40]
    return ""


@contextlib.contextmanager
def supervising(job: Supervisor, files: RunFiles | None) -> Iterator[None]:
    """With `files`, nobody reads this process's streams, so the output goes to the log."""
    try:
        with files.log.capturing() if files else contextlib.nullcontext():
            if files:
                keep_state(job, files)
            yield
    finally:
        job.state.ended = time.time()
        job.save()
        if not job.processes.running():
            shutil.rmtree(job.notes.folder, ignore_errors=True)
