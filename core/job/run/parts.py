"""What is known of each machine's part of a run, and how it is kept up to date."""

import asyncio
import contextlib
import itertools
import time
from collections import deque
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ...agent.run_files import RunFiles, State
from ...agent.stopping import Request
from ...base.errors import UnhangError
from ...base.tasks import in_thread
from ...model.measurements import History
from ...model.timeline import Clock
from . import folders, own_part
from .client import Client, JobState
from .messages import SILENCE, Answer, Ask, Seen
from .output import Lines

if TYPE_CHECKING:
    from ...pairing.channel import Channel

ASK_SECONDS, UNATTENDED_SECONDS = 0.1, 1.0
QUIET_SECONDS = 8.0
"""After so long without an answer, a machine counts as out of reach."""
RETRY_SECONDS = (1.0, 2.0, 5.0, 10.0, 30.0)
CURRENT_SECONDS = 3.0
BACKLOG = 2**13
"""How much of the earlier output is shown on attaching."""
_CLOCK_SAMPLES = 100
_NOT_WORTH_RETRYING = ("Permission denied", "Host key verification failed")

Connect = Callable[[], Awaitable["Channel"]]


class Part:
    def __init__(self, files: RunFiles, client: Client, *, from_start: bool, pause: float) -> None:
        self.files, self.label = files, files.label
        self._client, self._pause = client, pause
        self.channel: Channel | None = None
        self.connect: Connect | None = None
        self.state: State | None = None
        self.running = self.is_watched = self.complete = False
        self.seen: Seen | None = None
        self.history, self._history_at = History(), 0
        self.is_known = False
        """It has answered, or it is clear that it will not for now."""
        self.heard: float | None = None
        """When it last answered."""
        self.problem = ""
        """Why it cannot be asked."""
        self.request = Request()
        self.told: JobState | None = None
        self.cleared = False
        self._sent: tuple[Request, JobState | None] = Request(), None
        self._lines = Lines(0) if from_start else None
        self._position: int | None = 0 if from_start else None
        self._seen_at, self._tried = 0, time.monotonic()
        self._clocks: deque[tuple[float, float]] = deque(maxlen=_CLOCK_SAMPLES)
        self._copied = 0.0

    @property
    def clock(self) -> Clock:
        """The quickest round trip bounds the offset best."""
        half, offset = min(self._clocks, default=(0.0, 0.0))
        return Clock(self.label, round(offset, 6), round(half, 6))

    @property
    def out_of_reach(self) -> str:
        """Why, if it is."""
        if self.complete or self.problem:
            return "" if self.complete else self.problem
        quiet = self.channel and time.monotonic() - self._tried > QUIET_SECONDS
        return "It does not answer. It may be suspended, or the link is down." if quiet else ""

    @property
    def is_current(self) -> bool:
        """Somebody else is following the run, so the copy is as good as an answer."""
        return time.time() - (self.heard or 0) < CURRENT_SECONDS

    @property
    def has_begun(self) -> bool:
        """Its agent has started the command, and not refused or waited."""
        return bool(self.state and self.state.processes[1:])

    @property
    def has_all(self) -> bool:
        """It has been sent what it should know."""
        return self.request == self._sent[0] and self.told is self._sent[1]

    def read_copy(self) -> None:
        """What was last heard of another machine."""
        self.state = folders.read_state(self.files)
        self.seen = folders.decoded(self.files.read("seen"), Seen)
        self.history = folders.decoded(self.files.read("history"), History) or self.history
        if heard := folders.decoded(self.files.read("heard"), folders.Heard):
            self.heard, self.complete = heard.time, heard.complete
            self._clocks.append((heard.clock.uncertainty, heard.clock.offset))
        self.running = self.is_watched = bool(
            self.state and not (self.state.ended or self.complete)
        )

    async def keep_up(self) -> None:
        if not self.channel and (own_part.is_live(self.files) or self.complete):
            await self._ask_forever(None)
        if self.is_known:
            return
        for attempt in itertools.count():
            try:
                if not self.channel and self.connect:
                    self.channel, self._sent = await self.connect(), (Request(), None)
                    self.channel.silence, self._tried = SILENCE, time.monotonic()
                if not self.channel:
                    self.problem = self.problem or "unhang has no SSH login to it from here."
                    self.is_known = True
                    return
                await self._ask_forever(self.channel)
            except UnhangError as error:
                self.channel, self.problem, self.is_known = None, str(error), True
                if self.complete or any(text in self.problem for text in _NOT_WORTH_RETRYING):
                    return
            await asyncio.sleep(RETRY_SECONDS[min(attempt, len(RETRY_SECONDS) - 1)])

    async def tell_ending(self, state: JobState) -> None:
        self.told = state
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(QUIET_SECONDS):
                while self.channel and not (self.has_all or self.out_of_reach):
                    await asyncio.sleep(0.01)

    async def _ask_forever(self, channel: "Channel | None") -> None:
        while True:
            news = self.request, self.told
            request = None if self.request == self._sent[0] else self.request
            told = None if self.told is self._sent[1] else self.told
            ask = Ask(self._position, self._seen_at, self._history_at, request, told, self.cleared)
            asked = time.time()
            if channel:
                channel.send(ask)
                answer: Answer = await channel.receive(Answer)
                half = (time.time() - asked) / 2
                self._clocks.append((half, answer.time - asked - half))
            else:
                answer = own_part.answer(self.files, ask)
            self._sent = news
            copies = bool(channel and not answer.shared)
            before, was_complete = self.state, self.complete
            if copies:
                self._copy(answer)
            more = await self._take(answer, copies=copies)
            if copies and (
                self.state != before
                or self.complete != was_complete
                or time.time() - self._copied > 1
            ):
                self._copy_state()
            if not more:
                await self._rest()

    async def _rest(self) -> None:
        for _ in range(round(self._pause / ASK_SECONDS)):
            await asyncio.sleep(ASK_SECONDS)
            if not self.has_all:
                return

    async def _take(self, answer: Answer, *, copies: bool) -> bool:
        """Returns whether more output is waiting."""
        self.seen = folders.decoded(bytes(answer.seen), Seen) or self.seen
        self.history = folders.decoded(bytes(answer.history), History) or self.history
        self._seen_at, self._history_at = answer.seen_at, answer.history_at
        if self._lines is None:
            self._lines = Lines(shown_from := max(0, answer.end - BACKLOG))
            self._position = min(shown_from, self.files.log.end()) if copies else shown_from
            more = self._position < answer.end
        else:
            self._position = answer.position + len(answer.output)
            more = bool(answer.output) and self._position < answer.end
            last = answer.complete and not more
            if lines := self._lines.take(answer.position, answer.output, last=last):
                # A terminal that is slow must not silence the heartbeat.
                await in_thread(lambda: self._client.on_output(self.label, lines))
        self.state, self.running, self.is_watched = answer.state, answer.running, answer.watched
        self.complete = answer.complete and not more
        self.heard, self._tried, self.problem = time.time(), time.monotonic(), ""
        self.is_known |= not (answer.complete and more)
        return more

    def _copy(self, answer: Answer) -> None:
        """Into this machine's folder, for whoever looks at the run next."""
        if answer.output or not self._copied:
            self.files.log.write(answer.position if answer.output else 0, answer.output)
        for kind, content in ("seen", bytes(answer.seen)), ("history", bytes(answer.history)):
            if content != b"null":
                folders.store(Path(self.files.path(kind)), content)

    def _copy_state(self) -> None:
        self._copied = time.time()
        if self.state:
            self.files.write("state", self.state)
        heard = folders.Heard(self._copied, self.clock, self.complete)
        folders.store(Path(self.files.path("heard")), msgspec.json.encode(heard))
