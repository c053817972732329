"""The messages between a host and a joiner, and the host's handle on a joiner."""

import asyncio
import itertools
from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ..base.tasks import within
from ..base.values import Index, Text, Value
from ..model import operations as op
from ..model import plausible
from ..model.evidence import Evidence
from ..model.operations import Lanes, Operation, OperationFailed, Returns
from ..model.state import Proposal, Stage, State
from ..model.trial import Lane, Trial
from ..pairing.channel import Channel, PeerLost, not_allowed

T = TypeVar("T")

ANSWER_PATIENCE = 900.0
"""Every operation has a shorter limit of its own, so only a broken peer meets this one."""

_NEED_NO_EVIDENCE = (op.Connect, op.Measure, op.MeasureThroughput, op.StopListening)
"""They start at once, and the joiner draws its conclusions while they wait for the network."""


def believable(told: T, sender: str) -> T:
    try:
        plausible.check(told)
    except ValueError as error:
        raise not_allowed(sender, error) from None
    return told


class _Message(Value, frozen=True, tag=True):
    pass


class Call(_Message, frozen=True):
    number: int
    operation: Operation


class Update(_Message, frozen=True):
    """Evidence only. Each machine draws its own findings, plan and scripts from it."""

    you: Index
    stage: Stage
    activity: Text
    trials: tuple[Trial, ...]
    evidence: Evidence | None = None
    """Without its trials, and only when it has changed."""
    proposal: Proposal | None = None


class Reply(_Message, frozen=True):
    number: int
    result: msgspec.Raw
    error: Text | None = None


class Progress(_Message, frozen=True):
    lanes: Lanes


class FirewallChanged(_Message, frozen=True):
    pass


class RemoteMachine:
    def __init__(self, channel: Channel, index: int, state: Callable[[], State]) -> None:
        self.channel, self._index, self._state = channel, index, state
        self.on_lanes: Callable[[tuple[Lane, ...]], None] = lambda _: None
        self._replies: dict[int, asyncio.Future[Reply]] = {}
        self._numbers = itertools.count()
        self._sent_update: Update | None = None
        self._sent_evidence: Evidence | None = None

    async def perform(self, operation: Returns[T]) -> T:
        if not isinstance(operation, _NEED_NO_EVIDENCE):
            self.sync()
        number = next(self._numbers)
        self._replies[number] = asyncio.get_running_loop().create_future()
        self.channel.send(Call(number, operation))  # type: ignore[arg-type]
        try:
            reply = await within(ANSWER_PATIENCE, self._replies[number])
        except TimeoutError:
            raise PeerLost(f"{self.channel.name} has stopped answering requests.") from None
        finally:
            del self._replies[number]
        if reply.error is not None:
            raise OperationFailed(f"On {self.channel.name}: {reply.error}")
        result: T = self.channel.decode(reply.result, operation.result_type())
        return believable(result, self.channel.name)

    async def listen(self, firewall_changed: Callable[[], None]) -> None:
        """Runs until the joiner is lost."""
        while True:
            message = await self.channel.receive(Reply | Progress | FirewallChanged)
            if isinstance(message, Progress):
                self.on_lanes(believable(message, self.channel.name).lanes)
            elif isinstance(message, FirewallChanged):
                firewall_changed()
            elif (waiting := self._replies.get(message.number)) and not waiting.done():
                waiting.set_result(message)

    def sync(self) -> None:
        """Bring the joiner's view up to date."""
        state = self._state()
        if self._index >= len(state.evidence.machines):
            return
        activity, evidence = state.activity, replace(state.evidence, trials=())
        if state.stage == "pairing":  # the host's search for the others is not this machine's
            activity = "Paired. Waiting for the other machines"
            evidence = replace(evidence, unpaired=None, probes=(), readings=())
        update = Update(
            self._index, state.stage, activity, state.evidence.trials, None, state.proposal
        )
        if evidence != self._sent_evidence:
            self.channel.send(replace(update, evidence=evidence))
        elif update != self._sent_update:
            self.channel.send(update)
        self._sent_update, self._sent_evidence = update, evidence
