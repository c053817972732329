"""`JobRun`: the one engine behind `run`, `status`, `attach`, `stop`, `host --` and the window."""

import asyncio
import dataclasses
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from ...agent.stopping import LONGER_SECONDS, Request
from ...base.tasks import first_of
from ...model.job import checked_stall
from ...model.options import Options
from ...project.variables import named_variables
from . import starting
from .client import Cancelled, Client, JobState, RunOptions
from .following import Following, Manner, Wishes
from .logins import Logins
from .order import typed_order

T = TypeVar("T")

LOOK_SECONDS = 3
"""For SSH to connect, when one look is wanted."""


class JobRun:
    """Call one of the blocking methods once. The requests may come from any thread meanwhile.

    Each returns the last state. Its `status` is None if the job still runs.
    """

    def __init__(self, client: Client) -> None:
        self._client, self._wishes = client, Wishes()
        self.folder: Path | None = None
        """The run's, once it has been started."""

    def stop(self, number: int = signal.SIGTERM, *, wait: float = 0.0, now: bool = False) -> None:
        """One signal on every machine, and time to save."""
        self._wishes.request = self._wishes.request.plus(Request(int(number), wait, now))

    def wait_longer(self) -> None:
        self._wishes.longer = LONGER_SECONDS

    def detach(self) -> None:
        """The job goes on."""
        self._wishes.detach = True

    @property
    def is_stopping(self) -> bool:
        return bool(self._wishes.request.signal)

    def start(self, options: RunOptions) -> JobState:
        """On every machine, over SSH."""
        checked_stall(options.stall)
        named, command = named_variables(options.env, options.command)
        options = dataclasses.replace(options, command=command)
        order, remotes = starting.prepare(options, self._client)

        async def run() -> JobState:
            logins = Logins(self._client, may_install=options.ssh_install)
            try:
                work = starting.over_ssh(order, named, remotes, options, self._client, logins)
                started = await self._unless_cancelled(work)
            except BaseException:
                await logins.close()
                raise
            following = self._following(started, logins)
            return await following.until(lambda _: options.detach and following.has_begun)

        return asyncio.run(run())

    def start_here(self, options: RunOptions, cwd: Path) -> JobState:
        """On this machine alone, as the command is."""
        order = typed_order(options.command, cwd)

        async def run() -> JobState:
            started = await starting.alone(order, options, self._client, cwd)
            return await self._following(started).until(lambda _: False)

        return asyncio.run(run())

    def start_paired(self, pairing: Options, options: RunOptions) -> JobState:
        """Without SSH. Each machine runs the command that was typed on it."""
        from . import paired

        paired.check(pairing)
        named, command = named_variables((), options.command)
        order = typed_order(command, Path())

        async def run() -> JobState:
            meeting = paired.meet(pairing, order, named, options, self._client)
            started, host = await self._unless_cancelled(meeting)
            following = self._following(started)
            if host:
                return await paired.follow_host(host, started.label, following, self._client)
            return await following.until(lambda _: False)

        return asyncio.run(run())

    def attach(self, folder: Path, *, patient: bool = True) -> JobState:
        """With patience, it waits a while for a machine that is out of reach."""
        return self._follow(folder, "attached", patient=patient)

    def look(self, folder: Path) -> JobState:
        """The state as it is now."""
        return self._follow(folder, "look", patient=False)

    def _follow(self, folder: Path, manner: Manner, *, patient: bool) -> JobState:
        async def run() -> JobState:
            logins = Logins(self._client, connect_seconds=None if patient else LOOK_SECONDS)
            following = Following(folder, self._client, self._wishes, manner, logins=logins)
            following.patience *= patient
            return await following.until(lambda _: manner == "look")

        self.folder = folder
        return asyncio.run(run())

    def _following(self, started: starting.Started, logins: Logins | None = None) -> Following:
        self.folder = folder = started.folder
        return Following(
            folder, self._client, self._wishes, "attached", channels=started.channels, logins=logins
        )

    async def _unless_cancelled(self, work: Coroutine[Any, Any, T]) -> T:
        async def cancelled() -> NoReturn:
            while not (self._wishes.request.signal or self._wishes.detach):
                await asyncio.sleep(0.05)
            raise Cancelled("The job was not started.")

        return await first_of(work, cancelled())
