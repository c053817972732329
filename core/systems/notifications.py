"""Desktop notifications, also from a process that has no window."""

import contextlib
import html
import subprocess

from ..base.text import printable


def notify(title: str, text: str) -> bool:
    """Returns whether the desktop has taken it. Its body is read as markup."""
    words = [printable(title), html.escape(printable(text[:400]), quote=False)]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["notify-send", "--app-name=unhang", "--", *words]
        return subprocess.run(command, capture_output=True, timeout=5).returncode == 0
    return False
