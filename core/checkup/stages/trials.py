"""The stages in which the host has real torch run: as it is set up, and as planned."""

from collections.abc import Mapping, Sequence

import msgspec

from ...backends import BACKENDS, gpus
from ...base.tasks import together
from ...diagnosis.blocks import stopped_by_a_rule
from ...diagnosis.rules.names import SLOW_LOOKUP
from ...model import codes
from ...model import operations as op
from ...model.operations import MachineHandle, OperationFailed
from ...model.trial import OPTIONAL_RUNG, Rung, Trial, TrialStage
from ...plan.as_is import rank_environments
from ...plan.remedies import Remedy
from ...trial import ladder
from ...trial.across_machines import run_trial, start_patience
from ..state_store import StateStore

_SLOW_LOOKUP_ALLOWANCE = 120.0
"""Each of the store's several look-ups can take ten seconds or more."""
_STOPS_IN: dict[str, TrialStage] = {
    codes.MASTER_PORT_BLOCKED: "store",
    codes.DATA_PORTS_BLOCKED: "init",
}


class TrialRunner:
    def __init__(self, store: StateStore, handles: Sequence[MachineHandle]) -> None:
        self._store, self._handles = store, handles

    async def as_is(self) -> None:
        s = self._store.situation
        trial, master = (
            Trial("as-is", "With your current settings", s.backend.name),
            s.master_as_is,
        )
        reason = "A container does not have its machine's network." if s.walled_in else ""
        if any(finding.code == codes.C10D_NAME_WRONG for finding in self._store.state.findings):
            reason = "torchrun's rendezvous would fail before it starts a rank."
        if not all(machine.torch and machine.torch.version for machine in s.machines):
            reason = "Torch could not be imported on every machine."
        if reason:
            self._store.record_trial(
                msgspec.structs.replace(trial, state="not-checked", reason=reason)
            )
            return
        self._store.begin("as-is", "Testing with your current settings")
        world = sum(len(slot.ranks or [0]) for slot in s.slots)
        known = s.good_endpoint(master) or next(iter(s.advertised(master)), None)
        supplied = known.address if known and not s.alone else "127.0.0.1"
        orders = {}
        for index, machine in enumerate(s.machines):
            # Whatever holds the port may be a running job, which a stray rank would disturb.
            if index == master or not s.busy(master, s.slots[index].port):
                address = supplied if s.alone else machine.variables.get("MASTER_ADDR", supplied)
                ranks = rank_environments(machine, s.slots[index], address)
                busy = index == master and s.busy(master, s.slots[index].port)
                orders[index] = op.RunRanks(trial.backend, ranks[:1] if busy else ranks, world)
        errors = {f.code for f in self._store.state.findings if f.severity == "error"}
        wall = next((stage for code, stage in _STOPS_IN.items() if code in errors), None)
        is_read = bool(wall) and any(stopped_by_a_rule(s))
        await self._run(
            trial, orders, master, explained=bool(errors), wall=wall if is_read else None
        )

    async def plan(self) -> None:
        """The plan turns to gloo when a test that NCCL needs has failed, with every remedy."""
        if self._plans_nccl() and await self._pass_ladder() and not await self._pass_script():
            self._give_up(self._store.evidence.trials[-1])
        if self._store.situation.plan and not self._plans_nccl() and await self._pass_script():
            s = self._store.situation
            if not s.backend.uses_gpus and not any(map(gpus.trouble, s.machines)):
                await self._try_rung("gloo-cuda")

    def _plans_nccl(self) -> bool:
        plan = self._store.situation.plan
        return plan is not None and BACKENDS[plan.backend].uses_gpus

    def _give_up(self, trial: Trial) -> None:
        if trial.state == "failed":
            trials = self._store.evidence.trials
            final = msgspec.structs.replace(trial, final=True)
            self._store.record(trials=tuple(final if t is trial else t for t in trials))

    async def _pass_script(self) -> bool:
        s = self._store.situation
        if not s.plan:
            return False
        self._store.begin("planned", "Running the launch script on every machine")
        title = "With the gloo launch script" if s.obstacle else "With the launch script"
        trial = Trial("planned", title, s.plan.backend, plan_digest=s.plan.digest)
        orders = dict.fromkeys(range(len(s.plan.nodes)), op.RunScript(s.plan.digest))
        await self._run(trial, orders, s.master)
        return self._store.evidence.trials[-1].state == "passed"

    async def _pass_ladder(self) -> bool:
        store = self._store
        store.record(trials=tuple(trial for trial in store.evidence.trials if not trial.rung))
        for rung in ladder.rungs(store.evidence.machines):
            remedies: Sequence[Remedy] = ()
            while not await self._try_rung(rung, remedies) and rung != OPTIONAL_RUNG:
                tried = [trial for trial in store.evidence.trials if trial.rung == rung]
                s = store.situation
                if not (s.plan and self._plans_nccl() and tried and tried[-1].state == "failed"):
                    return False
                if not (remedies := ladder.next_remedies(tried, s, s.plan)):
                    self._give_up(tried[0])
                    return False
        return True

    async def _try_rung(self, rung: Rung, remedies: Sequence[Remedy] = ()) -> bool:
        s = self._store.situation
        if not s.plan:
            return False
        trial = ladder.trial_of(rung, s, remedies)
        self._store.begin("planned", f"Testing {trial.title}")
        await self._run(trial, ladder.orders(trial, s.plan, s), s.master)
        return self._store.evidence.trials[-1].state == "passed"

    async def _run(
        self,
        trial: Trial,
        orders: Mapping[int, op.RunRanks | op.RunScript],
        master: int,
        *,
        explained: bool = False,
        wall: TrialStage | None = None,
    ) -> None:
        lookups = (m.reverse_lookup for m in self._store.evidence.machines)
        slow = any(lookup and lookup.seconds >= SLOW_LOOKUP for lookup in lookups)
        try:
            await run_trial(
                trial,
                self._handles,
                orders,
                self._store.record_trial,
                master=master,
                explained=explained,
                wall=wall,
                slow_lookups=_SLOW_LOOKUP_ALLOWANCE if slow else 0,
                starting=start_patience(self._store.evidence.machines),
            )
        except OperationFailed as error:
            await together(handle.perform(op.StopTrial()) for handle in self._handles)
            self._store.record_trial(
                msgspec.structs.replace(trial, state="not-checked", reason=str(error)[:1000])
            )
