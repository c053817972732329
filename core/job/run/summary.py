"""From the machines' parts to the state of the whole run."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from ...agent import commands
from ...agent.run_files import RunFiles
from ...model.run import Run, RunMachine, RunState
from . import folders, own_part
from .client import Client
from .parts import Part

_ENDINGS = ("finished", "failed", "stopped")


def run_of(name: str, parts: Sequence[Part]) -> Run:
    machines = tuple(_machine(part, parts) for part in parts)
    states = [part.state for part in parts if part.state]
    found = {machine.state for machine in machines}
    state: RunState = "unknown"
    if "running" in found:
        state = "running"
    elif _was_stopped(parts) and not any(
        m.state == "unknown" and (p.connect or p.heard)
        for m, p in zip(machines, parts, strict=True)
    ):
        state = "stopped"
    elif "failed" in found:
        state = "failed"
    elif found and "unknown" not in found:
        state = "stopped" if "stopped" in found else "finished"
    over = all(part.complete or not (part.connect or part.heard) for part in parts)
    return Run(
        name=name,
        command=commands.shown(states[0].command) if states else "",
        state=state,
        commit=states[0].commit if states else "",
        started=states[0].started if states else None,
        ended=max((s.ended for s in states if s.ended), default=None) if over else None,
        restarts=max((s.restarts for s in states), default=0),
        machines=machines,
    )


def listed_run(folder: Path) -> Run:
    """From this machine's files alone, so at once."""
    if (saved := folders.saved_run(folder)) and saved.ended:
        return saved
    labels = folders.read_record(folder).labels
    parts = [Part(RunFiles(str(folder), n), Client(), from_start=False, pause=0) for n in labels]
    for part in parts:
        part.read_copy()
        if own_part.is_live(part.files):
            part.running = bool(part.state and folders.is_running(part.state))
            part.complete = not part.running
        elif not part.is_current:
            part.problem = "It has not been asked."
    return run_of(folder.name, parts)


def _was_stopped(parts: Sequence[Part]) -> bool:
    """A rank that fails after a stop has been asked for fails because of it."""
    asked, failed = [], []
    for part in parts:
        if (state := part.state) and state.asked and state.stopping_since:
            asked.append(state.stopping_since - part.clock.offset)
        if state and state.failed_at:
            failed.append(state.failed_at - part.clock.offset)
    ended_by_it = any(p.state and p.state.ending != "finished" for p in parts)
    return bool(asked) and ended_by_it and min(asked) <= min(failed, default=float("inf"))


def _machine(part: Part, parts: Sequence[Part]) -> RunMachine:
    state, name = part.state, part.label
    if state and state.ending in _ENDINGS:
        failed = state.ending == "finished" and state.status
        ending = "failed" if failed else cast(RunState, state.ending)
        return RunMachine(name=name, state=ending, status=state.status, reason=state.reason)
    if why := part.out_of_reach:
        others = [other.state.others for other in parts if other.state and other is not part]
        told = next((found[name] for found in others if found.get(name) in _ENDINGS), None)
        if told:
            return RunMachine(name=name, state=cast(RunState, told))
        if state and part.heard:
            when = time.strftime("%H:%M on %d %b", time.localtime(part.heard))
            why += f" It was last heard at {when}, and was running."
        elif any(p.running and p.state and p.state.others.get(name) == "" for p in parts):
            return RunMachine(name=name, state="running")  # as far as the launch scripts know
        return RunMachine(name=name, state="unknown", reason=why, out_of_reach=True)
    if part.running or not (part.complete or state):
        deadline = state and state.deadline and state.deadline - part.clock.offset
        reason, stage = (state.reason, state.stage) if state else ("", "")
        return RunMachine(
            name=name, state="running", reason=reason, stage=stage, deadline=deadline or None
        )
    gone = "Its launch script is gone without a word: it was killed, or the machine restarted."
    return RunMachine(name=name, state="unknown", reason=gone if state else "It has no such run.")
