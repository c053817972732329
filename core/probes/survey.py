"""The host's side of the probes: who listens, and who dials what, all at once."""

import asyncio
import contextlib
import itertools
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence

import msgspec

from ..addresses import is_loopback, needs_scope
from ..evidence import Evidence
from ..machine.adapters import reachable_addresses
from ..machine.advertised import gloo_address, gloo_interfaces, nccl_endpoints
from ..machine.model import BusyPort
from ..operations import (
    MAX_TARGETS,
    Flood,
    Knock,
    Listen,
    Listening,
    Measure,
    StopListening,
    Target,
)
from ..remote import Failed, Performer
from ..tasks import together
from .model import Dial, Purpose, Quality
from .neighbours import adapter_towards

_ADDRESSES_AN_ADAPTER = 4
_MEASURING_ATTEMPTS = 3
"""The lossiest links are the ones on which a measurement breaks off."""
_CALM_ROUNDS = 3
"""In which nothing opens, where there is a sign of a limit on new connections."""
_REST = 1.0
"""After such a round, for the limit to admit a few connections again."""
_RECHECKED = 128
_ROUND_TRIPS = 400
"""A machine's share. At 1% loss, about eight of them need a resend."""


class Survey:
    def __init__(self, stations: Sequence[Performer]) -> None:
        self._stations = stations
        self._tokens = [secrets.token_hex(16) for _ in stations]
        self._ports: tuple[int, ...] = ()
        self._listening: list[Listening] = []

    @contextlib.asynccontextmanager
    async def listening(self, ports: Sequence[int]) -> AsyncIterator[list[tuple[BusyPort, ...]]]:
        """Yields the ports that each machine found busy."""
        self._ports = tuple(ports)
        await self._listen()
        try:
            yield [answer.busy for answer in self._listening]
        except Failed:
            await self._stop()
            raise
        await self._stop()

    async def dial(
        self, evidence: Evidence, master: int, master_ports: Sequence[int]
    ) -> tuple[Dial, ...]:
        async def dial_from(source: int) -> list[Dial]:
            wanted = list(self._wanted(evidence, source, master, master_ports))[:MAX_TARGETS]
            return await self._knock([Dial(source, *what, "dropped") for what in wanted])

        bursts = await together(map(dial_from, range(len(self._stations))))
        return await self._dial_calmly(list(itertools.chain(*bursts)))

    async def _dial_calmly(self, dials: Sequence[Dial]) -> tuple[Dial, ...]:
        """Makes the unanswered dials again, one an address at a time, for as long as some open.

        A limit on new connections shuts out a burst of dials, and lets a job through.
        """
        waiting: dict[tuple[int, str], list[Dial]] = defaultdict(list)
        for dial in (dial for dial in dials if dial.outcome == "dropped"):
            waiting[dial.source, dial.address].append(dial)
        opened: dict[Dial, Dial] = {}
        passed = {
            (d.source, d.address) for d in dials if (d.purpose, d.outcome) == ("data", "open")
        }
        patchy = any(waiting[link][0].purpose == "data" for link in passed & waiting.keys())
        fruitless = 0
        while fruitless < (_CALM_ROUNDS if opened or patchy else 1) and any(waiting.values()):
            if opened or patchy:
                # New listeners: the old ones would go on answering, and use up the limit.
                await self._listen()
                await asyncio.sleep(_REST if fruitless else 0)
            fruitless += 1
            queues = [queue for queue in waiting.values() if queue]
            answers = await together(self._knock(queue[:1]) for queue in queues)
            for queue, answer in zip(queues, answers, strict=True):
                if answer and answer[0].outcome == "open":
                    opened[queue.pop(0)], fruitless = answer[0], 0
        return tuple(opened.get(dial, dial) for dial in dials)

    async def any_opened(self, shut: Sequence[Dial]) -> bool:
        """Dial again only what was shut."""

        async def knock(dial: Dial) -> bool:
            assert dial.target is not None
            listening = self._listening[dial.target]
            if dial.port not in (*listening.master_ports, *listening.data_ports):
                return False
            return any(again.outcome == "open" for again in await self._knock([dial]))

        async with self.listening(list({dial.port for dial in shut if dial.purpose == "master"})):
            return any(await together(map(knock, shut[:_RECHECKED])))

    async def measure(self, dial: Dial) -> Quality:
        """Latency, loss and packet size, in both directions of a connection that opened."""
        assert dial.target is not None and dial.source_address
        share = max(48, _ROUND_TRIPS // (len(self._stations) - 1))
        quality = Quality(dial.source, dial.target, dial.address, dial.source_address)
        for _ in range(_MEASURING_ATTEMPTS):
            with contextlib.suppress(Failed):
                measured = await self._stations[dial.source].perform(
                    Measure(self._target(dial), share)
                )
                return msgspec.structs.replace(quality, **msgspec.structs.asdict(measured))
        return quality

    async def flood(self, dial: Dial, *, outward: bool) -> tuple[float, ...]:
        with contextlib.suppress(Failed):
            return await self._stations[dial.source].perform(Flood(self._target(dial), outward))
        return ()

    async def _knock(self, dials: Sequence[Dial]) -> list[Dial]:
        """Makes these dials, which are all one machine's, and fills in how they went."""
        if not dials:
            return []
        station = self._stations[dials[0].source]
        results = await station.perform(Knock(tuple(map(self._target, dials))))
        return [
            msgspec.structs.replace(dial, **msgspec.structs.asdict(result))
            for dial, result in zip(dials, results, strict=False)
        ]

    async def _listen(self) -> None:
        pairs = zip(self._stations, self._tokens, strict=True)
        self._listening = await together(s.perform(Listen(self._ports, t)) for s, t in pairs)

    async def _stop(self) -> None:
        await together(station.perform(StopListening()) for station in self._stations)

    def _target(self, dial: Dial) -> Target:
        assert dial.target is not None
        return Target(dial.address, dial.port, self._tokens[dial.target])

    def _wanted(
        self, evidence: Evidence, source: int, master: int, master_ports: Sequence[int]
    ) -> Iterator[tuple[int, str, int, Purpose]]:
        for target, listening in enumerate(self._listening):
            ports = [port for port in master_ports if port in listening.master_ports]
            if target == source:  # rank 0 is a client of its own store
                own = _own_addresses(evidence, master) if source == master else []
                yield from ((target, address, port, "master") for address in own for port in ports)
                continue
            # Several diallers share the samples between them.
            data = (
                listening.data_ports[source % 2 :: 2]
                if len(self._listening) > 3
                else listening.data_ports
            )
            for address in plausible_addresses(evidence, source, target, master):
                yield from ((target, address, port, "data") for port in data)
                # With two machines, either might be made the master.
                if target == master or len(self._listening) == 2:
                    yield from ((target, address, port, "master") for port in ports)


def _own_addresses(evidence: Evidence, master: int) -> list[str]:
    machine = evidence.machines[master]
    named = machine.master_name.addresses[:4] if machine.master_name else ()
    dialled = plausible_addresses(evidence, int(master == 0), master, master)
    own = (a for a in (*named, *dialled) if is_loopback(a) or machine.adapter_of(a))
    return [address for address in dict.fromkeys(own) if not needs_scope(address)]


def plausible_addresses(evidence: Evidence, source: int, target: int, master: int) -> list[str]:
    """The target's addresses that could lead to it, and those that its settings name."""
    dialler, machine = evidence.machines[source], evidence.machines[target]
    likely = []
    for adapter in machine.adapters:
        for address in reachable_addresses([adapter])[:_ADDRESSES_AN_ADAPTER]:
            if adapter.kind != "virtual" or adapter_towards(address, dialler.adapters):
                likely.append(address)
    named = [
        *(address for address in evidence.met_at if machine.adapter_of(address)),
        *(gloo_address(machine, name).address for name in gloo_interfaces(machine) or [""]),
        *(endpoint.address for endpoint in nccl_endpoints(machine) if machine.gpus),
        gloo_address(machine, machine.wishes.interface or "").address,
        evidence.choices.path[target].address if evidence.choices.path else None,
        *(dialler.master_name.addresses[:4] if dialler.master_name and target == master else ()),
    ]
    return [
        address
        for address in dict.fromkeys([*named, *likely])
        if address and not (is_loopback(address) or needs_scope(address))
        if not dialler.adapter_of(address)
    ]
