"""The dialling half of a meeting: every address that was given or announced, again and again."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from ..addresses import canonical, is_loopback, parse_ip
from ..machine.names import look_up
from ..probes.probe_worker import outcome_of
from ..tasks import Crew, within
from . import sockets
from .handshake import Stranger
from .ledger import Ledger
from .peers import Peer

CONNECT_PATIENCE = 4.0
"""Longer than the three seconds after which a router reports that nobody has an address."""
LOOKS_DROPPED = 1.2
"""A connection that is still silent after one resent SYN is shown as dropped meanwhile."""
REDIAL = 0.3
ANNOUNCED_RATE = 40
"""Dials a second to announced addresses, in all. More would leave no time to hear the next."""
SECOND_CHOICE_DELAY = 0.15
"""Announcements and the master port wait this long, since a direct dial makes them needless."""
LOOKUP_PATIENCE = 30.0
MAX_TARGETS = 256
"""Past this, only the first address of an announcement is dialled, so none crowds out another."""

Shake = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[bool]]


class Dialler:
    def __init__(
        self, crew: Crew, ledger: Ledger, shake: Shake, *, usual_port: int, master_port: int
    ) -> None:
        """`shake` tells whether a connection has led to a pairing."""
        self._crew, self._ledger, self._shake = crew, ledger, shake
        self._usual_port, self._master_port = usual_port, master_port
        self._targets: set[tuple[str, int]] = set()

    async def seek(self, peer: Peer, *, typed: bool) -> None:
        ledger = self._ledger
        addresses: tuple[str, ...] = (peer.host,)
        if parse_ip(peer.host) is None:
            addresses = (await look_up(peer.host, LOOKUP_PATIENCE)).addresses
            if not addresses and typed:
                ledger.note(f"The name {peer.host} does not resolve here. Give its IP address.")
        for address in addresses:
            if is_loopback(address) or canonical(address) in ledger.own:
                if not typed:
                    continue
                ledger.note(f"{peer.host} is this machine's own address, not the other one's.")
            (ledger.typed if typed else ledger.configured).add(canonical(address))
            self._add(address, peer.port or self._usual_port)

    def follow(self, announced: Sequence[str], port: int) -> None:
        for place, address in enumerate(announced):
            if place == 0 or len(self._targets) < MAX_TARGETS:
                self._ledger.heard(address)
                self._add(address, port)

    def _add(self, address: str, port: int) -> None:
        for choice, delay in (port, 0.0), (self._master_port, SECOND_CHOICE_DELAY):
            if (address, choice) not in self._targets:
                self._targets.add((address, choice))
                self._crew.start(self._keep_dialling(address, choice, delay))

    async def _keep_dialling(self, address: str, port: int, delay: float) -> None:
        key = (canonical(address), port)
        await asyncio.sleep(delay)
        while key[0] not in self._ledger.met:
            try:
                reader, writer = await self._connect(address, port)
                self._ledger.attempts.pop(key, None)
                if await self._shake(reader, writer):
                    return
            except Stranger:
                self._ledger.attempts[key] = "stranger"
                if delay:
                    return  # It may be the store of a running job, which is best left alone.
                await asyncio.sleep(CONNECT_PATIENCE)
            except OSError:
                pass
            crowd = 0 if self._ledger.was_given(key[0]) else len(self._targets)
            await asyncio.sleep(max(REDIAL, crowd / ANNOUNCED_RATE))

    async def _connect(
        self, address: str, port: int
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        key, began = (canonical(address), port), time.monotonic()
        provisional = asyncio.get_running_loop().call_later(
            LOOKS_DROPPED, self._ledger.attempts.setdefault, key, "dropped"
        )
        try:
            return await within(CONNECT_PATIENCE, sockets.dial(address, port))
        except OSError as error:
            self._ledger.attempts[key] = outcome_of(error, time.monotonic() - began)
            raise
        finally:
            provisional.cancel()
