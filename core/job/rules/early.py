"""What only `inspect` sees: ranks that have not come to init, and waits for a build's lock."""

from collections.abc import Iterator

from ...base.quoting import sh
from ...model import codes
from ...model.findings import Finding, Fix
from ...model.job import Job, MachineSnapshot
from .worlds import stack_lines


def early_findings(job: Job) -> Iterator[Finding]:
    for index, snapshot in enumerate(job.snapshots):
        stale = list(_stale_locks(snapshot, index))
        yield from stale or _idle_before_init(snapshot, index)


def _stale_locks(snapshot: MachineSnapshot, index: int) -> Iterator[Finding]:
    ranks = {member.pid: member for member in (*snapshot.members, *snapshot.early)}
    for lock in {lock.path: lock for lock in snapshot.locks if not lock.held}.values():
        who, member = f"process {lock.pid}", ranks.get(lock.pid)
        older = ["The file is older than the process."] if lock.older else []
        yield Finding(
            codes.BUILD_LOCK_STALE,
            "error" if lock.older else "warning",
            snapshot.name,
            f"Process {lock.pid} waits for another process to build an extension of torch, but "
            f"none on this machine holds the lock {lock.path}. An interrupted build has left it.",
            (*older, *(stack_lines(who, member) if member else ())),
            Fix(
                "Unless another machine shares that folder and is building there, delete the "
                "file and start the job again.",
                (f"rm {sh(lock.path)}",),
            ),
            index,
            (member and member.place) or None,
        )


def _idle_before_init(snapshot: MachineSnapshot, index: int) -> Iterator[Finding]:
    building = {lock.pid for lock in snapshot.locks}
    idle = [m for m in snapshot.early if not m.busy and m.pid not in building]
    for member in {member.place: member for member in reversed(idle)}.values():
        who = f"process {member.pid}" if member.rank is None else f"rank {member.rank}"
        where = f" at {member.place}" if member.place else ""
        yield Finding(
            codes.RANK_SLOW,
            "warning",
            snapshot.name,
            f"{who.capitalize()} has not called init_process_group, and waits{where}.",
            tuple(stack_lines(who, member)),
            Fix("Check what it waits for there, such as a lock, a download or a prompt."),
            index,
            member.place or None,
        )
