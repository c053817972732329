"""The stage in which the host has every path probed and measured, and the firewalls read."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Sequence

from msgspec.structs import replace

from ...base.grouping import grouped
from ...base.tasks import together
from ...base.text import listed
from ...diagnosis.blocks import find_blocks, stopped_by_a_rule
from ...diagnosis.rules.firewalls import needs_by_machine
from ...diagnosis.situation import Situation
from ...model import operations as op
from ...model.evidence import Before
from ...model.firewall import Reading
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
        burst = await self._survey.probe(s.evidence, s.master, list(dict.fromkeys(ports)))
        so_far = replace(s.evidence, probes=burst, readings=())  # not shown: more may yet open
        if any(probe.outcome == "dropped" for probe in burst):
            so_far = replace(so_far, readings=await self._read_needed(Situation(so_far)))
        stopped = {*stopped_by_a_rule(Situation(so_far))} if so_far.readings else ()
        probes = await self._survey.probe_slowly(burst, stopped)
        readings = so_far.readings if probes == burst else ()
        self._store.record(probes=probes, qualities=(), readings=readings, rdma_tests=())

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

    async def _read_needed(self, s: Situation, *, again: bool = False) -> tuple[Reading, ...]:
        """All readings, after asking the machines whose needs have changed."""

        async def read(index: int) -> None:
            with self._store.recording_crash("firewall reading"):
                found = await self._handles[index].perform(op.ReadFirewall(needs[index]))
                readings[index] = [replace(reading, machine=index) for reading in found]

        needs, readings = needs_by_machine(s), grouped(s.evidence.readings, lambda r: r.machine)
        known = {index: tuple(r.need for r in own) for index, own in readings.items()}
        await together(read(index) for index in needs if again or needs[index] != known.get(index))
        return tuple(itertools.chain(*readings.values()))

    async def _read_firewalls(self, *, again: bool = False) -> None:
        # A reading can show that a silent link is blocked, so that its master port matters too.
        for anew in again, False:
            self._store.record(readings=await self._read_needed(self._store.situation, again=anew))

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
            await self._read_firewalls(again=True)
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
