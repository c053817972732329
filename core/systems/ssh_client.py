"""How the system's ssh is started, so that it can ask for a password and outlasts Ctrl-C."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from .processes import child_options
from .program import console_program

ASKPASS_MARK = "UNHANG_ASKPASS"
"""Set when ssh starts unhang only to ask the user a question."""

PYTHON_NAMES = ("python3", "python", "py")[:: -1 if sys.platform == "win32" else 1]
"""The likelier first, since the machines of one job have the same system. The installer from
python.org puts only `py` on the PATH of Windows."""


def process_options(*, keep_terminal: bool) -> dict[str, Any]:
    """Ctrl-C must not end ssh, because unhang needs it to stop the other machine in order."""
    options = child_options(keep_terminal=keep_terminal)
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP, **options}
    else:

        def prepare() -> None:
            # Blocked, because an ssh that shares a connection would handle an ignored signal.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            options.get("preexec_fn", int)()

        return {**options, "preexec_fn": prepare}


def terminal_restorer() -> Callable[[], None]:
    """ssh turns the echo off for a password, and does not always turn it on when it is ended."""
    if sys.platform == "win32":
        return lambda: None
    else:
        import termios

        settings = termios.tcgetattr(sys.stdin)

        def restore() -> None:
            with contextlib.suppress(termios.error):
                if termios.tcgetattr(sys.stdin) != settings:
                    termios.tcsetattr(sys.stdin, termios.TCSANOW, settings)

        return restore


def dialog_variables() -> dict[str, str]:
    """They make ssh ask in a dialog: the user's own askpass program, or else unhang."""
    own = {"SSH_ASKPASS": str(console_program()), ASKPASS_MARK: "1"}
    return {"SSH_ASKPASS_REQUIRE": "force", **({} if os.environ.get("SSH_ASKPASS") else own)}
