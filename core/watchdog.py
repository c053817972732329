"""Stops a computation that holds up the event loop, and with it the heartbeats and Cancel.

The rules take time that grows steeply with the evidence, and much of that comes from peers.
"""

import asyncio
import ctypes
import threading
import time
from typing import NoReturn

from .pairing.channel import SILENCE

LIMIT = SILENCE
"""By then every peer has given up. It must pass on both clocks: being frozen takes no processor
time, and the other threads of a program that embeds unhang may take a great deal."""
_TICK = 0.5


class Overwhelmed(BaseException):
    """Not an Exception, which would be taken for the crash of one rule."""

    def __str__(self) -> str:
        return f"The machines sent more evidence than can be judged in {LIMIT:g} s."


async def keep_watch() -> NoReturn:
    """Raises Overwhelmed, once, in whichever task has held the loop past the limit."""
    thread, ended = ctypes.c_ulong(threading.get_ident()), threading.Event()
    ticked = _clocks()

    def watch() -> None:
        while not ended.wait(_TICK):
            if all(now - then > LIMIT for now, then in zip(_clocks(), ticked, strict=True)):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Overwhelmed))
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        while True:
            await asyncio.sleep(_TICK)
            ticked = _clocks()
    finally:
        ended.set()


def _clocks() -> tuple[float, float]:
    return time.monotonic(), time.process_time()
