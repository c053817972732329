"""This machine's firewall during a checkup. Only this machine's user can agree to a change."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ..agent.engines import ENGINES
from ..base.errors import UnhangError
from ..base.tasks import in_thread
from ..base.text import listed
from ..diagnosis.rules.firewalls import needs_by_machine, to_open
from ..firewall import change, offers, outdated
from ..firewall.proposal import propose
from ..firewall.reading import prompt_notice, read
from ..model.firewall import Need, OutdatedRule, Reading
from ..model.machine import Machine
from ..model.options import Options
from ..plan.engines import ports_to_open
from ..probes.probe_worker import real_executable
from .known_addresses import KnownAddresses
from .state_store import StateStore

_FIRST_UNPRIVILEGED = 1024


class LocalFirewall:
    def __init__(self, options: Options, store: StateStore) -> None:
        self._options, self._store = options, store
        self._changing = asyncio.Lock()
        self._tried: set[Need] = set()
        self._outdated: set[str] = set()
        self._withheld: set[str] = set()
        self._offered_for: tuple[Reading, ...] = ()
        self.known = KnownAddresses(options.ssh)
        self.readings: set[Reading] = set()
        """All that this machine has really said of itself."""
        self.listened_on: set[int] = set()
        self.on_change: Callable[[], None] = lambda: None

    def check_request(self, needs: Sequence[Need], machine: Machine) -> None:
        """A host cannot get a fix proposed that would expose one of this machine's services."""
        installed = [engine for engine in ENGINES if engine.package in machine.engines.versions]
        ranges = [
            ports for engine in installed for ports in engine.ports if ports.last > ports.first
        ]
        allowed = [machine.ephemeral_ports, *(s for r in ranges for s in ports_to_open(r, machine))]
        for low, high in (span for n in needs if n.direction == "in" for span in n.ports):
            was_free = low == high and low in self.listened_on and low >= _FIRST_UNPRIVILEGED
            if not was_free and (low, high) not in allowed:
                raise UnhangError(f"port {low} is not one that unhang would open.")

    async def read(self, needs: Sequence[Need], machine: Machine) -> tuple[Reading, ...]:
        me = self._store.state.me
        job, own = ([need for need in needs if need.pairing == which] for which in (False, True))
        found = await in_thread(
            lambda: read(job, me, machine.program) + read(own, me, real_executable())
        )
        if self._options.carried:  # Windows shows no prompt for a program that SSH has started.
            found = tuple(
                replace(r, walls=tuple(replace(wall, asking=None) for wall in r.walls))
                for r in found
            )
        self.readings.update(found)
        self._show_journal()
        return found

    async def announce_prompt(self, program: str | None = None) -> None:
        """Say once what the firewall will ask about a program, by default unhang's own."""
        notice = await in_thread(lambda: prompt_notice(program or real_executable()))
        if notice and notice not in self._store.state.notices and not self._options.carried:
            self._store.tell(notice)

    def note_offers(self) -> None:
        """As soon as they are shown: one may be pasted while the checkup waits."""
        if (readings := self._store.evidence.readings) != self._offered_for:
            self._offered_for = readings
            offers.note(self._blocking())

    async def review(self) -> tuple[OutdatedRule, ...]:
        s, me = self._store.situation, self._store.state.me
        blocked = {need.peer for need in needs_by_machine(s).get(me, ())}
        found = await in_thread(lambda: outdated.review(s.machines, me, blocked))
        self._outdated = {rule.address for rule in found}
        if found:
            self._show_journal()
        return found

    async def fix_if_agreed(self) -> bool:
        """With `--fix`, each need of a known address is tried once, and outdated rules go."""
        if not (self._options.fix or self._options.keep_fix):
            return False
        opened = self._store.state.can_fix and await self._open_for_known_addresses()
        if old := self._take_outdated():
            graphical = self._options.interactive
            return await self._change(lambda: change.undo(graphical=graphical, only=old)) or opened
        return opened

    def _take_outdated(self) -> set[str]:
        addresses, self._outdated = self._outdated, set()
        return addresses

    async def _open_for_known_addresses(self) -> bool:
        readings, own = self._blocking(), self._own
        unknown = await in_thread(lambda: self.known.unknown((r.need.peer for r in readings), own))
        if new := sorted(unknown - self._withheld):
            self._withheld |= unknown
            self._store.tell(
                f"--fix did not open the firewall for {listed(new)}. You did not give that "
                "address, and no paired machine has shown that it is there. If it is your "
                f"machine, run again with --peer {' --peer '.join(new)}, or run:\n"
                + self._commands([r for r in readings if r.need.peer in new])
            )
        readings = [reading for reading in readings if reading.need.peer not in unknown]
        needs = {reading.need for reading in readings}
        if needs <= self._tried:
            return False
        self._tried |= needs
        return await self._open(readings)

    async def apply(self) -> bool:
        """For a user who has seen the commands."""
        return await self._open(self._blocking())

    async def _open(self, readings: Sequence[Reading]) -> bool:
        if not (lines := self._commands(readings)):
            return False
        self._store.tell(f"Opening this machine's firewall:\n{lines}")
        graphical, old = self._options.interactive, self._take_outdated()
        return await self._change(
            lambda: [change.apply(readings, graphical=graphical, outdated=old)]
        )

    @property
    def _own(self) -> Machine:
        return self._store.evidence.machines[self._store.state.me]

    def _commands(self, readings: Sequence[Reading]) -> str:
        return "\n".join(propose(readings, self._own.system).commands) if readings else ""

    async def undo(self) -> bool:
        return await self._change(lambda: change.undo(graphical=self._options.interactive))

    def _show_journal(self) -> None:
        self._store.show(can_undo=change.pending(), lost_at_boot=bool(change.not_kept()))

    def _blocking(self) -> list[Reading]:
        store = self._store
        found = to_open(store.situation, store.state.me) if store.evidence.machines else []
        return [reading for reading in found if reading in self.readings]

    async def _change(self, action: Callable[[], Sequence[str]]) -> bool:
        async with self._changing:
            self._store.show(prompting=True)
            try:
                sentences, done = await in_thread(action), True
            except UnhangError as error:
                sentences, done = [str(error)], False
            except asyncio.CancelledError:
                remedy = f"{change.undo_command()} removes any rule that was added."
                self._store.tell(f"The firewall change was interrupted. {remedy}")
                raise
        for sentence in sentences:
            self._store.tell(sentence)
        self._store.show(prompting=False)
        self._show_journal()
        return done
