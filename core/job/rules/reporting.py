"""The report of watch or inspect: findings, a sentence and the timeline."""

import bisect
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from ...agent.engines import ENGINES, RAY
from ...backends.in_a_job import requires_gpu
from ...base.ntstatus import named
from ...base.text import counted, listed
from ...model.evidence import Check
from ...model.findings import Finding
from ...model.job import Entry, Job, Member
from ...model.report import MachineSummary, Report
from ...model.timeline import WARM_UP_STEPS, Call, Timeline
from ...recorder.call_names import NEW_GROUP, TIMED_STEPS
from .restarts import restarts
from .worlds import SETTLE_SECONDS, worlds

_NO_RECORDER = (
    "Only torch's flight recorder shows them. It is turned off, or this torch is older than 2.6, "
    "or has a recorder that unhang does not know."
)


def report_on(
    job: Job, command: str, findings: Sequence[Finding], checks: Sequence[Check] = ()
) -> Report:
    if _lacks_recorder(job):
        checks = [*checks, Check("Waits on a GPU", "not-checked", _NO_RECORDER)]
    return Report(
        command=command,
        summary=summary_of(job, findings),
        machines=tuple(
            MachineSummary(s.name, torch=next((m.torch for m in s.members), ""))
            for s in job.snapshots
        ),
        findings=tuple(findings),
        checks=tuple(checks),
        timeline=_timeline(job),
    )


def _ranks(job: Job) -> list[Member]:
    return [m for s in job.snapshots for m in s.members if not m.launcher and m.stage != "before"]


def _lacks_recorder(job: Job) -> bool:
    """A rank on a GPU made a collective some time ago, and no recorder has shown any."""
    return job.stall > 0 and any(
        requires_gpu(member.backend)
        and not member.collectives
        and member.ending != "vanished"
        and any(
            job.snapshots[member.machine].now - call.entered > SETTLE_SECONDS
            for call in member.calls
            if not call.is_point_to_point and call.name != NEW_GROUP
        )
        for member in _ranks(job)
    )


def _omitted(member: Member) -> int:
    return member.calls[-1].number + 1 - len(member.calls) if member.calls else 0


def _entries(member: Member) -> list[Entry]:
    """The wrappers' calls, and the collectives that only the flight recorder saw."""

    def is_inside_a_call(entry: Entry) -> bool:
        after = bisect.bisect(member.calls, entry.entered, key=lambda call: call.entered)
        return after > 0 and entry.entered <= (member.calls[after - 1].left or math.inf)

    return [*member.calls, *itertools.filterfalse(is_inside_a_call, member.collectives)]


def summary_of(job: Job, findings: Sequence[Finding]) -> str:
    return _summary(job, findings) + " Waits on a GPU are not seen." * _lacks_recorder(job)


def _summary(job: Job, findings: Sequence[Finding]) -> str:
    errors = [finding.code for finding in findings if finding.severity == "error"]
    if errors:
        return f"Found {listed(errors)}."
    statuses = [snapshot.status for snapshot in job.snapshots]
    over = None not in statuses
    after = f", after {counted(count, 'restart')}" if (count := restarts(job)) else ""
    status = f"The job ended with status {listed(named(one or 0) for one in statuses)}{after}."
    warnings = [finding.code for finding in findings if finding.severity == "warning"]
    # A program that has only imported Ray is no node of it.
    processes = (process for snapshot in job.snapshots for process in snapshot.engines)
    engines = {p.engine for p in processes if p.engine != RAY.package or p.address}
    parts = [engine.title for engine in ENGINES if engine.package in engines]
    if not ((ranks := _ranks(job)) or parts or warnings):
        if over:
            return f"{status} No process was seen to call init_process_group."
        if job.stall:
            return "Waiting for the job to call init_process_group."
        if early := len(job.snapshots[0].early):
            return f"Found {counted(early, 'rank')} at work before init_process_group."
        return "No process on this machine was found in a torch.distributed job."
    if ranks:
        parts.insert(0, counted(len({(member.machine, member.pid) for member in ranks}), "rank"))
    seen = listed(parts)
    calls = counted(sum(_omitted(m) + len(_entries(m)) for m in ranks), "call")
    if any(call.turn >= TIMED_STEPS - 1 for m in ranks for call in m.backward_passes[-1:]):
        calls = f"over {calls}"  # DDP's later passes are not recorded
    if warnings:
        found = f"Found {counted(len(warnings), 'warning')}: {listed(warnings)}."
        return f"{status if over else 'No certain fault.'} {found}"
    if over:
        return f"{status} No fault was seen in {seen}{f' and {calls}' * bool(ranks)}."
    so_far = f": {calls} so far" * bool(ranks)
    return f"Watching {seen}{so_far}." if job.stall else f"No fault was seen in {seen}."


def _timeline(job: Job) -> Timeline:
    began = min(snapshot.began for snapshot in job.snapshots)
    ranks = _ranks(job)
    calls = [call for member in ranks for call in _calls(job, member, began)]
    trainer = next((member for member in reversed(ranks) if member.gradient_bytes), None)
    return Timeline(
        calls=tuple(sorted(calls, key=lambda call: call.entered)),
        seconds=round(max(snapshot.now for snapshot in job.snapshots) - began, 6),
        omitted=sum(map(_omitted, ranks)),
        world_size=max((w.size for w in worlds(job) if not w.members[0].launcher), default=None),
        gradient_bytes=trainer.gradient_bytes if trainer else None,
        step_seconds=_step_seconds(trainer) if trainer else None,
        evidence=job,
    )


def _calls(job: Job, member: Member, began: float) -> Iterator[Call]:
    def call(name: str, entered: float, left: float | None, location: str, failed: bool) -> Call:
        left = member.ended if left is None else left
        times = (round(entered - began, 6), None if left is None else round(left - began, 6))
        return Call(member.rank, job.snapshots[member.machine].name, name, *times, location, failed)

    ended = member.ended is not None
    if job.stall or member.stage != "ready":
        failed = ended and member.stage != "ready"
        yield call("init_process_group", member.entered, member.ready, member.location, failed)
    for entry in _entries(member):
        failed = entry.failed or (ended and entry.left is None)
        yield call(entry.name, entry.entered, entry.left, entry.location, failed)


def _step_seconds(member: Member) -> float | None:
    steps = [
        after.entered - before.entered
        for before, after in itertools.pairwise(member.backward_passes)
        if after.turn == before.turn + 1
    ]
    return round(statistics.median(steps[WARM_UP_STEPS:] or steps), 6) if steps else None
