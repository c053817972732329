"""A connection between two agents. A message is a line of JSON, and is never a command."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import struct
from typing import Any, Dict

MAX_LINE = 2**18
Message = Dict[str, Any]


def printable(text: object) -> str:
    return "".join(filter(str.isprintable, str(text)[:1000]))


class Link:
    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._unread = connection, b""
        connection.settimeout(3)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # routers forget idle ones
        with contextlib.suppress(OSError, AttributeError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)

    def send(self, **message: Any) -> None:
        with contextlib.suppress(OSError):
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, seconds: float = 0) -> Message:
        """Empty if none has come. Raises OSError if the other end has gone, or is no agent."""
        while b"\n" not in self._unread:
            if not select.select([self.socket], [], [], seconds)[0]:
                return {}
            data = self.socket.recv(2**16)
            if not data or len(self._unread) > MAX_LINE:
                raise ConnectionError("the connection was closed")
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        try:
            return dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            raise ConnectionError("another job, or another program, has the port") from None

    def moved(self, key: str, *, is_master: bool) -> Link:
        """To a data port: on Windows torch wants the master port to itself.

        As in gloo, the higher address connects.
        """
        family = self.socket.family
        here, there = self.socket.getsockname()[0], self.socket.getpeername()[0]
        if (socket.inet_pton(family, here), not is_master) > (
            socket.inet_pton(family, there),
            is_master,
        ):
            new = Link(socket.create_connection((there, int(self.receive(30)["port"])), 20))
            new.send(key=key)
            new.receive(20)
        else:
            with socket.create_server((here, 0), family=family) as server:
                server.settimeout(20)
                self.send(port=server.getsockname()[1])
                while True:
                    new = Link(server.accept()[0])
                    with contextlib.suppress(ConnectionError):
                        if new.receive(3).get("key") == key:
                            break
            new.send(key=key)
        linger = struct.pack("HH" if os.name == "nt" else "ii", 1, 0)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        self.socket.close()
        return new
