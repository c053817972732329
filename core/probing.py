"""The stage in which the host has every path dialled and measured, and the firewalls read."""

import asyncio
import contextlib
from collections.abc import Sequence

import msgspec

from . import operations as op
from .board import Board
from .diagnosis.blocks import find_blocks
from .diagnosis.firewalls import needs_by_machine
from .evidence import Before
from .probes.links import measure_links
from .probes.survey import Survey
from .remote import Failed, Performer, survived
from .tasks import together

RECHECK_INTERVAL = 1.0


class Probing:
    def __init__(self, board: Board, stations: Sequence[Performer]) -> None:
        self._board, self._stations = board, stations
        self._survey = Survey(stations)

    async def probe(self) -> None:
        board = self._board
        alone = board.situation.alone
        board.begin(
            "probes", "Trying the port" if alone else "Dialling every path between the machines"
        )
        with survived(self._board, "probes"):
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
            with survived(self._board, "firewall reading"):
                found = await self._stations[index].perform(op.ReadFirewall(needs[index]))
                own = (msgspec.structs.replace(reading, machine=index) for reading in found)
                others = (r for r in self._board.evidence.readings if r.machine != index)
                self._board.record(readings=(*others, *own))

        needs = needs_by_machine(self._board.situation)
        await together(map(read, needs))

    def missed_something(self) -> bool:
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

    async def probe_again(self) -> None:
        evidence = self._board.evidence
        before = evidence.before or Before(evidence.dials, evidence.readings)
        self._board.record(before=before)
        await self.probe()

    async def until_open(self) -> bool:
        """Once a script has passed, the master port is left free for the user's own job."""
        while True:
            await asyncio.sleep(RECHECK_INTERVAL)
            dials = [dial for block in find_blocks(self._board.situation) for dial in block.dials]
            shut = [d for d in dials if d.outcome != "open"]
            shut = [d for d in shut if d.purpose == "data" or not self._board.state.scripts]
            with contextlib.suppress(Failed):
                if shut and await self._survey.any_opened(shut):
                    return True
