"""Processes that outlive unhang, its terminal and its SSH login."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any

from .processes import capture, child_environment

_TOOL_PATIENCE = 3.0


def start(
    command: Sequence[str], variables: Mapping[str, str], folder: Path, output: IO[bytes] | None
) -> subprocess.Popen[bytes]:
    options: dict[str, Any] = {
        "cwd": folder,
        "env": child_environment(variables),
        "stdin": subprocess.DEVNULL,
        "stdout": output or subprocess.DEVNULL,
        "stderr": subprocess.STDOUT,
    }
    if sys.platform == "win32":
        hidden = subprocess.CREATE_NO_WINDOW
        with contextlib.suppress(PermissionError):  # sshd ends all that stays in its job object
            flags = hidden | subprocess.CREATE_BREAKAWAY_FROM_JOB
            return subprocess.Popen(command, creationflags=flags, **options)
        return subprocess.Popen(command, creationflags=hidden, **options)
    else:

        def with_all_signals() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
                signal.signal(number, signal.SIG_DFL)

        whole = [*_own_scope(), *command]
        return subprocess.Popen(
            whole, start_new_session=True, preexec_fn=with_all_signals, **options
        )


def yield_to_job() -> None:
    if sys.platform != "win32":
        os.nice(5)


def harm_at_logout() -> str:
    """What systemd would do to such a process when its user's last login ends."""
    if not _logind() or _own_scope():
        return ""
    if _kills_logins():
        return "systemd ends this user's processes (KillUserProcesses)"
    with contextlib.suppress(OSError):
        # A process in a login's scope keeps that login open. One in a desktop's terminal does not.
        if "/user@" in Path("/proc/self/cgroup").read_text():
            return "systemd ends this user's services, and removes their shared memory (RemoveIPC)"
    return ""


def _kills_logins() -> bool:
    settings = _logind()
    user, only = settings.get("Name"), settings.get("KillOnlyUsers", "").split()
    if user in (settings.get("KillExcludeUsers", "").split() or ["root"]):
        return False
    return user in only if only else settings.get("KillUserProcesses") == "yes"


@cache
def _own_scope() -> tuple[str, ...]:
    """Outside the login. Without lingering, such a scope would end sooner than the login's."""
    prefix = ("systemd-run", "--user", "--scope", "--quiet", "--")
    tried = _logind().get("Linger") == "yes" and capture([*prefix, "true"], _TOOL_PATIENCE)
    return prefix if tried and tried.returncode == 0 else ()


@cache
def _logind() -> dict[str, str]:
    """Its settings, and those of this user. Empty where it does not run."""
    if sys.platform != "linux":
        return {}
    asked = (["loginctl", "show-user", *user] for user in ([], [str(os.getuid())]))
    answers = [done.stdout for command in asked if (done := capture(command, _TOOL_PATIENCE))]
    return dict(line.partition("=")[::2] for text in answers for line in text.splitlines())
