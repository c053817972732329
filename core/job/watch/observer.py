"""Puts together this machine's evidence: the ranks' records, and what the system says of them."""

import asyncio
import contextlib
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from msgspec.structs import replace

from ...model.job import MAX_MEMBERS, MachineSnapshot, Member
from ...systems.processes import is_alive
from ..inspect.excerpts import read_excerpts
from ..inspect.network import survey
from ..inspect.processes import BUSY_SHARE, is_helper, is_python
from .crashes import with_crash
from .process_ids import ProcessIds
from .ras_queries import RasQueries
from .records import clock, has_paused, read_record
from .servers import ServerObserver
from .teardown import IdleRank

SURVEY_SECONDS = 1.0
"""How long a rank is in init before its store is asked, and then between the questions."""
TRAFFIC_BYTES_A_SECOND = 100_000
MAX_CALLS = 20_000
"""Of all members together."""
MAX_ENDED = 64
"""Of the records of groups that are over, how many are kept."""


@dataclass
class _Tracked:
    member: Member
    process: psutil.Process | None
    alive_at: float
    used: float = 0.0
    final: bool = False
    idle: IdleRank | None = None


class Observer:
    def __init__(self, folder: Path | None, root: int) -> None:
        self._folder, self._root = folder, root
        self._ids = ProcessIds(root)
        self._tracked: dict[Path, _Tracked] = {}
        self._snapshot = MachineSnapshot(name=socket.gethostname(), began=clock(), now=clock())
        self._surveyed = 0.0
        self._ras = RasQueries()
        self._servers = ServerObserver(root)
        self._project, self._began = os.curdir, time.time()
        with contextlib.suppress(psutil.Error, OSError):
            self._project = psutil.Process(root).cwd()
        self._received = _bytes_received()

    def processes(self) -> list[psutil.Process]:
        """The ranks that are still running, even if their parent has gone."""
        return [t.process for t in self._tracked.values() if t.process and is_alive(t.process)]

    def is_progressing(self) -> bool:
        """Every rank keeps making calls. This costs a hundredth of `observe`."""
        live = [path for path, tracked in self._tracked.items() if not tracked.member.ending]
        return bool(live) and not any(map(has_paused, live))

    def observe(self, status: int | None) -> MachineSnapshot:
        now, before = clock(), self._snapshot
        seconds = max(now - before.now, 0.01)
        for path in self._folder.glob("*.rank") if self._folder else ():
            self._read(path, now, seconds, self._ids.delay if status is None else 0.0)
        self._forget_oldest()
        self._look_at_idle_ranks(now)
        received, self._received = self._received, _bytes_received()
        snapshot = replace(
            before,
            now=now,
            members=(members := self._ras.told(self._members(), now)),
            excerpts=read_excerpts(members, self._project, self._began),
            traffic=self._received - received > TRAFFIC_BYTES_A_SECOND * seconds,
            status=status,
            engines=before.engines if status is not None else self._servers.observe(now),
        )
        self._snapshot = self._survey(replace(snapshot, starting=self._starting(snapshot)))
        return self._snapshot

    def _read(self, path: Path, now: float, seconds: float, delay: float) -> None:
        tracked = self._tracked.get(path)
        if tracked and tracked.final:
            return
        process = (
            tracked.process if tracked else self._ids.process(int(path.name.partition("-")[0]))
        )
        alive = is_alive(process)  # before the record, which is then whole
        if (member := read_record(path)) is None:
            return
        if tracked is None:
            tracked = self._tracked[path] = _Tracked(member, process, member.entered)
        if process and alive:
            with contextlib.suppress(psutil.Error, OSError):
                used, tracked.used = tracked.used, sum(process.cpu_times()[:2])
                working = tracked.used - used > BUSY_SHARE * seconds
                suspended = process.status() == psutil.STATUS_STOPPED if not working else False
                member = replace(
                    member, busy=member.busy or working, computes=working, suspended=suspended
                )
            tracked.alive_at = now
        elif delay and now - tracked.alive_at < delay:
            alive = True
        elif not member.ending:
            last = max([tracked.alive_at, *(call.entered for call in member.calls[-1:])])
            # It ended at some time since. The early bound keeps a finished group from overlapping
            # the next, and the late one keeps a rank in init with those that came meanwhile.
            ended = last if member.stage == "ready" else clock()
            member = replace(
                with_crash(member, path.parent),
                ending="vanished",
                ended=ended,
                suspended=tracked.member.suspended,
            )
        known = tracked.member
        failed = any(call.failed for call in member.calls[-1:])
        works = member.busy and member.still_seconds > SURVEY_SECONDS and not failed
        tracked.member = replace(
            self._ids.as_known_here(member),
            resolved=known.resolved,
            connecting=known.connecting,
            worked_at=(works and member.place) or known.worked_at,
        )
        tracked.final = not alive

    def _look_at_idle_ranks(self, now: float) -> None:
        in_order = sorted(self._tracked.values(), key=lambda tracked: tracked.member.entered)
        for tracked in {tracked.member.pid: tracked for tracked in in_order}.values():
            member = tracked.member
            lingers = member.ending and not (tracked.final or member.launcher)
            if lingers and not (member.computes or member.suspended):
                tracked.idle = tracked.idle or IdleRank(now)
                tracked.member = tracked.idle.describe(member, now)
            else:
                tracked.idle = None

    def _forget_oldest(self) -> None:
        ended = sorted((t.member.ended, p) for p, t in self._tracked.items() if t.member.ended)
        for _, path in ended[:-MAX_ENDED]:
            del self._tracked[path]
            with contextlib.suppress(OSError):
                path.unlink()

    def _members(self) -> tuple[Member, ...]:
        members = sorted((t.member for t in self._tracked.values()), key=lambda m: m.entered)
        share = MAX_CALLS // max(len(members), 1)
        return tuple(
            replace(m, calls=m.calls[-share:], collectives=m.collectives[-share:])
            for m in members[-MAX_MEMBERS:]
        )

    def _starting(self, snapshot: MachineSnapshot) -> tuple[int, ...]:
        """The job's Python processes that have started no rank, and are not waiting in init."""
        live = [
            member for member in snapshot.members if not member.ending and member.stage != "before"
        ]
        if snapshot.status is not None or (live and all(m.stage == "ready" for m in live)):
            return ()
        if not live:
            return (self._root,)
        # A rank that is still in an earlier group may come to the new one.
        moved_on = {m.pid for m in live if m.stage != "ready"}
        earlier = {(m.port, m.meeting) for m in snapshot.members if m.ending and m.pid in moved_on}
        taken = {m.pid for m in live if m.stage != "ready" or (m.port, m.meeting) not in earlier}
        spawners = {m.parent for m in live if m.spawned == sum(o.parent == m.parent for o in live)}
        with contextlib.suppress(psutil.Error, OSError):
            root = psutil.Process(self._root)
            processes = [root, *root.children(recursive=True)]
            for process in self.processes():
                if process.pid in taken:
                    taken |= {ancestor.pid for ancestor in process.parents()}
            return tuple(p.pid for p in processes if p.pid not in taken and _may_join(p, spawners))
        return snapshot.starting

    def _survey(self, snapshot: MachineSnapshot) -> MachineSnapshot:
        joining = [m for m in snapshot.members if m.stage in ("store", "backend")]
        due = [
            m
            for m in joining
            if (m.resolved is None if m.ending else snapshot.now - m.entered > SURVEY_SECONDS)
        ]
        if not joining:
            return replace(snapshot, stores=())
        if not due or (snapshot.status is None and snapshot.now - self._surveyed < SURVEY_SECONDS):
            return snapshot
        surveyed = asyncio.run(survey(snapshot, due))
        self._surveyed = clock()
        by_key = {(member.pid, member.entered): member for member in surveyed.members}
        for tracked in self._tracked.values():
            member = tracked.member
            tracked.member = by_key.get((member.pid, member.entered), member)
        # A store that has gone with its rank 0 is remembered as it last answered.
        stores = {(s.address, s.port): s for s in snapshot.stores}
        for store in surveyed.stores:
            waiting = any(m.port == store.port and not m.ending for m in due)
            if waiting or (store.address, store.port) not in stores:
                stores[store.address, store.port] = store
        return replace(surveyed, stores=tuple(stores.values())[-MAX_ENDED:])


def _may_join(process: psutil.Process, full_spawners: set[int]) -> bool:
    try:
        arguments = process.cmdline()
        if arguments[:1] == ["sleep"]:  # a shell script that starts a rank later
            return True
        helper = is_helper(arguments) or process.ppid() in full_spawners
        return is_alive(process) and is_python(process) and not helper
    except (psutil.Error, OSError):
        return is_alive(process)  # what cannot be read is not ruled out


def _bytes_received() -> int:
    with contextlib.suppress(OSError, RuntimeError):
        return sum(adapter.bytes_recv for adapter in psutil.net_io_counters(pernic=True).values())
    return 0
