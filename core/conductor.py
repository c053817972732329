"""The host's work once the machines are paired: the order of the stages."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence

import msgspec

from . import operations as op
from .board import Board
from .diagnosis.blocks import find_blocks
from .diagnosis.firewalls import needs_by_machine
from .diagnosis.names import SLOW_LOOKUP
from .evidence import Before
from .probes.links import measure_links
from .probes.survey import Survey
from .remote import Failed, Performer
from .tasks import first_of, together
from .trial import ladder
from .trial.as_is import rank_environments
from .trial.conduct import conduct, start_patience
from .trial.model import Rung, Trial
from .worth.conduct import conduct_sweep

RECHECK_INTERVAL = 1.0
_SLOW_LOOKUP_ALLOWANCE = 120.0
"""Each of the store's several look-ups can take ten seconds or more."""


class Conductor:
    def __init__(self, board: Board, stations: Sequence[Performer]) -> None:
        self._board, self._stations = board, stations
        self._survey = Survey(stations)
        self.retest = asyncio.Event()
        self.firewall_changed = asyncio.Event()
        self.sweep_wanted, self.sweep_cancelled = asyncio.Event(), asyncio.Event()

    async def examine(self) -> None:
        """Reproduce, then cure."""
        self.retest.clear()
        self._board.record(trials=(), before=None, crashes=(), sweep=None)
        if len({machine.system for machine in self._board.evidence.machines}) > 1:
            return
        await together([self._load_torch(), self._probe()])
        if self._unprobed_advertisement():
            await self._probe()
        await self._try_as_is()
        with self._survives("firewall fix"):
            if any(await together(station.perform(op.OfferFix()) for station in self._stations)):
                await self._probe_again()
        await self.try_plan()

    async def attend(self, conclude: Callable[[], None]) -> None:
        """After the verdict: test again on request, and go on by itself once a firewall opens."""
        while True:
            requests = (self.retest, self.firewall_changed, self.sweep_wanted)
            await first_of(*(request.wait() for request in requests), self._until_open())
            if self.retest.is_set():
                await self._describe_again()
                await self.examine()
            elif self.sweep_wanted.is_set():
                await self.sweep()
            else:
                self.firewall_changed.clear()
                await self._probe_again()
                if not self._board.state.scripts:
                    await self.try_plan()
            conclude()

    async def sweep(self) -> None:
        """It gives way to a retest."""
        await conduct_sweep(
            self._board,
            self._stations,
            lambda: first_of(self.sweep_cancelled.wait(), self.retest.wait()),
        )
        self.sweep_wanted.clear()

    @contextlib.contextmanager
    def _survives(self, name: str) -> Iterator[None]:
        try:
            yield
        except Failed as error:
            self._board.crashed(name, error)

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

    async def _probe(self) -> None:
        board = self._board
        alone = board.situation.alone
        board.begin(
            "probes", "Trying the port" if alone else "Dialling every path between the machines"
        )
        with self._survives("probes"):
            async with self._survey.listening(board.situation.port_preferences) as busy:
                pairs = zip(board.evidence.machines, busy, strict=True)
                board.record(
                    machines=tuple(msgspec.structs.replace(m, busy_ports=b) for m, b in pairs)
                )
                if not alone:
                    await self._dial()
                    await together([self._read_firewalls(), self._measure()])
        if loading := [m.label for m in board.evidence.machines if m.torch is None]:
            board.begin("probes", f"Waiting for torch to load on {', '.join(loading)}")

    async def _dial(self) -> None:
        s = self._board.situation
        ports = [s.seats[s.master_as_is].port or 0, *s.free_ports(s.master)[:2], s.ephemeral_spare]
        dials = await self._survey.dial(s.evidence, s.master, list(dict.fromkeys(ports)))
        self._board.record(dials=dials, qualities=(), readings=())

    async def _measure(self) -> None:
        s = self._board.situation
        await measure_links(
            self._survey, s.network, s.paths, lambda q: self._board.record(qualities=q)
        )

    async def _read_firewalls(self) -> None:
        async def read(index: int) -> None:
            with self._survives("firewall reading"):
                found = await self._stations[index].perform(op.ReadFirewall(needs[index]))
                own = (msgspec.structs.replace(reading, machine=index) for reading in found)
                others = (r for r in self._board.evidence.readings if r.machine != index)
                self._board.record(readings=(*others, *own))

        needs = needs_by_machine(self._board.situation)
        await together(map(read, needs))

    def _unprobed_advertisement(self) -> bool:
        """Real torch may advertise another address than was predicted, or need other ports."""
        s = self._board.situation
        read = {(reading.machine, reading.need) for reading in s.evidence.readings}
        unread = any((i, n) not in read for i, needs in needs_by_machine(s).items() for n in needs)
        return (unread and not s.evidence.crashes) or any(
            s.network.reach(other, index, endpoint.address) == "not-checked"
            for index in range(len(s.machines))
            for endpoint in s.advertised(index)
            for other in s.others(index)
        )

    async def _probe_again(self) -> None:
        evidence = self._board.evidence
        before = evidence.before or Before(evidence.dials, evidence.readings)
        self._board.record(before=before)
        await self._probe()

    async def _until_open(self) -> bool:
        """Once a script has passed, the master port is left free for the user's own job."""
        while True:
            await asyncio.sleep(RECHECK_INTERVAL)
            dials = [dial for block in find_blocks(self._board.situation) for dial in block.dials]
            shut = [d for d in dials if d.outcome != "open"]
            shut = [d for d in shut if d.purpose == "data" or not self._board.state.scripts]
            with contextlib.suppress(Failed):
                if shut and await self._survey.any_opened(shut):
                    return True

    async def _try_as_is(self) -> None:
        s = self._board.situation
        trial, master = Trial("as-is", "As is", s.backend_as_is), s.master_as_is
        if not all(machine.torch and machine.torch.version for machine in s.machines):
            reason = "Torch could not be imported on every machine."
            self._board.record_trial(
                msgspec.structs.replace(trial, state="not-checked", reason=reason)
            )
            return
        self._board.begin("as-is", "Trying the job as it is set up")
        world = sum(len(seat.ranks or [0]) for seat in s.seats)
        known = s.good_endpoint(master) or next(iter(s.advertised(master)), None)
        supplied = known.address if known and not s.alone else "127.0.0.1"
        orders = {}
        for index, machine in enumerate(s.machines):
            # Whatever holds the port may be a running job, which a stray rank would disturb.
            if index == master or not s.busy(master, s.seats[index].port):
                address = supplied if s.alone else machine.variables.get("MASTER_ADDR", supplied)
                ranks = rank_environments(machine, s.seats[index], address)
                busy = index == master and s.busy(master, s.seats[index].port)
                orders[index] = op.RunRanks(trial.backend, ranks[:1] if busy else ranks, world)
        explained = any(finding.severity == "error" for finding in self._board.state.findings)
        await self._conduct(trial, orders, master, explained=explained)

    async def try_plan(self) -> None:
        plan = self._board.situation.plan
        if not plan or (plan.backend == "nccl" and not await self._climb()):
            return
        if plan := self._board.situation.plan:
            self._board.begin("planned", "Running the launch script on every machine")
            trial = Trial("planned", "As planned", plan.backend, plan_digest=plan.digest)
            orders = dict.fromkeys(range(len(plan.nodes)), op.RunScript(plan.digest))
            await self._conduct(trial, orders, self._board.situation.master)

    async def _climb(self) -> bool:
        """False when a layer that NCCL needs has failed, with every remedy too."""
        for rung in ladder.TITLES:
            for remedy in ("", *ladder.REMEDIES.get(rung, ())):
                if await self._try_rung(rung, remedy):
                    break
            else:
                if rung != "gloo":
                    return False
        return True

    async def _try_rung(self, rung: Rung, remedy: str) -> bool:
        s = self._board.situation
        ports = [next(iter(s.free_ports(index)), 0) for index in range(len(s.machines))]
        if not s.plan or not (orders := ladder.orders(rung, s.plan, ports, remedy)):
            return True
        title = ladder.TITLES[rung] + (f", with {remedy}=1" if remedy else "")
        self._board.begin("planned", f"Trying {title}")
        trial = Trial("rung", title, ladder.backend_of(rung), rung=rung, remedy=remedy)
        await self._conduct(trial, orders, s.master)
        return self._board.evidence.trials[-1].state == "passed"

    async def _conduct(
        self,
        trial: Trial,
        orders: dict[int, op.RunRanks] | dict[int, op.RunScript],
        master: int,
        *,
        explained: bool = False,
    ) -> None:
        lookups = (m.reverse_lookup for m in self._board.evidence.machines)
        slow = any(lookup and lookup.seconds >= SLOW_LOOKUP for lookup in lookups)
        try:
            await conduct(
                trial,
                self._stations,
                orders,
                self._board.record_trial,
                master=master,
                explained=explained,
                slow_lookups=_SLOW_LOOKUP_ALLOWANCE if slow else 0,
                starting=start_patience(self._board.evidence.machines),
            )
        except Failed as error:
            await together(station.perform(op.StopTrial()) for station in self._stations)
            self._board.record_trial(
                msgspec.structs.replace(trial, state="not-checked", reason=str(error)[:1000])
            )
