"""The live view's share of a core, its longest pause, and its growth, with 16 machines.

xvfb-run python -m tests.benchmarks.live_view [SECONDS]

For SECONDS it gets what a job gives: a state each second, and ten lines a second from each machine.
Then the states of a day follow, five minutes apart. The curves are in sight. All is in processor
time of the window's thread, so a busy machine does not count.
"""

import gc
import itertools
import sys
import time

import psutil
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from tests.wizard_steps import jobs
from unhang.app.window.desktop import _stay_responsive
from unhang.app.window.main_window import Window
from unhang.wizard_steps.diagnose import DiagnosePage
from unhang.wizard_steps.parts.remembered import Remembered
from unhang.wizard_steps.widgets import theme
from unhang.wizard_steps.widgets.plots import Plot

NAMES = [f"machine-{number}" for number in range(16)]
DAY, STRIDE = 86_400, 300


class Application(QApplication):
    def run_for(self, seconds, first=lambda: None):
        """The processor time of the longest turn of the event loop, and of all."""
        times, loop = [time.thread_time()], QEventLoop()
        awake = self.eventDispatcher().awake.connect(lambda: times.append(time.thread_time()))
        QTimer.singleShot(0, first)
        QTimer.singleShot(int(seconds * 1000), loop.quit)
        loop.exec()
        self.disconnect(awake)
        times.append(time.thread_time())
        return max(b - a for a, b in itertools.pairwise(times)), times[-1] - times[0]


def main(seconds=30):
    gc.disable()  # as the wizard does
    app = Application(["unhang", "-style", "fusion"])
    theme.follow_system(app)
    (window := Window(Remembered())).show()
    _stay_responsive(window)
    while not window.findChild(DiagnosePage):  # The last page that is built ahead.
        app.run_for(1)
    state, clients = jobs.training(NAMES), []
    first, _ = app.run_for(8, lambda: clients.append(jobs.show(window, state)))
    histories, (client,), plots = state.histories, clients, window.run_page.live.plots
    assert all(plot.chart for plot in plots.findChildren(Plot))
    window.page.parent().parent().verticalScrollBar().setValue(plots.y() + plots.height() - 400)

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
        longest += advance(second, 150, 0.25)[:1]
        memory.append(psutil.Process().memory_info().rss)
    print(f"Over a day, at most {max(longest) * 1e3:.0f} ms")
    print(f"  memory at its end, against noon: {memory[-1] / memory[len(memory) // 2]:.3f}")
    window.run_page.stop()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
