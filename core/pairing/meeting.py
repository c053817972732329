"""Both sides listen and both dial, so one open direction is enough."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from ..addresses import canonical, is_loopback, parse_ip
from ..errors import BadInput, UnhangError
from ..machine.adapters import reachable_addresses, read_adapters
from ..machine.names import look_up
from ..probes.probe_worker import outcome_of
from ..tasks import cancel_all, within
from . import sockets
from .channel import Channel
from .code import Code
from .handshake import MAX_GUESSES, Handshaker, OtherVersion, Stranger, WrongCode
from .ledger import Ledger
from .peers import PORTS, Peer, Side, other_side, parse_peer

if TYPE_CHECKING:
    from .discovery import Announcement

CONNECT_PATIENCE = 4.0
"""Longer than the three seconds after which a router reports that nobody has an address."""
LOOKS_DROPPED = 1.2
"""A connection that is still silent after one resent SYN is shown as dropped meanwhile."""
REDIAL = 0.3
SECOND_CHOICE_DELAY = 0.15
"""Announcements and the master port wait this long, since a direct dial makes them needless."""
LOOKUP_PATIENCE = 30.0
WRONG_CODE_GRACE = 1.5
"""A refusal may come from someone else's checkup, so the right host gets a moment more."""
MAX_GREETING = 128
"""Connections that have not yet shown the code. Past this, the oldest is dropped."""
MAX_TARGETS = 256


