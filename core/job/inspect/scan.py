"""Finds every job on this machine, and applies the rules to it once."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Iterator, Sequence

import psutil
from msgspec.structs import replace

from ...agent.engines import RAY
from ...base.tasks import in_thread, together
from ...base.text import counted
from ...model.evidence import Check
from ...model.findings import MAX_EXCERPTS, Excerpt
from ...model.job import MAX_MEMBERS, Job, MachineSnapshot, Member
from ...model.report import Report
from ...systems.other_processes import file_of, has_own_network
from ...systems.program import runs_own_module
from ..rules.judge import judge
from ..rules.reporting import report_on
from ..rules.worlds import SETTLE_SECONDS
from .choosing import one_job
from .engines import await_attempts, engine_processes
from .excerpts import read_excerpts, with_code
from .locks import build_lock
from .network import survey
from .processes import SeenProcess, list_processes
from .ranks import as_early, as_launcher, as_member, identify, is_launcher, number, shares_sockets
from .ras import ask_ras
from .sampling import sample
from .stacks import find_py_spy
from .store import can_ask

_START_IS_WITHIN = 1.0
"""Seconds. Linux tells when a process began no more exactly."""


def inspect_jobs(pid: int | None = None) -> Report:
    """With `pid`, only the job that this process has started or is a part of."""
    return asyncio.run(_inspect(pid))


async def _inspect(pid: int | None) -> Report:
    processes, hidden = list_processes()
    by_pid = {seen.pid: seen for seen in processes}
    candidates = [
        s
        for s in processes
        if s.torch and not (s.parent in by_pid and shares_sockets(s, by_pid[s.parent]))
    ][:MAX_MEMBERS]
    py_spy = find_py_spy()
    sampled = [s for s in processes if s.torch and (s in candidates or s.engine)][:MAX_MEMBERS]
    await together([sample(sampled, py_spy), in_thread(lambda: await_attempts(processes))])
    engines = list(engine_processes(processes))[:MAX_MEMBERS]
    serving = {process.pid for process in engines if process.engine != RAY.package}
    members = list(_members(candidates, processes))
    said = ask_ras(members)
    # Once a server's groups have formed, the rules for engines know its waits better.
    members = [
        replace(m, nccl_says=said.get(m.pid, ()))
        for m in members
        if m.pid not in serving or m.stage != "ready" or said.get(m.pid)
    ]
    early = list(_early([s for s in candidates if s.pid not in serving], members, processes))
    snapshot = MachineSnapshot(
        name=socket.gethostname(),
        members=tuple(members),
        engines=tuple(engines),
        early=tuple(early),
        locks=tuple(filter(None, (build_lock(seen, processes) for seen in sampled))),
    )
    if pid is not None:
        snapshot = one_job(snapshot, pid, by_pid)
    members = list(snapshot.members)
    snapshot = replace(snapshot, starting=_starting(members, processes))
    if members:
        snapshot = identify(await survey(snapshot, members), processes)
    code = dict.fromkeys(e for m in snapshot.members for e in _code_of(m, by_pid[m.pid].process))
    job = Job((replace(snapshot, excerpts=tuple(code)[:MAX_EXCERPTS]),), stall=0.0)
    findings = [with_code(finding, job) for finding in judge(job)]
    return report_on(
        job, "inspect", findings, list(_not_checked(snapshot, sampled, hidden, py_spy))
    )


def _code_of(member: Member, process: psutil.Process) -> tuple[Excerpt, ...]:
    """None from a container, in which the same path may be another file."""
    with contextlib.suppress(psutil.Error, OSError):
        if os.path.samefile(project := process.cwd(), file_of(member.pid, project)):
            return read_excerpts([member], project, process.create_time() + _START_IS_WITHIN)
    return ()


def _members(
    candidates: Sequence[SeenProcess], processes: Sequence[SeenProcess]
) -> Iterator[Member]:
    parents = {seen.parent for seen in processes}
    for seen in candidates:
        if is_launcher(seen, processes):
            member = None if seen.pid in parents else as_launcher(seen)
        else:
            member = as_member(seen, candidates)
            if member and member.stage == "unknown" and seen.pid in parents:
                member = member if seen.sockets else None  # it only started the ranks
        if member:
            yield member


def _early(
    candidates: Sequence[SeenProcess], members: Sequence[Member], processes: Sequence[SeenProcess]
) -> Iterator[Member]:
    """Neither what has started a rank nor what a rank has started, which share its variables."""
    by_pid, ranks = {seen.pid: seen for seen in candidates}, {member.pid for member in members}

    def has_own_rank(seen: SeenProcess) -> bool:
        parent = by_pid.get(seen.parent)
        return not parent or parent.variables.get("RANK") != seen.variables.get("RANK")

    starters = {m.parent for m in members} | {s.parent for s in candidates if has_own_rank(s)}
    for seen in filter(has_own_rank, candidates):
        if seen.pid not in ranks | starters and not is_launcher(seen, processes):
            yield from filter(None, [as_early(seen)])


def _starting(members: Sequence[Member], processes: Sequence[SeenProcess]) -> tuple[int, ...]:
    """Processes that look like the ranks, and have not come to init."""
    pids = {pid for member in members for pid in (member.pid, member.parent)}
    ranks = [s for s in processes if any(m.pid == s.pid and m.stage != "ready" for m in members)]
    ports = {member.port for member in members}
    # The siblings of a rank this young may not have been there when the processes were listed.
    young = [s.pid for s in ranks if s.age < SETTLE_SECONDS]
    return tuple(young) + tuple(
        s.pid
        for s in processes
        if s.pid not in pids and not any(shares_sockets(s, rank) for rank in ranks)
        if not runs_own_module(s.arguments)
        if ("RANK" in s.variables and number(s.variables.get("MASTER_PORT")) in ports - {None})
        or any((r.parent, r.arguments[:2]) == (s.parent, s.arguments[:2]) for r in ranks)
    )


def _not_checked(
    snapshot: MachineSnapshot, candidates: Sequence[SeenProcess], hidden: int, py_spy: str | None
) -> Iterator[Check]:
    members = snapshot.members
    if any(process.engine != RAY.package for process in snapshot.engines):
        yield Check("A completion", "not-checked", "`inspect` sends no request to a server.")
    if hidden:
        others = counted(hidden, "Python process", "Python processes")
        reason = f"unhang is not allowed to read {others}. Those in a container need root."
        yield Check("Other users' processes", "not-checked", reason)
    if any(seen.stack is None for seen in candidates):
        reason = (
            "py-spy could not read every process. It may need root or administrator rights."
            if py_spy
            else "py-spy is not installed. It shows each rank's call, line and arguments."
        )
        yield Check("Stacks", "not-checked", reason)
    if any(member.port and not can_ask(member.torch) for member in members):
        yield Check("The store", "not-checked", "Asking a store older than torch 2.2 is unsafe.")
    elif any(member.port and has_own_network(member.pid) for member in members):
        reason = (
            "A rank has a network of its own, as in a container. Run `unhang inspect` in there."
        )
        yield Check("The store", "not-checked", reason)
