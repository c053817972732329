"""The order of the steps."""

from . import export, firewall, interface, live_test, machines, variables
from .view import View

STEPS = (
    machines.STEP,
    interface.STEP,
    firewall.STEP,
    variables.STEP,
    live_test.STEP,
    export.STEP,
)


def reachable(view: View) -> list[bool]:
    """A step opens when all before it let one go on."""
    if not view.paired:
        # A pairing that failed still has a report, to be carried to the other machine.
        shareable = view.state.report is not None
        return [step is machines.STEP or (step is export.STEP and shareable) for step in STEPS]
    return [not any(step.obstacle(view) for step in STEPS[:place]) for place in range(len(STEPS))]


def leading(view: View) -> int:
    """The step at which there is most to see now. A joiner's window follows it."""
    if not view.paired or view.working_on("facts"):
        step = machines.STEP
    elif view.working_on("probes") and not view.state.evidence.trials:
        step = interface.STEP
    elif firewall.STEP.status(view)[0] == "failed":
        step = firewall.STEP
    else:
        step = live_test.STEP
    return STEPS.index(step)
