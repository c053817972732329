"""The host's work once the machines are paired: the order of the stages."""

import asyncio
from collections.abc import Callable, Sequence

import msgspec

from . import operations as op
from .board import Board
from .probing import Probing
from .remote import Performer, survived
from .tasks import first_of, together
from .trying import Trying
from .worth.conduct import conduct_sweep


class Conductor:
    def __init__(self, board: Board, stations: Sequence[Performer]) -> None:
        self._board, self._stations = board, stations
        self._probing, self._trying = Probing(board, stations), Trying(board, stations)
        self.retest = asyncio.Event()
        self.sweep_wanted, self.sweep_cancelled = asyncio.Event(), asyncio.Event()

    async def examine(self) -> None:
        """Reproduce, then cure."""
        self.retest.clear()
        self._board.record(trials=(), before=None, crashes=(), sweep=None)
        if len({machine.system for machine in self._board.evidence.machines}) > 1:
            return
        await together([self._load_torch(), self._probing.probe()])
        if self._probing.missed_something():
            await self._probing.probe()
        await self._trying.as_is()
        with survived(self._board, "firewall fix"):
            if any(await together(station.perform(op.OfferFix()) for station in self._stations)):
                await self._probing.probe_again()
        await self._trying.plan()

    async def attend(self, firewall_changed: asyncio.Event, conclude: Callable[[], None]) -> None:
        """After the verdict: test again on request, and go on by itself once a firewall opens."""
        while True:
            requests = (self.retest, firewall_changed, self.sweep_wanted)
            await first_of(*(request.wait() for request in requests), self._probing.until_open())
            if self.retest.is_set():
                await self._describe_again()
                await self.examine()
            elif self.sweep_wanted.is_set():
                await self.sweep()
            else:
                firewall_changed.clear()
                await self._probing.probe_again()
                if not self._board.state.scripts:
                    await self._trying.plan()
            conclude()

    async def sweep(self) -> None:
        """It gives way to a retest."""
        await conduct_sweep(
            self._board,
            self._stations,
            lambda: first_of(self.sweep_cancelled.wait(), self.retest.wait()),
        )
        self.sweep_wanted.clear()

    def _update(self, index: int, **facts: object) -> None:
        machines = list(self._board.evidence.machines)
        machines[index] = msgspec.structs.replace(machines[index], **facts)
        self._board.record(machines=tuple(machines))

    async def _describe_again(self) -> None:
        for index, station in enumerate(self._stations):
            self._update(index, adapters=(await station.perform(op.Describe())).adapters)

    async def _load_torch(self) -> None:
        async def load(index: int) -> None:
            self._update(index, torch=await self._stations[index].perform(op.DescribeTorch()))

        await together(map(load, range(len(self._stations))))
