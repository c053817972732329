"""The host's work once the machines are paired: the order of the stages."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ..base.tasks import first_of, together
from ..model import operations as op
from ..model.operations import MachineHandle
from .stages.probes import ProbeRunner
from .stages.sweep import run_sweep
from .stages.trials import TrialRunner
from .state_store import StateStore


class HostRun:
    def __init__(
        self, store: StateStore, handles: Sequence[MachineHandle], wait: float = 0
    ) -> None:
        """`wait` is the longest that the user wants to wait for someone on another machine."""
        self._store, self._handles, self._wait = store, handles, wait
        self._probes, self._trials = ProbeRunner(store, handles), TrialRunner(store, handles)
        self.retest = asyncio.Event()
        self.sweep_wanted, self.sweep_cancelled = asyncio.Event(), asyncio.Event()

    async def check_up(self) -> None:
        """Tests the current settings, and then the launch script."""
        self.retest.clear()
        self._store.record(trials=(), before=None, crashes=(), sweep=None)
        if len({machine.system for machine in self._store.evidence.machines}) > 1:
            return
        await together([self._load_torch(), self._look_up_c10d_master(), self._probes.probe()])
        if self._probes.missed_something():
            await self._probes.probe()
        await self._probes.wait_for_prompts(self._wait)
        await self._trials.as_is()
        with self._store.recording_crash("firewall fix"):
            if any(await together(handle.perform(op.OfferFix()) for handle in self._handles)):
                await self._probes.probe_again()
        await self._trials.plan()

    async def serve_requests(
        self, firewall_changed: asyncio.Event, conclude: Callable[[], None]
    ) -> None:
        """After the verdict: test again on request, and go on by itself once a firewall opens."""
        while True:
            requests = (self.retest, firewall_changed, self.sweep_wanted)
            await first_of(*(request.wait() for request in requests), self._probes.until_open())
            if self.retest.is_set():
                for index, handle in enumerate(self._handles):
                    now = await handle.perform(op.Describe())
                    self._update(index, adapters=now.adapters, rdma=now.rdma)
                await self.check_up()
            elif self.sweep_wanted.is_set():
                await self.sweep()
            else:
                firewall_changed.clear()
                await self._probes.probe_again()
                if not self._store.state.scripts:
                    await self._trials.plan()
            conclude()

    async def sweep(self) -> None:
        """A retest stops it."""
        await run_sweep(
            self._store,
            self._handles,
            lambda: first_of(self.sweep_cancelled.wait(), self.retest.wait()),
        )
        self.sweep_wanted.clear()

    def _update(self, index: int, **facts: object) -> None:
        machines = list(self._store.evidence.machines)
        machines[index] = replace(machines[index], **facts)
        self._store.record(machines=tuple(machines))

    async def _load_torch(self) -> None:
        async def load(index: int) -> None:
            self._update(index, torch=await self._handles[index].perform(op.DescribeTorch()))

        await together(map(load, range(len(self._handles))))

    async def _look_up_c10d_master(self) -> None:
        machines = self._store.evidence.machines
        if any(machine.c10d for machine in machines):
            question = op.LookUp(min(machine.c10d_address for machine in machines))
            for index, handle in enumerate(self._handles):
                self._update(index, c10d_master=await handle.perform(question))
