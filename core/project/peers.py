"""The machines as the host sees them, and the other end of that talk."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from ..base.errors import UnhangError
from ..base.tasks import in_thread
from ..base.text import printable
from ..base.values import Text, Value
from . import messages as m
from .local import LocalProject

if TYPE_CHECKING:  # slow to import, and the login does not need it
    from ..pairing.channel import Channel


class _Answer(Value, frozen=True):
    value: msgspec.Raw
    error: Text = ""


@dataclass(frozen=True)
class Peer:
    label: str
    end: "Channel | LocalProject"
    login: str = ""
    """Its SSH destination. Without one, nothing can be copied."""
    address: str = ""
    """On the link that the job will use."""
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def ask(self, request: m.Comparing | m.Copying, kind: Any = None) -> Any:
        if isinstance(end := self.end, LocalProject):
            return await in_thread(lambda: end.answer(request))
        # Shielded, because the answer to a cancelled request would be taken for the next one's.
        # If that one fails, the next request says so, and asyncio need not.
        exchange = asyncio.create_task(self._exchange(end, request))
        exchange.add_done_callback(lambda task: task.cancelled() or task.exception())
        answer = await asyncio.shield(exchange)
        if answer.error:
            raise UnhangError(f"On {self.label}: {answer.error}")
        return end.decode(answer.value, kind)

    async def _exchange(self, channel: "Channel", request: object) -> _Answer:
        async with self._turn:
            channel.send(request)
            answer: _Answer = await channel.receive(_Answer)
            return answer


async def answer_host(channel: "Channel", project: LocalProject, *, logged_in: bool) -> bool:
    """Whether the job may start. A host that is only paired cannot choose files, or write any."""
    kinds = m.Comparing | m.Copying if logged_in else m.Comparing

    def answer(request: m.Comparing | m.Copying) -> _Answer:
        if isinstance(request, m.TakeSurvey):
            own = project.description.needs
            request = request if logged_in else m.TakeSurvey(own)
        try:
            return _Answer(msgspec.Raw(msgspec.json.encode(project.answer(request))))
        except UnhangError as error:
            return _Answer(msgspec.Raw(b"null"), printable(str(error))[:1000])

    while True:
        request = await channel.receive(kinds)
        channel.send(await in_thread(lambda: answer(request)))  # noqa: B023
        if isinstance(request, m.Conclude | m.Leave):
            return isinstance(request, m.Conclude)
