"""Follows a run on all its machines. Any number of processes may do so, and none has to."""

import asyncio
import signal
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from ...agent.run_files import RunFiles
from ...agent.stopping import Request
from ...base.tasks import cancel_all, together
from ...base.text import listed
from ...model.report import REPORT_FILE
from ...model.run import Run
from . import folders, own_part
from .client import Client, JobState
from .logins import Logins
from .parts import ASK_SECONDS, UNATTENDED_SECONDS, Part
from .summary import run_of

if TYPE_CHECKING:
    from ...pairing.channel import Channel

ABSENT_SECONDS = 60.0
"""For a machine to come back within reach, once the job has ended on all the others."""


Manner = Literal["attached", "look", "unattended"]
"""For a user who stays, for one who only asks, and for nobody."""


class Wishes:
    """What the user has asked for. Any thread and any signal handler may set these."""

    def __init__(self) -> None:
        self.request = Request()
        self.longer = 0.0
        """Seconds to add to a stop's deadline."""
        self.detach = False


class Following:
    def __init__(
        self,
        folder: Path,
        client: Client,
        wishes: Wishes,
        manner: Manner,
        *,
        channels: Mapping[str, "Channel"] | None = None,
        logins: Logins | None = None,
    ) -> None:
        """With `channels`, the run has just been started, and all its output is shown."""
        self.folder, self._client, self._wishes, self._manner = folder, client, wishes, manner
        self._record = folders.read_record(folder)
        self._logins = logins or Logins(client)
        self._pause = pause = UNATTENDED_SECONDS if manner == "unattended" else ASK_SECONDS
        self.parts: list[Part] = []
        for label in self._record.labels:
            files = RunFiles(str(folder), label)
            part = Part(files, client, from_start=channels is not None, pause=pause)
            part.channel = (channels or {}).get(label)
            if login := self._record.logins.get(label):
                part.connect = self._logins.reconnector(login, folder.name, label)
            if not (part.channel or own_part.is_live(files)):
                part.read_copy()
                part.is_known = manner == "look" and part.is_current
            self.parts.append(part)
        self.patience = 0.0 if manner == "look" else ABSENT_SECONDS
        self.judged_elsewhere = False
        self._absent: set[str] = set()
        self._failed: set[Part] = set()
        self._told_at = 0.0
        self._alone_since: float | None = None

    @property
    def has_begun(self) -> bool:
        """The agent of every machine has started its job."""
        return all(
            part.state and (part.has_begun or part.state.ending) and not part.state.status
            for part in self.parts
        )

    async def until(self, enough: Callable[[JobState], bool]) -> JobState:
        """Or until the job has ended."""
        tasks = [asyncio.create_task(part.keep_up()) for part in self.parts]
        try:
            await asyncio.sleep(0)
            state = await self._follow(enough, tasks)
            if state.status is not None:
                await together(part.tell_ending(state) for part in self.parts)
            return state
        finally:
            await cancel_all(tasks)
            if self._manner == "attached":
                folders.attend(self.folder, any_more=False)
            await together(part.channel.close() for part in self.parts if part.channel)
            await self._logins.close()

    async def _follow(
        self, enough: Callable[[JobState], bool], tasks: list["asyncio.Task[None]"]
    ) -> JobState:
        from .reporting import Reporter  # slow to import, so the job and the logins start first

        reporter = Reporter(self.folder, self._record, self._own_first())
        shown: JobState | None = None
        while True:
            for task in filter(asyncio.Task.done, tasks):
                task.result()
            if self._manner == "attached":
                folders.attend(self.folder)
            hung = reporter.judgement.hung and self._record.stop_on_hang
            reporter.frozen |= hung and not any(p.request.signal for p in self.parts)
            reporter.frozen |= reporter.differs  # no rank has work to save
            self._ask(
                Request(signal.SIGTERM, now=reporter.differs) if reporter.frozen else Request()
            )
            for part in self.parts:
                part.cleared = reporter.cleared
            known = all(part.is_known or part.out_of_reach for part in self.parts)
            leaves = self._wishes.detach and all(p.has_all or p.out_of_reach for p in self.parts)
            if leaves or (known and not self.judged_elsewhere):
                run = run_of(self.folder.name, self.parts)
                state = reporter.state(run, final=known and self._is_over(run))
                if known:
                    self._publish(state, shown, saves=not reporter.is_kept)
                shown = state
                if state.status is not None or leaves or enough(state):
                    return state
            await asyncio.sleep(self._pause / 2)

    def _own_first(self) -> list[Part]:
        def is_own(part: Part) -> bool:
            state = folders.read_state(part.files)
            return bool(state and state.host == socket.gethostname() and not part.connect)

        return sorted(self.parts, key=lambda part: not is_own(part))

    def _ask(self, request: Request) -> None:
        """A stop that one machine has been asked for goes to all."""
        wishes, states = self._wishes, [part.state for part in self.parts if part.state]
        allowed = [s.deadline - s.stopping_since for s in states if s.deadline and s.stopping_since]
        if wishes.longer and allowed:
            more, wishes.longer = wishes.longer, 0.0
            wishes.request = wishes.request.plus(Request(wait=max(allowed) + more))
        for each in (wishes.request, *(state.request for state in states)):
            request = request.plus(each)
        for part in self.parts:
            gone = (rank for other in self.parts if other is not part for rank in _gone(other))
            part.request = part.request.plus(request).plus(Request(gone=tuple(gone)))

    def _is_over(self, run: Run) -> bool:
        absent = [part for part in self.parts if not part.complete]
        if any(not part.out_of_reach for part in absent):
            self._alone_since = None
            return False
        unknown = {machine.name for machine in run.machines if machine.state == "unknown"}
        awaited = [p.label for p in absent if p.label in unknown and (p.connect or p.channel)]
        if awaited and self.patience and self._alone_since is None:
            self._alone_since = time.monotonic()
            waits = f"Waiting up to {self.patience:g} s to hear from {listed(awaited)}."
            self._client.on_notice(f"The job has ended on the other machines. {waits}")
        return not awaited or time.monotonic() - (self._alone_since or 0) > self.patience

    def _announce(self) -> None:
        """A launch script tells of a failure itself."""
        for part in self.parts:
            reason = part.out_of_reach if part.connect or part.heard else ""
            if bool(reason) != (part.label in self._absent):
                self._absent ^= {part.label}
                lost = f"{part.label} is out of reach, which stops nothing there. {reason}"
                self._client.on_notice(lost if reason else f"{part.label} answers again.")
            state, working = (
                part.state,
                [p.label for p in self.parts if p.running and p.has_begun and p is not part],
            )
            if state and state.reason and working and not state.others and part not in self._failed:
                self._failed.add(part)
                goes_on = f"The ranks on {listed(working)} may be saving, so they go on"
                self._client.on_notice(f"{state.reason} {goes_on} until they end or wait for it.")

    def _publish(self, state: JobState, before: JobState | None, *, saves: bool) -> None:
        if self._manner == "attached":
            self._announce()
        if before and _essence(state) == _essence(before):
            measured = state.histories is not before.histories
            if measured or state.report.timeline is not before.report.timeline:
                self._client.on_state(state)
            if measured and time.monotonic() - self._told_at > len(self.parts):
                self._tell([part for part in self.parts if not part.connect], state)
            return
        if saves:
            folders.store(self.folder / REPORT_FILE, state.report.to_json())
        self._client.on_state(state)
        self._tell(self.parts, state)

    def _tell(self, parts: list[Part], state: JobState) -> None:
        """Not too often, and without the timeline, which would take bandwidth from the job."""
        self._told_at = time.monotonic()
        for part in parts if state.status is None else ():
            part.told = replace(state, report=replace(state.report, timeline=None))


def _essence(state: JobState) -> object:
    findings = [(f.code, f.severity, f.machine, f.location) for f in state.report.findings]
    machines = [replace(m, deadline=m.deadline and m.deadline // 5) for m in state.run.machines]
    return replace(state.run, machines=tuple(machines), pace=""), findings, state.status


def _gone(part: Part) -> list[int]:
    """The ranks of a machine on which the job has failed. Launch scripts also tell each other."""
    if not (part.state and part.state.ending in ("failed", "stopped")):
        return []
    members = part.seen.snapshot.members if part.seen else ()
    return [-1, *(m.rank for m in members if m.rank is not None and not m.launcher)]
