"""The order of the steps. Their modules are not imported for the first page, which needs none."""

import contextlib
import importlib

from .parts.step import Step
from .parts.view import View

STEPS = {
    "machines": "Machines",
    "interface": "Interface",
    "firewall": "Firewall and ports",
    "variables": "Variables",
    "live_test": "Live test",
    "export": "Export",
    "run": "Run",
}
"""Each step's module and name."""

MACHINES, INTERFACE, FIREWALL, VARIABLES, LIVE_TEST, EXPORT, RUN = range(len(STEPS))
DIAGNOSE, START = len(STEPS), len(STEPS) + 1
"""The places of the two pages that are not steps."""

PRELOADED = (
    "..core.checkup.run",
    "..core.reports.export",
    "..core.reports.sharing",
    "..core.speedup.watched",
    *(f"..core.job.{tool}" for tool in ("run.job_run", "run.reporting", "inspect", "explain")),
    "..core.lint",
    "zeroconf",
    "numpy",
)
"""What the steps, the engine and the plots import."""


def step(place: int) -> Step:
    found: Step = importlib.import_module(f".{list(STEPS)[place]}", __package__).STEP
    return found


def preload() -> None:
    """For a background thread, so none of them may use Qt: see `widgets.plots`."""
    for module in PRELOADED:
        with contextlib.suppress(Exception):  # What needs the module will report the error.
            importlib.import_module(module, __package__)


def reachable(view: View) -> list[bool]:
    """A step opens when all before it let one go on. Run can use an earlier checkup's script."""
    places = range(RUN)
    if not view.paired:
        # A pairing that failed still has a report, to be carried to the other machine.
        shareable = view.begun and view.state.report is not None
        return [place == MACHINES or (place == EXPORT and shareable) for place in places] + [True]
    obstacles = [step(place).obstacle(view) for place in places]
    return [not any(obstacles[:place]) for place in places] + [True]


def active_step(view: View) -> int:
    """The step at which there is most to see now. A joiner's window follows it."""
    if not view.paired or view.working_on("facts"):
        return MACHINES
    if view.path and view.path.state == "blocked":
        return FIREWALL
    return INTERFACE if view.working_on("probes") and not view.state.evidence.trials else LIVE_TEST
