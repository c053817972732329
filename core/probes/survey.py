"""The host's side of the probes: who listens, and who connects to what, all at once."""

import asyncio
import contextlib
import itertools
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Container, Iterator, Sequence

from msgspec.structs import asdict, replace

from ..backends import NCCL
from ..backends.gloo import gloo_address, gloo_interfaces
from ..base.addresses import is_loopback, needs_scope
from ..base.tasks import together
from ..model import operations as op
from ..model.evidence import Evidence
from ..model.machine import BusyPort, adapter_towards, reachable_addresses
from ..model.operations import MachineHandle, OperationFailed
from ..model.probes import Probe, Purpose, Quality
from ..plan.engines import advertised_by_engines, engines_of, probed_ports

_ADDRESSES_PER_ADAPTER = 4
_MEASURING_ATTEMPTS = 3
"""The lossiest links are the ones on which a measurement fails."""
_MAX_FAILED_ROUNDS = 3
"""In which nothing opens, where there is a sign of a limit on new connections."""
_PAUSE = 1.0
"""After such a round, for the limit to admit a few connections again."""
_RECHECKED = 128
_ROUND_TRIPS = 400
"""A machine's share. At 1% loss, about eight of them need a resend."""


class NetworkSurvey:
    def __init__(self, handles: Sequence[MachineHandle]) -> None:
        self._handles = handles
        self._tokens = [secrets.token_hex(16) for _ in handles]
        self._ports: tuple[int, ...] = ()
        self._listening: list[op.Listening] = []

    @contextlib.asynccontextmanager
    async def listening(self, ports: Sequence[int]) -> AsyncIterator[list[tuple[BusyPort, ...]]]:
        """Yields the ports that each machine found busy."""
        self._ports = tuple(ports)
        await self._listen()
        try:
            yield [answer.busy for answer in self._listening]
        except OperationFailed:
            await self._stop()
            raise
        await self._stop()

    async def probe(
        self, evidence: Evidence, master: int, master_ports: Sequence[int]
    ) -> tuple[Probe, ...]:
        async def probe_from(source: int) -> list[Probe]:
            wanted = list(self._wanted(evidence, source, master, master_ports))[: op.MAX_TARGETS]
            return await self._connect([Probe(source, *what, "dropped") for what in wanted])

        bursts = await together(map(probe_from, range(len(self._handles))))
        return tuple(itertools.chain(*bursts))

    async def probe_slowly(
        self, probes: Sequence[Probe], by_a_rule: Container[Probe]
    ) -> tuple[Probe, ...]:
        """Repeats the unanswered probes, one at a time per address, for as long as some open.

        A limit on new connections blocks a burst of probes, and lets a job through. That cannot
        help those that are stopped `by_a_rule`.
        """
        waiting: dict[tuple[int, str], list[Probe]] = defaultdict(list)
        for probe in (probe for probe in probes if probe.outcome == "dropped"):
            waiting[probe.source, probe.address].append(probe)
        waiting = {link: queue for link, queue in waiting.items() if queue[0] not in by_a_rule}
        opened: dict[Probe, Probe] = {}
        passed = {
            (p.source, p.address) for p in probes if (p.purpose, p.outcome) == ("data", "open")
        }
        partly_open = any(waiting[link][0].purpose == "data" for link in passed & waiting.keys())
        failed_rounds = 0
        while failed_rounds < (_MAX_FAILED_ROUNDS if opened or partly_open else 1) and any(
            waiting.values()
        ):
            if opened or partly_open:
                # New listeners: the old ones would go on answering, and use up the limit.
                await self._listen()
                await asyncio.sleep(_PAUSE if failed_rounds else 0)
            failed_rounds += 1
            queues = [queue for queue in waiting.values() if queue]
            answers = await together(self._connect(queue[:1]) for queue in queues)
            for queue, answer in zip(queues, answers, strict=True):
                if answer and answer[0].outcome == "open":
                    opened[queue.pop(0)], failed_rounds = answer[0], 0
        return tuple(opened.get(probe, probe) for probe in probes)

    async def any_opened(self, blocked: Sequence[Probe]) -> bool:
        """Repeats only these probes."""

        async def connect(probe: Probe) -> bool:
            assert probe.target is not None
            listening = self._listening[probe.target]
            is_listening = probe.port in (*listening.master_ports, *listening.data_ports)
            return is_listening and any(p.outcome == "open" for p in await self._connect([probe]))

        ports = {probe.port for probe in blocked if probe.purpose != "data"}
        async with self.listening(list(ports)):
            return any(await together(map(connect, blocked[:_RECHECKED])))

    async def measure(self, probe: Probe) -> Quality:
        """Latency, loss and packet size, in both directions of a connection that opened."""
        assert probe.target is not None and probe.source_address
        share = max(48, _ROUND_TRIPS // (len(self._handles) - 1))
        quality = Quality(probe.source, probe.target, probe.address, probe.source_address)
        operation = op.Measure(self._target(probe), share)
        for _ in range(_MEASURING_ATTEMPTS):
            with contextlib.suppress(OperationFailed):
                measured = await self._handles[probe.source].perform(operation)
                return replace(quality, **asdict(measured))
        return quality

    async def throughput(self, probe: Probe, *, outward: bool) -> tuple[float, ...]:
        operation = op.MeasureThroughput(self._target(probe), outward)
        with contextlib.suppress(OperationFailed):
            return await self._handles[probe.source].perform(operation)
        return ()

    async def _connect(self, probes: Sequence[Probe]) -> list[Probe]:
        """Runs these probes, which are all one machine's, and fills in their outcomes."""
        if not probes:
            return []
        handle = self._handles[probes[0].source]
        results = await handle.perform(op.Connect(tuple(map(self._target, probes))))
        return [replace(p, **asdict(result)) for p, result in zip(probes, results, strict=False)]

    async def _listen(self) -> None:
        pairs = zip(self._handles, self._tokens, strict=True)
        self._listening = await together(h.perform(op.Listen(self._ports, t)) for h, t in pairs)

    async def _stop(self) -> None:
        await together(handle.perform(op.StopListening()) for handle in self._handles)

    def _target(self, probe: Probe) -> op.Target:
        assert probe.target is not None
        return op.Target(probe.address, probe.port, self._tokens[probe.target])

    def _wanted(
        self, evidence: Evidence, source: int, master: int, master_ports: Sequence[int]
    ) -> Iterator[tuple[int, str, int, Purpose]]:
        for target, listening in enumerate(self._listening):
            ports = [port for port in master_ports if port in listening.master_ports]
            if target == source:  # rank 0 is a client of its own store
                own = _own_addresses(evidence, master) if source == master else []
                yield from ((target, address, port, "master") for address in own for port in ports)
                continue
            # With many machines, each connects to half of the ports.
            step = 2 if len(self._listening) > 3 else 1
            data = listening.data_ports[source % step :: step]
            fixed = probed_ports(engines_of(evidence.machines), head=target == master)
            of_engines = [port for port in fixed if port in listening.master_ports]
            for address in plausible_addresses(evidence, source, target, master):
                yield from ((target, address, port, "data") for port in data)
                yield from ((target, address, port, "engine") for port in of_engines)
                # With two machines, either might be made the master.
                if target == master or len(self._listening) == 2:
                    yield from ((target, address, port, "master") for port in ports)


def _own_addresses(evidence: Evidence, master: int) -> list[str]:
    machine = evidence.machines[master]
    named = machine.master_name.addresses[:4] if machine.master_name else ()
    tried = plausible_addresses(evidence, int(master == 0), master, master)
    own = (a for a in (*named, *tried) if is_loopback(a) or machine.adapter_of(a))
    return [address for address in dict.fromkeys(own) if not needs_scope(address)]


def plausible_addresses(evidence: Evidence, source: int, target: int, master: int) -> list[str]:
    """The target's addresses that could lead to it, and those that its settings name."""
    caller, machine = evidence.machines[source], evidence.machines[target]
    likely = []
    for adapter in machine.adapters:
        for address in reachable_addresses([adapter])[:_ADDRESSES_PER_ADAPTER]:
            if adapter.kind != "virtual" or adapter_towards(address, caller.adapters):
                likely.append(address)
    named = [
        *(address for address in evidence.met_at if machine.adapter_of(address)),
        *(gloo_address(machine, name).address for name in gloo_interfaces(machine) or [""]),
        *(endpoint.address for endpoint in NCCL.endpoints(machine) if machine.gpus),
        *advertised_by_engines(evidence.machines, target),
        gloo_address(machine, machine.preferences.interface or "").address,
        evidence.choices.path[target].address if evidence.choices.path else None,
        *(caller.master_name.addresses[:4] if caller.master_name and target == master else ()),
    ]
    return [
        address
        for address in dict.fromkeys([*named, *likely])
        if address and not (is_loopback(address) or needs_scope(address))
        if not caller.adapter_of(address)
    ]
