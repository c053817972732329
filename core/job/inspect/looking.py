"""One look at every job on this machine."""

import asyncio
import contextlib
import functools
import socket
import time
from collections.abc import Iterator, Sequence

import psutil

from ...evidence import Check
from ...report import Report
from ...tasks import in_thread, together
from ...text import counted
from ..judge import judge
from ..model import MAX_MEMBERS, Job, Member, Station
from ..reporting import report_on
from ..worlds import SETTLE_SECONDS
from .members import as_launcher, as_member, identify, is_launcher, number, shares_sockets
from .network import survey
from .sightings import BUSY_SHARE, Sighting, sight_processes
from .stacks import find_py_spy, read_stack
from .store import can_ask

SECOND_LOOK_SECONDS = 0.3
"""Long enough to tell a process that waits from one that works."""


def inspect_jobs() -> Report:
    return asyncio.run(_inspect())


async def _inspect() -> Report:
    everyone, hidden = sight_processes()
    by_pid = {sighting.pid: sighting for sighting in everyone}
    candidates = [
        s
        for s in everyone
        if s.torch and not (s.parent in by_pid and shares_sockets(s, by_pid[s.parent]))
    ][:MAX_MEMBERS]
    py_spy = find_py_spy()
    await together(in_thread(functools.partial(_look_twice, s, py_spy)) for s in candidates)
    members = list(_members(candidates, everyone))
    station = Station(
        name=socket.gethostname(), members=tuple(members), starting=_starting(members, everyone)
    )
    if members:
        station = identify(await survey(station, members), everyone)
    job = Job((station,), stall=0.0)
    return report_on(job, "inspect", judge(job), list(_gaps(members, candidates, hidden, py_spy)))


def _look_twice(sighting: Sighting, py_spy: str | None) -> None:
    with contextlib.suppress(psutil.Error, OSError):
        began, used = time.monotonic(), sum(sighting.process.cpu_times()[:2])
        first = read_stack(py_spy, sighting.pid) if py_spy else None
        time.sleep(max(0.0, began + SECOND_LOOK_SECONDS - time.monotonic()))
        used = sum(sighting.process.cpu_times()[:2]) - used
        sighting.busy = used > BUSY_SHARE * (time.monotonic() - began)
        sighting.stack = first
        in_time = time.monotonic() - began < 2 * SECOND_LOOK_SECONDS
        if py_spy and in_time and (first is None or first.call not in ("", "init_process_group")):
            sighting.stack = read_stack(py_spy, sighting.pid) or first
            sighting.steady = sighting.stack == first
        elif first:
            sighting.steady = not sighting.busy


def _members(candidates: Sequence[Sighting], everyone: Sequence[Sighting]) -> Iterator[Member]:
    parents = {sighting.parent for sighting in everyone}
    for sighting in candidates:
        if is_launcher(sighting):
            member = None if sighting.pid in parents else as_launcher(sighting)
        else:
            member = as_member(sighting, candidates)
            if member and member.stage == "unknown" and sighting.pid in parents:
                member = member if sighting.sockets else None  # it only started the ranks
        if member:
            yield member


def _starting(members: Sequence[Member], everyone: Sequence[Sighting]) -> tuple[int, ...]:
    """Processes that look like the ranks, and have not come to init."""
    pids = {pid for member in members for pid in (member.pid, member.parent)}
    ranks = [s for s in everyone if any(m.pid == s.pid and m.stage != "ready" for m in members)]
    ports = {member.port for member in members}
    # The siblings of a rank this young may not have been there when the processes were listed.
    young = [s.pid for s in ranks if s.age < SETTLE_SECONDS]
    return tuple(young) + tuple(
        s.pid
        for s in everyone
        if s.pid not in pids and not any(shares_sockets(s, rank) for rank in ranks)
        if ("RANK" in s.variables and number(s.variables.get("MASTER_PORT")) in ports - {None})
        or any((r.parent, r.arguments[:2]) == (s.parent, s.arguments[:2]) for r in ranks)
    )


def _gaps(
    members: Sequence[Member], candidates: Sequence[Sighting], hidden: int, py_spy: str | None
) -> Iterator[Check]:
    if hidden:
        others = counted(hidden, "Python process", "Python processes")
        yield Check("Other users' processes", "not-checked", f"No right to look into {others}.")
    if any(sighting.stack is None for sighting in candidates):
        reason = (
            "py-spy could not read every process. It may need root or administrator rights."
            if py_spy
            else "Install py-spy to see each rank's call, line and arguments."
        )
        yield Check("Stacks", "not-checked", reason)
    if any(member.port and not can_ask(member.torch) for member in members):
        yield Check("The store", "not-checked", "Before torch 2.2, asking could disturb it.")
