"""This machine's firewall during a checkup. Only this machine's user can agree to a change."""

import asyncio
from collections.abc import Callable, Sequence

from ..board import Board
from ..diagnosis.firewalls import to_open
from ..errors import UnhangError
from ..machine.model import Machine
from ..options import Options
from ..tasks import in_thread
from . import change
from .model import Need, Reading
from .proposal import propose
from .reading import read

_FIRST_UNPRIVILEGED = 1024


class FirewallKeeper:
    def __init__(self, options: Options, board: Board) -> None:
        self._options, self._board = options, board
        self._changing = asyncio.Lock()
        self._tried: set[Need] = set()
        self.readings: set[Reading] = set()
        """All that this machine has really said of itself."""
        self.listened_on: set[int] = set()
        self.on_change: Callable[[], None] = lambda: None

    def check_request(self, needs: Sequence[Need], machine: Machine) -> None:
        """A host cannot get a fix proposed that would expose one of this machine's services."""
        for low, high in (span for n in needs if n.direction == "in" for span in n.ports):
            was_free = low == high and low in self.listened_on and low >= _FIRST_UNPRIVILEGED
            if not was_free and (low, high) != machine.ephemeral_ports:
                raise UnhangError(f"port {low} is not one that unhang would open.")

    async def read(self, needs: Sequence[Need], machine: Machine) -> tuple[Reading, ...]:
        me = self._board.state.me
        found = await in_thread(lambda: read(needs, me, machine.program))
        self.readings.update(found)
        self._board.show(can_undo=change.pending())
        return found

    async def fix_if_agreed(self) -> bool:
        """With `--fix`, each need is tried once."""
        needs = {reading.need for reading in self._blamed()}
        if not (self._options.fix and self._board.state.can_fix) or needs <= self._tried:
            return False
        self._tried |= needs
        return await self.apply()

    async def apply(self) -> bool:
        if not (readings := self._blamed()):
            return False
        system = self._board.evidence.machines[self._board.state.me].system
        lines = "\n".join(propose(readings, system).commands)
        self._board.tell(f"Opening this machine's firewall:\n{lines}")
        graphical = self._options.interactive
        return await self._change(lambda: [change.apply(readings, graphical=graphical)])

    async def undo(self) -> bool:
        return await self._change(lambda: change.undo(graphical=self._options.interactive))

    def _blamed(self) -> list[Reading]:
        if not self._board.evidence.machines:
            return []
        return [
            r for r in to_open(self._board.situation, self._board.state.me) if r in self.readings
        ]

    async def _change(self, action: Callable[[], Sequence[str]]) -> bool:
        async with self._changing:
            self._board.show(prompting=True)
            try:
                sentences, done = await in_thread(action), True
            except UnhangError as error:
                sentences, done = [str(error)], False
            except asyncio.CancelledError:
                remedy = f"{change.undo_command()} takes back whatever was made."
                self._board.tell(f"The firewall change was cut short. {remedy}")
                raise
        for sentence in sentences:
            self._board.tell(sentence)
        self._board.show(can_undo=change.pending(), prompting=False)
        return done
