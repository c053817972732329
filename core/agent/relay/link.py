"""One connection between the two sides: messages of a JSON header and bytes, in both directions."""

from __future__ import annotations

import contextlib
import json
import queue
import struct
import threading
import time
from typing import IO, Callable, Iterator

from .mirror import Message, Mirror

TICK = 0.05
_MIRROR_SECONDS = 0.2
"""How often each side looks for files that have changed. That takes time from the job."""
_SIZES = struct.Struct("!II")
_MARK = b"unhang-relay\n"
_AFTER_FILES = ("start", "input", "exit")
"""What these messages lead to may need the files that were written before them."""


def in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


class Link:
    def __init__(self, reader: IO[bytes], writer: IO[bytes], mirror: Mirror) -> None:
        self._reader, self._writer, self._mirror = reader, writer, mirror
        self.was_open = False
        self.lost_at: float | None = None

    def talk(self, outbox: queue.Queue[Message]) -> Iterator[Message]:
        """Sends the outbox and mirrors the folders. Gives the other messages until it is lost."""
        self._mirror.doubt()
        in_background(lambda: self._keep_sending(outbox))
        with contextlib.suppress(OSError, ValueError, struct.error):
            self.was_open = _MARK in self._reader  # An engine may print lines of its own first.
            while self.was_open:
                head, body = _SIZES.unpack(self._reader.read(_SIZES.size))
                header, data = json.loads(self._reader.read(head)), self._reader.read(body)
                if len(data) < body:
                    break
                if "path" in header:
                    self._mirror.apply(header, data)
                else:
                    yield header, data
        self.lost_at = time.monotonic()

    def _keep_sending(self, outbox: queue.Queue[Message]) -> None:
        mirrored = 0.0
        with contextlib.suppress(OSError, ValueError):
            self._writer.write(_MARK)
            self._writer.flush()
            while self.lost_at is None:
                taken = []
                if self.was_open:  # A link that never opens must not use up a signal.
                    with contextlib.suppress(queue.Empty):
                        taken.append(outbox.get(timeout=TICK))
                else:
                    time.sleep(TICK / 10)
                needs_files = any(header["kind"] in _AFTER_FILES for header, _ in taken)
                if needs_files or time.monotonic() - mirrored >= _MIRROR_SECONDS:
                    for change in self._mirror.changes():
                        self._send(change)
                    mirrored = time.monotonic()
                for message in taken:
                    self._send(message)

    def _send(self, message: Message) -> None:
        head, data = json.dumps(message[0]).encode(), message[1]
        self._writer.write(_SIZES.pack(len(head), len(data)) + head + data)
        self._writer.flush()
        if self.lost_at is not None:  # The next link has the rest of the changes.
            raise BrokenPipeError
