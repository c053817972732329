"""What the agents tell each other while the job runs. The machine of rank 0 passes it on."""

from __future__ import annotations

import contextlib
import time
from dataclasses import asdict
from typing import Callable

from .links import Link, Message, printable
from .plan import Plan
from .run_files import as_request
from .stopping import Request


class Peers:
    def __init__(self, plan: Plan, links: dict[int, Link], say: Callable[[str], None]) -> None:
        self.plan, self._links, self._say = plan, links, say
        self._endings: dict[int, str] = {}
        self._request = Request()
        self.news: dict[int, Message] = {}
        """The latest that each machine has shared of its model server."""
        self._heard = dict.fromkeys(links, time.monotonic())

    def tell(self, text: str = "", ending: str = "") -> None:
        self._send({"node": self.plan.me, "text": text, "ending": ending})

    def share(self, news: Message) -> None:
        self._send({"node": self.plan.me, "text": "", "ending": "", "news": news})

    def silent_for(self, seconds: float) -> list[str]:
        """The labels of the machines whose link is still open, and has carried nothing."""
        since = time.monotonic() - seconds
        return [self.plan.nodes[node].label for node in self._links if self._heard[node] < since]

    def ask(self, request: Request) -> None:
        if request != self._request:
            self._request = request
            self._send({"request": asdict(request)})

    def listen(self) -> Request:
        """What the other machines ask of this one, with the ranks that are gone."""
        for node, link in [*self._links.items()]:
            try:
                while message := link.receive():
                    self._heard[node] = time.monotonic()
                    with contextlib.suppress(LookupError, TypeError, ValueError):
                        self._hear(message, node)
            except OSError as error:
                del self._links[node]
                for lost in [node] if node else self._others():
                    self._lose(lost, error)
        # One that has finished has made all its calls. It is missed only if it never came to init.
        over = {node: how for node, how in self._endings.items() if how != "unknown"}
        ranks = (self.plan.ranks_of(n) if how != "finished" else [-1] for n, how in over.items())
        return self._request.plus(Request(gone=tuple(rank for each in ranks for rank in each)))

    def endings(self) -> dict[str, str]:
        """By label. It is empty for a machine whose ranks still run."""
        return {self.plan.nodes[n].label: self._endings.get(n, "") for n in self._others()}

    def _others(self) -> list[int]:
        return [node for node in range(len(self.plan.nodes)) if node != self.plan.me]

    def _send(self, message: Message, sender: int | None = None) -> None:
        for node, link in self._links.items():
            if node != sender:
                link.send(**message)

    def _hear(self, message: Message, sender: int) -> None:
        if "request" in message:
            self._request = self._request.plus(as_request(message["request"]))
        elif message["node"] in self._others():
            if message["ending"] in ("finished", "failed", "stopped", "unknown"):
                self._endings.setdefault(message["node"], message["ending"])
            if "news" in message:
                self.news[message["node"]] = dict(message["news"])
            if message["text"]:
                self._say(printable(message["text"]))
        self._send(message, sender)

    def _lose(self, node: int, error: OSError) -> None:
        """Its ranks may outlast its agent, and a fault of the network."""
        if node not in self._endings:
            names = self.plan.own.label, self.plan.nodes[node].label
            text = f"{names[0]} no longer hears from {names[1]}: {error}. That stops no rank."
            text = "" if node and self._endings.get(0, "unknown") != "unknown" else text
            self._hear({"node": node, "text": text, "ending": "unknown"}, node)