class Meeting:
    """Enter it, and call `next` for each peer. Leaving stops the listening, not the channels."""

    def __init__(
        self, side: Side, code: Code, variables: Mapping[str, str], tell: Callable[[str], None]
    ) -> None:
        self._side, self._code, self._variables = side, code, variables
        self._handshaker = Handshaker(side, code)
        self._arrivals: asyncio.Queue[Channel | UnhangError] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()
        self._greeting: list[asyncio.StreamWriter] = []
        self._servers: list[asyncio.Server] = []
        self._targets: set[tuple[str, int]] = set()
        self.ledger = Ledger(tell)
        self._met: set[str | None] = set()
        self._own = reachable_addresses(read_adapters())
        self.port: int | None = None
        """Where this side listens."""

    async def __aenter__(self) -> Self:
        self.port = await self._listen(PORTS[self._side]) or await self._listen(0)
        # Many users have already opened the master port, and no other.
        await self._listen(self._master_port)
        if self._side == "join" and self._code.looks_mistyped:
            self.ledger.note(
                "The codes that unhang makes have ten digits. Is one missing, or extra?"
            )
        with contextlib.suppress(BadInput):
            master = parse_peer(self._variables.get("MASTER_ADDR", ""))
            self._start(self._seek(Peer(master.host), typed=False))
        self._start(self._discover())
        return self

    async def __aexit__(self, *_: object) -> None:
        for server in self._servers:
            server.close()
        await cancel_all(self._tasks)
        while not self._arrivals.empty():
            if isinstance(extra := self._arrivals.get_nowait(), Channel):
                await extra.close("its checkup already has all its machines.")

    def add_peer(self, peer: Peer) -> None:
        self._start(self._seek(peer, typed=True))

    async def next(self) -> Channel:
        arrival = await self._arrivals.get()
        if isinstance(arrival, UnhangError):
            raise arrival
        return arrival

    @property
    def _master_port(self) -> int:
        text = self._variables.get("MASTER_PORT", "").strip()
        return int(text) if text.isdecimal() and 1024 <= int(text) < 65536 else 29500

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _listen(self, port: int) -> int | None:
        if (listener := sockets.listen(port)) is None:
            return None
        self._servers.append(await asyncio.start_server(self._accept, sock=listener))
        return int(listener.getsockname()[1])

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def greet() -> None:
            with self._waiting_room(writer), contextlib.suppress(Stranger):
                await self._shake(reader, writer, dialled=False)

        self._start(greet())

    @contextlib.contextmanager
    def _waiting_room(self, writer: asyncio.StreamWriter) -> Iterator[None]:
        self._greeting.append(writer)
        for oldest in self._greeting[:-MAX_GREETING]:
            oldest.close()
        try:
            yield
        finally:
            self._greeting.remove(writer)

    async def _seek(self, peer: Peer, *, typed: bool) -> None:
        addresses: tuple[str, ...] = (peer.host,)
        if parse_ip(peer.host) is None:
            found = await look_up(peer.host, LOOKUP_PATIENCE)
            addresses = found.addresses
            if not addresses and typed:
                self.ledger.note(
                    f"The name {peer.host} does not resolve here. Give its IP address."
                )
        for address in addresses:
            if is_loopback(address) or canonical(address) in self._own:
                if not typed:
                    continue
                self.ledger.note(f"{peer.host} is this machine's own address, not the other one's.")
            (self.ledger.typed if typed else self.ledger.configured).add(canonical(address))
            self._add_target(address, peer.port or PORTS[other_side(self._side)])

    def _add_target(self, address: str, port: int) -> None:
        for choice, delay in (port, 0.0), (self._master_port, SECOND_CHOICE_DELAY):
            if (address, choice) not in self._targets and len(self._targets) < MAX_TARGETS:
                self._targets.add((address, choice))
                self._start(self._keep_dialling(address, choice, delay))

    async def _keep_dialling(self, address: str, port: int, delay: float) -> None:
        key = (canonical(address), port)
        await asyncio.sleep(delay)
        while key[0] not in self._met:
            try:
                reader, writer = await self._connect(address, port)
                self.ledger.attempts.pop(key, None)
                if await self._shake(reader, writer, dialled=True):
                    return
            except Stranger:
                self.ledger.attempts[key] = "stranger"
                if delay:
                    return  # It may be the store of a running job, which is best left alone.
                await asyncio.sleep(CONNECT_PATIENCE)
            except OSError:
                pass
            await asyncio.sleep(REDIAL)

    async def _connect(
        self, address: str, port: int
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        key, began = (canonical(address), port), time.monotonic()
        provisional = asyncio.get_running_loop().call_later(
            LOOKS_DROPPED, self.ledger.attempts.setdefault, key, "dropped"
        )
        try:
            return await within(CONNECT_PATIENCE, sockets.dial(address, port))
        except OSError as error:
            self.ledger.attempts[key] = outcome_of(error, time.monotonic() - began)
            raise
        finally:
            provisional.cancel()

    async def _shake(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, dialled: bool
    ) -> bool:
        """True when it has led to a pairing."""
        address = canonical((writer.get_extra_info("peername") or ["?"])[0])
        channel = None
        try:
            channel = await self._handshaker.shake(reader, writer, dialled=dialled)
            if channel:
                self._met.add(channel.remote_address)
                self._arrivals.put_nowait(channel)
        except WrongCode as error:
            self._refused(address, error.repeated)
        except OtherVersion as error:
            self._mismatched(address, error.newer)
        finally:
            if channel is None:
                writer.close()
        return channel is not None

    def _is_our_host(self, address: str) -> bool:
        by_nameplate = bool(self._code.nameplate)
        return self._side == "join" and self.ledger.is_the_one_meant(
            address, by_nameplate=by_nameplate
        )

    def _refused(self, address: str, repeated: bool) -> None:
        left = self._handshaker.guesses_left
        self.ledger.answered.add(address)
        if self._is_our_host(address):
            wrong = f"The code is wrong: {address} is hosting with another. Check it for typos."
            loop = asyncio.get_running_loop()
            loop.call_later(WRONG_CODE_GRACE, self._arrivals.put_nowait, UnhangError(wrong))
        elif left <= 0:
            retired = f"The code is retired after {MAX_GUESSES} wrong codes. Start with a new one."
            self._arrivals.put_nowait(UnhangError(retired))
        elif self._side == "join":
            self.ledger.note(
                f"{address} is hosting with another code. If it is yours, the code is wrong."
            )
        elif not repeated:
            self.ledger.note(f"{address} tried a wrong code. {left} more will retire this one.")

    def _mismatched(self, address: str, newer: bool) -> None:
        text = (
            f"{address} runs {'a newer' if newer else 'an older'}, incompatible version of unhang. "
            "Install the same version on every machine."
        )
        self.ledger.answered.add(address)
        if self._is_our_host(address):
            self._arrivals.put_nowait(UnhangError(text))
        else:
            self.ledger.note(text)

    async def _discover(self) -> None:
        await asyncio.sleep(SECOND_CHOICE_DELAY)
        from .discovery import announce_and_browse  # slow to import, and often not needed

        if not self._own or self.port is None:
            return
        try:
            await announce_and_browse(
                self._side, self._code.nameplate, self.port, self._own, self._heard
            )
        except (OSError, RuntimeError) as error:
            self.ledger.note(f"This machine cannot announce itself on the network ({error}).")

    def _heard(self, announcement: "Announcement") -> None:
        # docker0 has one address on both machines, and dialling it would reach this one.
        addresses = [a for a in announcement.addresses if a not in self._own]
        if self._side == announcement.side == "host" and addresses:
            self.ledger.note(
                f"{addresses[0]} is hosting too. If that is the other machine, one must join."
            )
        if announcement.side != other_side(self._side) or not announcement.addresses:
            return
        addresses = addresses or [announcement.addresses[0]]
        if announcement.nameplate != self._code.nameplate:
            self.ledger.note(
                f"{addresses[0]} is waiting too, but with a different code. Is one mistyped?"
            )
            return
        for address in addresses:
            self.ledger.heard(address)
            self._add_target(address, announcement.port)


async def pair(
    side: Side,
    code: Code,
    peers: list[Peer],
    variables: Mapping[str, str],
    tell: Callable[[str], None],
    *,
    count: int,
    wait: float,
) -> list[Channel]:
    """Meet `count` peers, for callers that need no account of a failure."""
    channels: list[Channel] = []
    try:
        async with asyncio.timeout(wait), Meeting(side, code, variables, tell) as meeting:
            for peer in peers:
                meeting.add_peer(peer)
            while len(channels) < count:
                channels.append(await meeting.next())
    except BaseException as error:
        await asyncio.gather(*(channel.close("it stopped pairing.") for channel in channels))
        if isinstance(error, TimeoutError):
            raise UnhangError(
                f"No pairing within {wait:g} s. To see why, run unhang {side} without a command."
            ) from None
        raise
    return channels
