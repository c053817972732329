"""Runs the real `unhang` command, and works its window as the lines on standard input ask."""

import json
import runpy
import sys
import time
from pathlib import Path

from PySide6.QtCore import QSocketNotifier, Qt, QTimer
from PySide6.QtWidgets import QAbstractButton, QApplication, QLineEdit

from tests.wizard_steps import screen
from unhang.app.window.main_window import Window
from unhang.wizard_steps.widgets import theme

TICK_MS = 5


class Driver:
    def __init__(self, window):
        self.window, self._pauses, self._last = window, [], None
        self._input = QSocketNotifier(0, QSocketNotifier.Type.Read, window)
        self._input.activated.connect(self._serve)
        self._clock = QTimer(window, interval=TICK_MS, timerType=Qt.TimerType.PreciseTimer)
        self._clock.timeout.connect(self._tick)
        self._clock.start()

    def _tick(self):
        now = time.monotonic(), time.process_time()
        if self._last and now[0] - self._last[0] > 0.02:
            self._pauses.append((now[0] - self._last[0], now[1] - self._last[1]))
        self._last = now

    def _serve(self):
        if line := sys.stdin.readline():
            name, *arguments = json.loads(line)
            print(json.dumps(getattr(self, name)(*arguments)), flush=True)
        else:
            self._input.setEnabled(False)

    def read(self):
        return screen.read(self.window)

    def press(self, name):
        if found := screen.named(self.window, name, QAbstractButton):
            screen.press(self.window, name)
        return bool(found)

    def type(self, name, text, enter):
        if found := screen.named(self.window, name, QLineEdit):
            screen.type_in(self.window, name, text, enter=enter)
        return bool(found)

    def pauses(self):
        """Since the last call, each by the clock and in processor time of all threads."""
        pauses, self._pauses = self._pauses, []
        return pauses

    def reopen(self, path):
        self.window.open_report(Path(path))

    def photograph(self, path):
        return (QApplication.activeModalWidget() or self.window).grab().save(path)

    def photograph_page(self, path):
        """All of it, also what must be scrolled to."""
        return self.window.page.grab().save(path)

    def recolour(self, scheme):
        theme.apply(QApplication.instance(), getattr(theme, scheme.upper()))

    def open_dialog(self, name):
        """A dialog holds up whoever presses its button, so this answers first."""
        QTimer.singleShot(0, lambda: self.press(name))

    def dismiss(self):
        QApplication.activeModalWidget().reject()

    def close(self):
        self.window.close()


def show_and_drive(window):
    window.driver = Driver(window)
    window.setVisible(True)


Window.show = show_and_drive
runpy.run_module("unhang.app", run_name="__main__")
