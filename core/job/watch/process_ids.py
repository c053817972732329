"""Finding a job's processes by the ids that they know, which differ in a container."""

import contextlib

import psutil
from msgspec.structs import replace

from ...agent.relay.process_ids import ids_of
from ...model.job import Member

RELAY_SECONDS = 2.0
"""The last lines of a record may leave a container so long after its rank has ended."""


class ProcessIds:
    def __init__(self, root: int) -> None:
        self._root, self._in_container = root, len(ids_of(root)) > 1
        self._known: dict[int, int] = {}
        self.delay = RELAY_SECONDS if self._in_container else 0.0

    def process(self, pid: int) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error, OSError, KeyError):
            if not self._in_container:
                return psutil.Process(pid)
            relay = psutil.Process(self._root).parent()  # It adopts ranks whose parent has gone.
            for process in relay.children(recursive=True) if relay else ():
                self._known.update(dict.fromkeys(ids_of(process.pid)[-1:], process.pid))
            return psutil.Process(self._known[pid])
        return None

    def as_known_here(self, member: Member) -> Member:
        pid, parent = (self._known.get(pid, pid) for pid in (member.pid, member.parent))
        return replace(member, pid=pid, parent=parent)
