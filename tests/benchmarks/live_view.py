"""The live view's share of a core, its longest pause, and its growth, with 16 machines.

xvfb-run python -m tests.benchmarks.live_view [SECONDS]

For SECONDS it gets what a job gives: a state each second, and ten lines a second from each machine.
Then the states of a day follow, five minutes apart, as fast as it draws them. All is in processor
time of the window's thread, so a busy machine does not count.
"""

import gc
import sys
import time

import psutil
from PySide6.QtCore import QEvent, QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from tests.wizard_steps import jobs
from unhang.app.window.desktop import _stay_responsive
from unhang.app.window.main_window import Window
from unhang.wizard_steps.parts.remembered import Remembered
from unhang.wizard_steps.widgets import theme

NAMES = [f"machine-{number}" for number in range(16)]
DAY, STRIDE = 86_400, 300


class Application(QApplication):
    def run_for(self, seconds):
        """The processor time of the longest turn of the event loop, and of all."""
        turns, is_over = [], []
        QTimer.singleShot(int(seconds * 1000), lambda: is_over.append(True))
        while not is_over:
            began = time.thread_time()
            self.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            self.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            turns.append(time.thread_time() - began)
        return max(turns), sum(turns)


def main(seconds=30):
    gc.disable()  # as the wizard does
    app = Application(["unhang", "-style", "fusion"])
    theme.follow_system(app)
    (window := Window(Remembered())).show()
    _stay_responsive(window)
    app.run_for(3)
    client = jobs.show(window, state := jobs.training(NAMES))
    histories, first = state.histories, app.run_for(3)[0]

    def advance(second, lines, pause):
        nonlocal histories
        histories = {n: jobs.measured(h, second, n == NAMES[1]) for n, h in histories.items()}
        client.on_state(jobs.state_of(histories))
        for name in NAMES:
            client.on_output(name, [f"step {second}.{n}: loss 0.31" for n in range(lines)])
        return app.run_for(pause)

    longest, used = zip(*(advance(200 + second, 10, 1) for second in range(seconds)), strict=True)
    print(f"Opening it: a pause of {first * 1e3:.0f} ms, which includes loading pyqtgraph")
    print(f"Then {sum(used) / seconds:.1%} of a core, and at most {max(longest) * 1e3:.0f} ms")
    memory = []
    for second in range(STRIDE, DAY + 1, STRIDE):
        longest += advance(second, 150, 0.12)[:1]
        memory.append(psutil.Process().memory_info().rss)
    print(f"Over a day, at most {max(longest) * 1e3:.0f} ms")
    print(f"  memory at its end, against noon: {memory[-1] / memory[len(memory) // 2]:.3f}")
    window.run_page.stop()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
