"""What the window needs to know about this system. Its first page waits for these imports."""

import os
import sys
from collections.abc import Iterable

_WINDOWS = sys.platform == "win32"

SCRIPT_PREFIX = ".\\" if _WINDOWS else "./"
"""What the shell needs before the name of a script in the current folder."""
LAUNCH_SCRIPTS = ("launch.cmd", "launch.ps1") if _WINDOWS else ("launch.sh",)
HAS_CONTAINERS = sys.platform != "win32"
PYTHON_FILE = "python.exe" if _WINDOWS else "bin/python"
SETTINGS_IN_DATA_FOLDER = sys.platform == "darwin"
"""No checkup runs on macOS, but the window stores the last script and command there."""
FIREWALL_PROMPTS = _WINDOWS
NEEDS_X11_OR_WAYLAND = sys.platform == "linux"


def lacks_display() -> bool:
    names = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return NEEDS_X11_OR_WAYLAND and not any(map(os.environ.get, names))


def split_words(line: str) -> list[str]:
    """As this system's shell splits them. Raises ValueError for a quote that is not closed."""
    if _WINDOWS:
        from mslex import split
    else:
        from shlex import split
    return list(split(line))


def join_words(words: Iterable[str]) -> str:
    """The reverse of `split_words`."""
    if _WINDOWS:
        from mslex import quote
    else:
        from shlex import quote
    return " ".join(map(quote, words))


def show_error_box(text: str) -> None:
    """Only Windows starts a program without standard streams."""
    if sys.platform == "win32":
        import ctypes

        error_icon = 0x10
        ctypes.windll.user32.MessageBoxW(None, text, "unhang", error_icon)
