"""How soon the first page appears, beside an empty PySide6 window, and the longest pause of the
event loop while a real window goes through a two-host checkup. Needs root and Xvfb.

    python -m tests.benchmarks.window
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.lab.hosts import PYTHON, Lab, why_no_lab
from tests.lab.wizard import Wizard, start_display

ROUNDS = 9
READING_SECONDS = 2
"""A person looks at the first page before pressing. Pauses in that time count too."""

# Both programs stop at the end of the event loop's turn in which their window is first painted.
ON_PAINT = """
import os, time
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QWidget
def painted(self, event):
    QTimer.singleShot(0, lambda: (print(time.monotonic(), flush=True), os._exit(0)))
"""
EMPTY = f"""{ON_PAINT}
app = QApplication([])
window = type("Empty", (QWidget,), {{"paintEvent": painted}})()
window.resize(1120, 700)
window.show()
app.exec()
"""
WIZARD = f"""{ON_PAINT}
import runpy
from unhang.app.window import Window
Window.paintEvent = painted
runpy.run_module("unhang.app", run_name="__main__")
"""


def seconds_to_paint(host, program):
    began = time.monotonic()
    return float(host.run(PYTHON, "-c", program).stdout) - began


def first_page(host):
    rounds = [[seconds_to_paint(host, p) for p in (EMPTY, WIZARD)] for _ in range(ROUNDS + 1)]
    empty, wizard = map(statistics.median, zip(*rounds[1:], strict=True))
    return {"empty_s": empty, "first_page_s": wizard, "ratio": wizard / empty}


def longest_pause(alpha, beta):
    beta.set_hosts("127.0.1.1 beta")
    wizard = Wizard(alpha)
    wizard.expect("Which machines")
    time.sleep(READING_SECONDS)
    wizard.press("Get a code")
    beta.unhang("join", wizard.code(), "--peer", alpha.address)
    for _ in range(5):
        wizard.press("Next")
    wizard.expect("has trained")
    pauses = wizard.ask("pauses")
    wizard.press("Save and finish")
    wizard.program.wait()
    return {"longest_pause_ms": 1000 * max(pauses), "over_50_ms": sum(p > 0.05 for p in pauses)}


def main():
    if reason := why_no_lab():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        try:
            alpha, beta = lab.pair()
            start_display(alpha)
            figures = {**first_page(alpha), **longest_pause(alpha, beta)}
        finally:
            lab.close()
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
