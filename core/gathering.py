"""Pairing as a stage of the checkup: the invitation, and an account of what is not working."""

import asyncio
import time
from collections.abc import Sequence

import msgspec

from .addresses import is_loopback, with_port
from .board import Board
from .diagnosis.unpaired import is_obstructed, own_needs
from .evidence import Unpaired
from .launch import quoting
from .machine.adapters import reachable_addresses
from .machine.model import Machine
from .machine.ports import busy_ports
from .machine.system import SYSTEM
from .pairing.code import Code
from .pairing.meeting import Meeting
from .pairing.peers import PORTS
from .probes.model import Dial, Knocked
from .probes.neighbours import with_neighbours
from .probes.probe_worker import source_address
from .program import command_there
from .state import Invitation
from .station import Station
from .tasks import first_of, in_thread
from .trial.as_is import expects_rank_0, seat_alone

QUIET = 5.0
"""After this long without contact, say what has been tried."""
AFTER_ANNOUNCEMENT = 1.5
"""Two sides that hear each other pair at once, unless something is in the way."""
_REVIEW_INTERVAL = 1.0
_POLL = 0.05


def invitation(code: Code, machine: Machine, meeting: Meeting) -> Invitation:
    quote = quoting.powershell if machine.system == "windows" and not code.nameplate else quoting.sh
    command = f"{command_there()} join {quote(code.text)}"
    own = reachable_addresses(machine.adapters)
    named = [a for a in (machine.master_name.addresses if machine.master_name else ()) if a in own]
    if address := next(iter([*named, *own]), None):
        unusual = meeting.port and meeting.port != PORTS["host"]
        command += f" --peer {with_port(address, meeting.port or 0) if unusual else address}"
    return Invitation(code.text, command)


async def with_master_port_tried(machine: Machine, *, hosting: bool) -> Machine:
    """Before pairing takes it. An old job on the one open port also keeps the machines apart."""
    port = seat_alone(machine, 1).port
    if not (port and expects_rank_0(machine, hosting=hosting)):
        return machine
    return msgspec.structs.replace(machine, busy_ports=await in_thread(lambda: busy_ports([port])))


def labelled(machines: Sequence[Machine]) -> tuple[Machine, ...]:
    """Machines that share a host name are told apart by an address that only one has."""

    def label(index: int, machine: Machine) -> str:
        twins = [m for n, m in enumerate(machines) if n != index and m.name == machine.name]
        own = reachable_addresses(machine.adapters)
        unique = (a for a in own if not any(twin.adapter_of(a) for twin in twins))
        return f"{machine.name[:200]} ({next(unique, index + 1)})" if twins else machine.name

    return tuple(msgspec.structs.replace(m, label=label(n, m)) for n, m in enumerate(machines))


class Vigil:
    """Keeps the evidence of a pairing that is not succeeding up to date."""

    def __init__(
        self, meeting: Meeting, station: Station, board: Board, *, hosting: bool, wanted: int
    ) -> None:
        self._ledger, self._station, self._board = meeting.ledger, station, board
        self._hosting, self._wanted = hosting, wanted
        self._began = time.monotonic()

    async def keep(self, wait: float) -> None:
        """Returns when the wait is over."""
        await first_of(asyncio.sleep(min(QUIET, wait)), self._until_clearly_stuck())
        while (left := wait - (time.monotonic() - self._began)) > 0:
            await self._review(still_trying=True)
            peers = {reading.need.peer for reading in self._board.evidence.readings}
            if is_obstructed(self._board.situation) and all(map(self._ledger.was_given, peers)):
                await self._station.firewall.fix_if_agreed()
            await asyncio.sleep(min(_REVIEW_INTERVAL, left))
        await self._review(still_trying=False)

    async def _until_clearly_stuck(self) -> None:
        while not self._ledger.announced:
            await asyncio.sleep(_POLL)
        await asyncio.sleep(AFTER_ANNOUNCEMENT)

    async def _review(self, *, still_trying: bool) -> None:
        board, ledger, own = self._board, self._ledger, await self._station.facts()
        known = await in_thread(SYSTEM.neighbours) if ledger.attempts else None
        dials = []
        for address, port, outcome in ledger.outstanding():
            if not is_loopback(address) and not any(
                m.adapter_of(address) for m in board.evidence.machines
            ):
                result = Knocked(outcome, source_address(address))
                result = with_neighbours(result, address, own.adapters, known)
                dials.append(
                    Dial(0, None, address, port, "pairing", **msgspec.structs.asdict(result))
                )
        waited = round(time.monotonic() - self._began, 1)
        unpaired = Unpaired(
            waited, self._wanted, tuple(ledger.announced), tuple(ledger.notes), still_trying
        )
        first, *rest = board.evidence.machines
        machines = (msgspec.structs.replace(first, torch=own.torch), *rest)
        board.record(machines=machines, unpaired=unpaired, dials=tuple(dials))
        needs = own_needs(board.situation, 0, hosting=self._hosting)
        if needs != tuple(reading.need for reading in board.evidence.readings):
            board.record(readings=await self._station.firewall.read(needs, own))
