"""The stages in which the host has real torch run: as it is set up, and as planned."""

from collections.abc import Sequence

import msgspec

from . import operations as op
from .board import Board
from .diagnosis.names import SLOW_LOOKUP
from .remote import Failed, Performer
from .tasks import together
from .trial import ladder
from .trial.as_is import rank_environments
from .trial.conduct import conduct, start_patience
from .trial.model import Rung, Trial

_SLOW_LOOKUP_ALLOWANCE = 120.0
"""Each of the store's several look-ups can take ten seconds or more."""


class Trying:
    def __init__(self, board: Board, stations: Sequence[Performer]) -> None:
        self._board, self._stations = board, stations

    async def as_is(self) -> None:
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

    async def plan(self) -> None:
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
