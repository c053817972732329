"""States of a job, for the Run step."""

import math
import time

from unhang.core.job.rules.pace import pacing
from unhang.core.job.run.client import JobState
from unhang.core.model.measurements import GpuUsage, History, Pace, Usage
from unhang.core.model.report import Report
from unhang.core.model.run import Run, RunMachine


def measured(history, second, slow):
    sway, work = 1 + math.sin(second / 9 + slow) / 20, 0.08 if slow else 0.02
    gpus = tuple(GpuUsage(n, 20 + 70 * slow, 61, (55 + 30 * slow) * sway, slow) for n in range(2))
    pace = Pace(second, 11, 0.09, 0.09 - work * sway, 0.004, work * sway)
    return history.plus(pace, Usage(second, (30 + 50 * slow) * sway, 2, 40, 0, 310 * sway, gpus))


def state_of(histories, **machine):
    paced = pacing(histories, has_ended=False)
    machines = tuple(RunMachine(name=name, state="running", **machine) for name in histories)
    run = Run(
        name="20260101-120000",
        command="train.py --epochs 3",
        state="running",
        started=time.time() - 200,
        pace=paced.sentence,
        machines=machines,
    )
    return JobState(run, Report(command="run", findings=paced.findings), histories=histories)


def training(names=("alpha", "beta"), **machine):
    """The second machine is slow."""
    histories = dict.fromkeys(names, History())
    for second in range(0, 200, 5):
        histories = {n: measured(h, second, n == names[1]) for n, h in histories.items()}
    return state_of(histories, **machine)


def show(window, state):
    """Returns the `Client` that the window has given the engine, which is never run."""

    def work(run):
        run._client.on_state(state)
        while not run._wishes.detach:
            time.sleep(0.02)
        return state

    window.page.job_wanted.emit(work)
    return window.run_page.client.run._client
