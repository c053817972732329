"""The host's side of the probes: who listens, and who dials what, all at once."""

import contextlib
import itertools
import secrets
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
_RECHECKED = 128
_ROUND_TRIPS = 400
"""A machine's share. At 1% loss, about eight of them need a resend."""


class Survey:
    def __init__(self, stations: Sequence[Performer]) -> None:
        self._stations = stations
        self._tokens = [secrets.token_hex(16) for _ in stations]
        self._listening: list[Listening] = []

    @contextlib.asynccontextmanager
    async def listening(self, ports: Sequence[int]) -> AsyncIterator[list[tuple[BusyPort, ...]]]:
        """Yields the ports that each machine found busy."""
        pairs = zip(self._stations, self._tokens, strict=True)
        self._listening = await together(s.perform(Listen(tuple(ports), t)) for s, t in pairs)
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
            targets = tuple(Target(a, port, self._tokens[t]) for t, a, port, _ in wanted)
            results = await self._stations[source].perform(Knock(targets))
            return [
                Dial(source, *what, **msgspec.structs.asdict(result))
                for what, result in zip(wanted, results, strict=False)
            ]

        return tuple(itertools.chain(*await together(map(dial_from, range(len(self._stations))))))

    async def any_opened(self, shut: Sequence[Dial]) -> bool:
        """Dial again only what was shut."""

        async def knock(dial: Dial) -> bool:
            assert dial.target is not None
            listening = self._listening[dial.target]
            if dial.port not in (*listening.master_ports, *listening.data_ports):
                return False
            results = await self._stations[dial.source].perform(Knock((self._target(dial),)))
            return any(result.outcome == "open" for result in results)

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

    async def _stop(self) -> None:
        await together(station.perform(StopListening()) for station in self._stations)

    def _target(self, dial: Dial) -> Target:
        assert dial.target is not None
        return Target(dial.address, dial.port, self._tokens[dial.target])

    def _wanted(
        self, evidence: Evidence, source: int, master: int, master_ports: Sequence[int]
    ) -> Iterator[tuple[int, str, int, Purpose]]:
        for target, listening in enumerate(self._listening):
            if target == source:
                continue
            ports = [port for port in master_ports if port in listening.master_ports]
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
