"""torchrun's restarts. It meets the other machines again for each."""

from collections import Counter

from msgspec.structs import replace

from ...model.job import Job, MachineSnapshot


def restarts(job: Job) -> int:
    meetings = Counter((m.machine, m.pid) for s in job.snapshots for m in s.members if m.launcher)
    return max(meetings.values(), default=1) - 1


def latest_attempt(job: Job) -> Job:
    """What it has recovered from is no fault. A job that fails in the end is judged whole."""
    if not restarts(job) or any(snapshot.status for snapshot in job.snapshots):
        return job
    return replace(job, snapshots=tuple(map(_since_restart, job.snapshots)))


def _since_restart(snapshot: MachineSnapshot) -> MachineSnapshot:
    began = max((member.entered for member in snapshot.members if member.launcher), default=0.0)
    kept = (m for m in snapshot.members if m.entered >= began or not m.ending)
    return replace(snapshot, members=tuple(kept))
