"""The host's side of a trial: start every machine's ranks, and decide when to stop waiting."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Mapping, Sequence

import msgspec

from ..backends import BACKENDS, GLOO
from ..base.tasks import first_of, together, within
from ..model.machine import Machine
from ..model.operations import MachineHandle, RunRanks, RunScript, StopTrial
from ..model.trial import Lane, Trial, TrialStage
from ..systems.workers import IMPORT_PATIENCE

HEAD_START = 1.0
"""At most, for the master to open its store. A rank that finds none sleeps before it retries."""

_LAST_WORDS = 5.0
"""After one rank has failed, for those that are still starting to show their own error."""
_STORE_PATIENCE = 5.0
"""No GPU has work to do before the ranks have met, so none can be slow to warm up."""
_AT_THE_WALL = 0.15
"""Time to take the stacks of ranks that a firewall's rule is known to stop."""
_TICK = 0.05
_CLOCK_STEP = 0.5
_IMPORTING = ("start", "ddp-step")


def start_patience(machines: Sequence[Machine]) -> float:
    """The launchers of unlike releases can hang before any rank starts, like a slow import."""
    builds = [machine.torch for machine in machines if machine.torch]
    if len({build.version.partition("+")[0] for build in builds}) < 2:
        return IMPORT_PATIENCE
    imports = 4 * max(build.seconds for build in builds)  # the launcher's and the rank's, doubled
    return min(IMPORT_PATIENCE, round(GLOO.patience + imports))


def patience(
    trial: Trial,
    *,
    explained: bool,
    slow_lookups: float,
    starting: float,
    wall: TrialStage | None = None,
) -> float:
    """How long a trial may go on with no rank getting any further.

    `wall` is the stage in which a firewall's rule must stop them.
    """
    running = [lane.stage for lane in trial.lanes if lane.state == "running"]
    if any(lane.state == "failed" for lane in trial.lanes):
        return _LAST_WORDS if "start" in running else GLOO.explained_patience
    if not running or any(stage in _IMPORTING for stage in running):
        return min(IMPORT_PATIENCE, starting + slow_lookups)
    if set(running) == {wall}:
        return _AT_THE_WALL
    backend = BACKENDS[trial.backend]
    if not explained:
        return backend.patience + slow_lookups
    if set(running) == {"store"}:
        return min(backend.explained_patience, _STORE_PATIENCE)
    return backend.explained_patience


async def run_trial(
    trial: Trial,
    handles: Sequence[MachineHandle],
    orders: Mapping[int, RunRanks | RunScript],
    record: Callable[[Trial], None],
    *,
    master: int,
    explained: bool = False,
    wall: TrialStage | None = None,
    slow_lookups: float = 0.0,
    starting: float = IMPORT_PATIENCE,
) -> None:
    lanes: dict[int, tuple[Lane, ...]] = {}
    began = advanced = time.monotonic()
    reason = ""
    store_is_opening = asyncio.Event()

    def current() -> Trial:
        every = tuple(lane for machine in sorted(lanes) for lane in lanes[machine])
        seconds = round(time.monotonic() - began, 2)
        return msgspec.structs.replace(trial, lanes=every, seconds=seconds, reason=reason)

    def heard(machine: int, told: tuple[Lane, ...]) -> None:
        nonlocal advanced
        if _progress(told) != _progress(lanes.get(machine, ())):
            advanced = time.monotonic()
        if machine == master and any(lane.stage != "start" or lane.error for lane in told):
            store_is_opening.set()
        lanes[machine] = tuple(msgspec.structs.replace(lane, machine=machine) for lane in told)

    async def run_on(machine: int) -> None:
        handles[machine].on_lanes = functools.partial(heard, machine)
        if machine != master and isinstance(orders[machine], RunRanks):
            with contextlib.suppress(TimeoutError):
                await within(HEAD_START, store_is_opening.wait())
        heard(machine, await handles[machine].perform(orders[machine]))

    async def run_all() -> None:
        await together(map(run_on, orders))

    async def keep_time() -> None:
        nonlocal reason
        shown: object = None
        while not reason:
            await asyncio.sleep(_TICK)
            # On a small machine, every update takes processor time from the import of torch.
            if shown != (shown := (dict(lanes), int((time.monotonic() - began) / _CLOCK_STEP))):
                record(current())
            allowed = patience(
                current(),
                explained=explained,
                slow_lookups=slow_lookups,
                starting=starting,
                wall=wall,
            )
            if time.monotonic() - advanced > allowed:
                reason = f"It was stopped after {allowed:g} s without progress."
                if allowed == _AT_THE_WALL:
                    reason = "It was stopped there, because a firewall's rule blocks that."
        await together(handles[machine].perform(StopTrial()) for machine in orders)
        await asyncio.Future()

    record(trial)
    await first_of(run_all(), keep_time())
    ended = current()
    passed = all(lanes.values()) and all(lane.state == "passed" for lane in ended.lanes)
    record(msgspec.structs.replace(ended, state="passed" if passed else "failed"))


def _progress(lanes: Sequence[Lane]) -> list[tuple[str, str]]:
    return [(lane.stage, lane.state) for lane in lanes]
