"""Name look-ups, timed, and never waited for past a limit."""

import socket
import time
from collections.abc import Callable

from ..base.addresses import canonical
from ..base.tasks import in_thread, within
from ..model.machine import Lookup

PATIENCE = 2.0
"""A healthy resolver answers in milliseconds; a dead one takes five seconds or more."""


async def look_up(name: str, patience: float = PATIENCE) -> Lookup:
    def resolve() -> list[str]:
        answers = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
        return [canonical(str(answer[4][0])) for answer in answers]

    return await _timed(name, resolve, patience)


async def full_name() -> str:
    try:
        return await within(PATIENCE, in_thread(socket.getfqdn))
    except TimeoutError:
        return socket.gethostname()


async def look_up_backwards(address: str) -> Lookup:
    """The store asks for the name of every connection, as an IPv4-mapped address."""

    def resolve() -> list[str]:
        socket.getnameinfo((address if ":" in address else f"::ffff:{address}", 0), 0)
        return [address]

    return await _timed(address, resolve, PATIENCE)


async def _timed(name: str, resolve: Callable[[], list[str]], patience: float) -> Lookup:
    def attempt() -> Lookup:
        began = time.monotonic()
        try:
            addresses, error = tuple(dict.fromkeys(resolve()))[:32], ""
        except (OSError, UnicodeError) as failure:
            addresses, error = (), getattr(failure, "strerror", None) or "not a valid name"
        return Lookup(name, addresses, round(time.monotonic() - began, 3), error)

    try:
        return await within(patience, in_thread(attempt))
    except TimeoutError:
        return Lookup(name, (), patience, f"no answer within {patience:g} s", finished=False)
