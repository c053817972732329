"""Child processes that show no window, and that do not outlive unhang."""

import contextlib
import ctypes
import functools
import os
import shutil
import signal
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from ..base.errors import BadInput

if sys.platform == "win32":
    _KILL_ON_CLOSE, _CHILDREN_STAY_OUT = 0x2000, 0x1000
    _EXTENDED_LIMITS = 9
    _SET_QUOTA_AND_TERMINATE = 0x0101

    def tie(pid: int, *, descendants: bool = True) -> None:
        """Have a child that has just started die with unhang, however unhang ends."""
        kernel = ctypes.windll.kernel32
        if process := kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid):
            kernel.AssignProcessToJobObject(_job(descendants), process)
            kernel.CloseHandle(process)

    @functools.cache
    def _job(descendants: bool) -> int:
        """Its only handle is never closed, until Windows closes it for us."""
        kernel = ctypes.windll.kernel32
        job: int = kernel.CreateJobObjectW(None, None)
        flags = _KILL_ON_CLOSE | (0 if descendants else _CHILDREN_STAY_OUT)
        limits = struct.pack("16xI124x", flags)
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
        return job

    def child_options(*, keep_terminal: bool = False) -> dict[str, Any]:
        """Keyword arguments for `Popen` and its asyncio twin."""
        if keep_terminal:
            return {}
        return {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}

else:
    _PR_SET_PDEATHSIG = 1

    def tie(pid: int, *, descendants: bool = True) -> None:
        """Here `child_options` has already seen to that."""

    def child_options(*, keep_terminal: bool = False) -> dict[str, Any]:
        """Keyword arguments for `Popen` and its asyncio twin.

        On Linux the child is killed when the thread that started it ends. Its own session
        keeps the terminal's Ctrl-C for unhang, which then ends the child in order. A child
        that may ask for a password must keep the terminal.
        """
        if sys.platform != "linux":
            return {"start_new_session": not keep_terminal}
        prctl = ctypes.CDLL(None).prctl
        return {
            "start_new_session": not keep_terminal,
            "preexec_fn": lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        }


def child_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The environment for another program.

    On Windows, importing PySide6 puts its folder first on PATH, with a C++ runtime in it.
    """
    environment = dict(os.environ)
    if (qt := sys.modules.get("PySide6")) and qt.__file__ and "PATH" in environment:
        added = os.path.dirname(os.path.realpath(qt.__file__)) + os.pathsep
        environment["PATH"] = environment["PATH"].replace(added, "", 1)
    return {**environment, **(extra or {})}


def find_program(command: Sequence[str], folder: Path | None = None) -> str:
    """That of the user's own command."""
    if not command or not command[0].strip():
        raise BadInput("Give the command that starts the job. For example: -- python train.py")
    name = command[0]
    path = Path(folder or "", name)
    has_folder = Path(name).name != name
    if program := shutil.which(path.absolute() if has_folder else name):
        return str(program)
    if name.endswith(".py") and path.is_file():
        raise BadInput(f"{name} is not a program. Put the interpreter first: python {name}")
    if " " in name.strip() and not path.exists():
        raise BadInput(f"There is no program called {name!r}. Leave out the quotes around it.")
    problem = "is not executable" if has_folder and path.exists() else "was not found"
    raise BadInput(f"The program {name} {problem}.")


def capture(command: Sequence[str], timeout: float) -> subprocess.CompletedProcess[str] | None:
    """Run a short command for its untranslated output. None if it is missing or overran."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            env=child_environment({"LC_ALL": "C"}),
            **child_options(),
        )
    except (OSError, subprocess.TimeoutExpired):
        return None


def kill_tree(pid: int) -> None:
    """Kill a process that unhang started, and all that it started."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()


def is_alive(process: psutil.Process | None) -> bool:
    try:
        if not process or not process.is_running():
            return False
        # Windows has no zombies, and finds a status by listing every thread on the machine.
        return psutil.WINDOWS or process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
