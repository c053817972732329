"""From a new connection to a channel, whichever side connected."""

import asyncio
import secrets
import struct
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable

import msgspec

from ..base.values import Name, Value
from .channel import SILENCE, Channel
from .code import Code
from .keys import Exchange, Keys
from .peers import Side

PROTOCOL = 5
"""Changes whenever the messages or the rules for paired machines do, as each runs them."""

MAX_GUESSES = 5
MAX_FRAME = 512
PATIENCE = SILENCE
"""For a whole handshake: four round trips, with room for resent packets."""

_MAGIC = b"unhang pairing\n"

Shake = Callable[[StreamReader, StreamWriter], Awaitable[bool]]
"""Runs a handshake, and tells whether it has led to a pairing."""


class Stranger(Exception):
    """The other end is not unhang, or not the side that is wanted."""


class Interrupted(Stranger):
    """It greeted as unhang does, and then went silent, went away or stopped making sense."""

    def __init__(self, instance: str) -> None:
        self.instance = instance


class WrongCode(Exception):
    def __init__(self, *, repeated: bool = False) -> None:
        self.repeated = repeated


class OtherVersion(Exception):
    def __init__(self, protocol: int) -> None:
        self.newer = protocol > PROTOCOL


class _Hello(Value, frozen=True):
    """Its fields never change, so that any two versions can tell each other apart."""

    protocol: int
    side: Side
    instance: Name


class Handshaker:
    """Two machines may open many connections at once. The host lets one of them through."""

    def __init__(self, side: Side, code: Code) -> None:
        self._code = code
        self._hello = _Hello(PROTOCOL, side, secrets.token_hex(12))
        self._busy: set[str] = set()
        self.paired: set[str] = set()
        self._wrong: set[str] = set()
        self.guesses_left = MAX_GUESSES

    async def shake(
        self, reader: StreamReader, writer: StreamWriter, *, outgoing: bool
    ) -> Channel | None:
        """None means that these two are already paired, or about to be."""
        theirs = None
        try:
            async with asyncio.timeout(PATIENCE):
                theirs = await self._greet(reader, writer, outgoing)
                if self._hello.side == "host":
                    keys = await self._as_host(reader, writer, theirs.instance)
                else:
                    keys = await self._as_joiner(reader, writer)
        except (OSError, EOFError, ValueError, msgspec.DecodeError) as error:
            raise (Interrupted(theirs.instance) if theirs else Stranger()) from error
        if keys is None:
            return None
        self.paired.add(theirs.instance)
        return Channel(reader, writer, keys)

    async def _greet(self, reader: StreamReader, writer: StreamWriter, outgoing: bool) -> _Hello:
        """The listener says nothing until it has heard a proper greeting."""
        greeting = _MAGIC + _frame(msgspec.json.encode(self._hello))
        if outgoing:
            writer.write(greeting)
        if await reader.readexactly(len(_MAGIC)) != _MAGIC:
            raise Stranger
        theirs = msgspec.json.decode(await _read_frame(reader), type=_Hello)
        if theirs.side == self._hello.side:
            raise Stranger
        if not outgoing:
            writer.write(greeting)
        if theirs.protocol != self._hello.protocol:
            raise OtherVersion(theirs.protocol)
        return theirs

    async def _as_host(
        self, reader: StreamReader, writer: StreamWriter, joiner: str
    ) -> Keys | None:
        if joiner in self._wrong:
            writer.write(_frame(b"wrong"))
            raise WrongCode(repeated=True)
        if joiner in self._busy or joiner in self.paired:
            writer.write(_frame(b"later"))
            return None
        self._busy.add(joiner)
        try:
            exchange = Exchange("host", self._code.secret)
            writer.write(_frame(exchange.offer))
            keys = exchange.finish(await _read_frame(reader))
            proof = await _read_frame(reader)
        finally:
            self._busy.discard(joiner)
        if self.guesses_left <= 0:
            raise Stranger
        if not keys.accepts(proof):
            self.guesses_left -= 1
            self._wrong.add(joiner)
            writer.write(_frame(b"wrong"))
            raise WrongCode
        writer.write(_frame(keys.proof))
        return keys

    async def _as_joiner(self, reader: StreamReader, writer: StreamWriter) -> Keys | None:
        offer = await _read_frame(reader)
        if offer == b"later":
            return None
        if offer == b"wrong":
            raise WrongCode(repeated=True)
        exchange = Exchange("join", self._code.secret)
        keys = exchange.finish(offer)
        if self.guesses_left <= 0:
            raise Stranger
        # A false host can test one guess against this proof, whether or not it answers.
        self.guesses_left -= 1
        writer.write(_frame(exchange.offer) + _frame(keys.proof))
        if not keys.accepts(await _read_frame(reader)):
            raise WrongCode
        return keys


def _frame(content: bytes) -> bytes:
    return struct.pack("!H", len(content)) + content


async def _read_frame(reader: StreamReader) -> bytes:
    (size,) = struct.unpack("!H", await reader.readexactly(2))
    if size > MAX_FRAME:
        raise ValueError("too large")
    return await reader.readexactly(size)
