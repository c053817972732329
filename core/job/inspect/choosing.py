"""One job of the several on a machine."""

from collections.abc import Container

import psutil
from msgspec.structs import replace

from ...base.errors import BadInput
from ...model.job import MachineSnapshot


def one_job(snapshot: MachineSnapshot, pid: int, pythons: Container[int]) -> MachineSnapshot:
    """All that this process has started, with their siblings and the ranks that they meet."""
    try:
        own = {pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))}
    except psutil.Error:
        raise BadInput(f"There is no process {pid} on this machine.") from None
    ranks = (*snapshot.members, *snapshot.early)
    launchers = {m.parent for m in ranks if m.pid in own and m.parent in pythons}  # not a shell
    own |= {m.pid for m in ranks if m.parent in launchers}
    places = {(m.port, m.meeting) for m in snapshot.members if m.pid in own}
    own |= {m.pid for m in snapshot.members if (m.port, m.meeting) in places}
    servers = {process.server for process in snapshot.engines if process.pid in own}
    own |= {process.pid for process in snapshot.engines if process.server in servers}
    chosen = replace(
        snapshot,
        members=tuple(member for member in snapshot.members if member.pid in own),
        early=tuple(member for member in snapshot.early if member.pid in own),
        engines=tuple(process for process in snapshot.engines if process.pid in own),
        locks=tuple(lock for lock in snapshot.locks if lock.pid in own),
    )
    if not (chosen.members or chosen.early or chosen.engines):
        raise BadInput(f"Process {pid} is in no job that can be seen. Leave it out to list all.")
    return chosen
