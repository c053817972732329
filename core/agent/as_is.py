"""The agent of a command that runs without a launch script. No script holds this file."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile

from . import console, job_start
from .supervisor import Supervisor

PACKAGE = "_job_agent"
"""The name under which a job's processes import these files."""


def sources(*, with_relay: bool = False) -> dict[str, str]:
    """What the folder of a job's agent holds, by path."""
    here, found = os.path.dirname(__file__), {}
    relay = [f"relay/{name}" for name in os.listdir(os.path.join(here, "relay")) if with_relay]
    for name in sorted([*os.listdir(here), *relay]):
        if name.endswith(".py") and name != "as_is.py":
            with open(os.path.join(here, name), encoding="utf-8") as file:
                found["sitecustomize.py" if name == "hook.py" else f"{PACKAGE}/{name}"] = (
                    file.read()
                )
    return found


def unpack() -> str:
    folder = tempfile.mkdtemp(prefix="launch-")
    try:
        os.mkdir(os.path.join(folder, PACKAGE))
        for path, text in sources().items():
            with open(os.path.join(folder, path), "w", encoding="utf-8") as file:
                file.write(text)
    except OSError:
        shutil.rmtree(folder)
        raise
    return folder


def main(command: list[str]) -> int:
    """For a job that `unhang run` has detached."""
    files = job_start.given_files()
    assert files
    job = Supervisor(job_start.new_state(files.label, command), folder := unpack())
    signals = console.handling((*console.ENDING, *console.WARNINGS), job.on_signal)
    with signals, job_start.supervising(job, files):
        variables = {**os.environ, **job_start.hook_variables(folder, os.environ)}
        try:
            whole = [shutil.which(command[0]) or command[0], *command[1:]]
            job.processes.start(whole, variables, stdout=sys.stdout, stderr=sys.stderr)
        except OSError as error:
            reason = f"{files.label} cannot start {command[0]}: {error.strerror}."
            job.state.ending, job.state.status, job.state.reason = "failed", 1, reason
            return 1
        job.state.commit = job_start.git_commit()
        return job.run()
