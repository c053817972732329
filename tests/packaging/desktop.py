"""A window that is driven from outside, by the keyboard, since a bundle takes no test driver."""

import json
import shutil

from tests.conftest import cannot_run
from tests.lab import wizard
from tests.lab.hosts import PYTHON, wait_for

_SCREENSHOT = (
    "import sys; from PySide6.QtGui import QGuiApplication as App; "
    "App([]).primaryScreen().grabWindow(0).save(sys.argv[1])"
)


class Desktop:
    def __init__(self, host):
        if not shutil.which("xdotool"):
            cannot_run("this test needs xdotool")
        self.host = host
        wizard.start_display(host)

    def wait_for_window(self, program, seconds=90):
        search = ("xdotool", "search", "--onlyvisible", "--name", "^unhang$")
        found = wait_for(
            lambda: program.returncode is not None or self.host.run(*search).stdout,
            seconds,
            "the window",
        )
        assert program.returncode is None, program.output
        self.host.run("xdotool", "windowfocus", found.split()[0])

    def keys(self, *names):
        self.host.run("xdotool", "key", "--delay", "200", *names)

    def screenshot(self, name):
        self.host.run(PYTHON, "-c", _SCREENSHOT, self.host.folder / name)


def remember(folder, **choices):
    """As if these had been chosen the last time."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "wizard.json").write_text(json.dumps({"version": 1, **choices}))
