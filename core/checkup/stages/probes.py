"""The stage in which the host has every path probed and measured, and the firewalls read."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from msgspec.structs import replace

from ...base.tasks import together
from ...base.text import listed
from ...diagnosis.blocks import find_blocks
from ...diagnosis.rules.firewalls import needs_by_machine
from ...model import operations as op
from ...model.evidence import Before
from ...model.operations import MachineHandle, OperationFailed
from ...plan.engines import probed_ports
from ...probes.links import measure_links, measure_rdma
from ...probes.survey import NetworkSurvey
from ..state_store import StateStore

RECHECK_INTERVAL = 1.0
PROMPT_PATIENCE = 120.0
"""Long enough to walk to the other machine, and answer its firewall's prompt."""


class ProbeRunner:
    def __init__(self, store: StateStore, handles: Sequence[MachineHandle]) -> None:
        self._store, self._handles = store, handles
        self._survey = NetworkSurvey(handles)

    async def probe(self) -> None:
        store = self._store
        alone = store.situation.alone
        of_engines = probed_ports(store.situation.engines, head=True)
        ports = list(dict.fromkeys([*of_engines, *store.situation.port_preferences]))[:32]
        store.begin("probes", "Testing the port" if alone else "Testing every network path")
        with self._store.recording_crash("probes"):
            async with self._survey.listening(ports) as busy:
                pairs = zip(store.evidence.machines, busy, strict=True)
                store.record(machines=tuple(replace(m, busy_ports=b) for m, b in pairs))
                if not alone:
                    await self._try_connections()
                    await together([self._read_firewalls(), self._review_rules(), self._measure()])
        if loading := [m.label for m in store.evidence.machines if m.torch is None]:
            store.begin("probes", f"Waiting for torch to load on {', '.join(loading)}")

    async def _try_connections(self) -> None:
        s = self._store.situation
        ports = [s.slots[s.master_as_is].port or 0, *s.free_ports(s.master)[:2], s.ephemeral_spare]
        probes = await self._survey.probe(s.evidence, s.master, list(dict.fromkeys(ports)))
        self._store.record(probes=probes, qualities=(), readings=(), rdma_tests=())

    async def _measure(self) -> None:
        s = self._store.situation
        await measure_links(
            self._survey, s.network, s.paths, lambda q: self._store.record(qualities=q)
        )
        s = self._store.situation
        if s.backend.uses_gpus and s.path and s.path.state == "open":
            addresses = [endpoint.address for endpoint in s.path.endpoints]
            tests = await measure_rdma(self._handles, s.machines, s.rdma.links, addresses)
            self._store.record(rdma_tests=tests)

    async def _review_rules(self) -> None:
        found = await together(handle.perform(op.ReviewRules()) for handle in self._handles)
        rules = (replace(rule, machine=index) for index, own in enumerate(found) for rule in own)
        self._store.record(outdated_rules=tuple(rules))

    async def _read_firewalls(self) -> None:
        async def read(index: int) -> None:
            with self._store.recording_crash("firewall reading"):
                found = await self._handles[index].perform(op.ReadFirewall(needs[index]))
                own = (replace(reading, machine=index) for reading in found)
                others = (r for r in self._store.evidence.readings if r.machine != index)
                self._store.record(readings=(*others, *own))

        needs = needs_by_machine(self._store.situation)
        await together(map(read, needs))
        # A reading can show that a silent link is blocked, so that its master port matters too.
        earlier, needs = needs, needs_by_machine(self._store.situation)
        await together(read(index) for index in needs if needs[index] != earlier.get(index))

    async def wait_for_prompts(self, seconds: float) -> None:
        """A firewall drops everything while its prompt is open. That is not yet a fault."""
        store, end = self._store, time.monotonic() + min(seconds, PROMPT_PATIENCE)
        before = set(store.evidence.readings)
        while time.monotonic() < end and not store.evidence.crashes:
            asking = sorted({r.machine for r in store.evidence.readings if r.asking})
            if not asking:
                break
            where = listed(map(store.situation.label, asking))
            store.begin(
                "probes", f"Waiting until you click Allow in the firewall prompt on {where}"
            )
            await asyncio.sleep(RECHECK_INTERVAL)
            await self._read_firewalls()
        if set(store.evidence.readings) != before:
            await self.probe()

    def missed_something(self) -> bool:
        """Real torch may advertise another address than was predicted, or need other ports."""
        s = self._store.situation
        read = {(reading.machine, reading.need) for reading in s.evidence.readings}
        unread = any((i, n) not in read for i, needs in needs_by_machine(s).items() for n in needs)
        return (unread and not s.evidence.crashes) or any(
            s.network.reach(other, index, endpoint.address) == "not-checked"
            for index in range(len(s.machines))
            for endpoint in s.advertised(index)
            for other in s.others(index)
        )

    async def probe_again(self) -> None:
        evidence = self._store.evidence
        before = evidence.before or Before(evidence.probes, evidence.readings)
        self._store.record(before=before)
        await self.probe()

    async def until_open(self) -> bool:
        """Once a script has passed, the master port is left free for the user's own job."""
        while True:
            await asyncio.sleep(RECHECK_INTERVAL)
            probes = (p for block in find_blocks(self._store.situation) for p in block.probes)
            blocked = [p for p in probes if p.outcome != "open"]
            blocked = [p for p in blocked if p.purpose == "data" or not self._store.state.scripts]
            with contextlib.suppress(OperationFailed):
                if blocked and await self._survey.any_opened(blocked):
                    return True
