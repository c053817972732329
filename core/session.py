"""A checkup in its role: alone, hosting or joining."""

import asyncio
from collections.abc import Callable

from .board import Board
from .conductor import Conductor
from .errors import BadInput
from .follower import follow
from .inputs import Inputs
from .options import Options
from .pairing.channel import PeerLeft, PeerLost
from .pairing.peers import parse_peer
from .party import Party
from .state import (
    AddPeer,
    Answer,
    ApplyFix,
    CancelSweep,
    Choose,
    Request,
    Retest,
    StartSweep,
    UndoFix,
)
from .station import Station
from .tasks import Crew, first_of
from .worth.conduct import abandon_sweep

IDLE_LIMIT = 3600.0
"""How long a window that has its verdict keeps the other machines waiting."""


class Session:
    def __init__(
        self,
        options: Options,
        inputs: Inputs,
        station: Station,
        board: Board,
        conclude: Callable[[], object],
    ) -> None:
        self._options, self._station, self._board = options, station, board
        self._conclude = conclude
        self._crew = Crew()
        self._party = Party(options, inputs, station, board, self._crew)
        self._conductor: Conductor | None = None
        self._answers: asyncio.Queue[bool] = asyncio.Queue()

    async def run(self) -> str | None:
        try:
            await first_of(self._play(), self._crew.first_failure())
        except PeerLost as lost:
            state = self._board.state
            if state.stage != "verdict" or not state.report:
                if self._options.ssh:  # whose last words take seconds more to wait for
                    self._board.tell(str(lost))
                raise
            sweeping = state.evidence.sweep and state.evidence.sweep.state == "running"
            abandon_sweep(self._board, f"Another machine left. {lost}")
            if self._options.interactive and (state.can_fix or state.can_undo):
                self._board.tell(f"{lost} This machine's fix can still be applied or undone.")
                await asyncio.sleep(IDLE_LIMIT)
            elif not (sweeping or isinstance(lost, PeerLeft)):
                self._board.tell(f"{lost} The verdict stands.")
        return None

    async def close(self, farewell: str) -> None:
        await self._crew.dismiss()
        await self._party.close(farewell)

    def handle(self, request: Request) -> None:
        match request:
            case AddPeer(address):
                try:
                    self._party.peers.put_nowait(parse_peer(address))
                except BadInput as error:
                    self._board.tell(str(error))
            case Answer(yes):
                self._answers.put_nowait(yes)
            case ApplyFix() | UndoFix():
                self._crew.start(self._change_firewall(undo=isinstance(request, UndoFix)))
            case Choose(choices) if self._conductor:
                self._board.record(choices=choices)
                if self._board.state.stage == "verdict":
                    self._conclude()
            case Retest() if self._conductor:
                self._conductor.retest.set()
            case StartSweep() if self._conductor:
                self._conductor.sweep_cancelled.clear()
                self._conductor.sweep_wanted.set()
            case CancelSweep() if self._conductor:
                self._conductor.sweep_cancelled.set()

    async def _ask(self, question: str) -> bool:
        self._board.show(question=question)
        answer = await self._answers.get()
        self._board.show(question=None)
        return answer

    async def _change_firewall(self, *, undo: bool) -> None:
        keeper = self._station.firewall
        if await (keeper.undo() if undo else keeper.apply()):
            keeper.on_change()

    async def _play(self) -> None:
        self._board.begin("facts", "Looking at this machine")
        if not await self._party.gather(self._ask):
            self._reach_verdict()
        elif self._options.role == "join":
            self._board.begin("facts", "Paired. Waiting for the host to begin")
            await follow(self._party.channels[0], self._station, self._board, self._reach_verdict)
        else:
            await self._lead()

    async def _lead(self) -> None:
        changed = self._party.firewall_changed
        changed.clear()
        self._station.firewall.on_change = changed.set
        self._conductor = Conductor(self._board, [self._station, *self._party.remotes])
        await self._conductor.examine()
        self._reach_verdict()
        if self._options.sweep:
            await self._conductor.sweep()
            self._conclude()
        if self._options.interactive:
            attending = self._conductor.attend(changed, self._reach_verdict)
            await first_of(attending, self._until_idle())

    async def _until_idle(self) -> None:
        seen = None
        while seen is not self._board.evidence:
            seen = self._board.evidence
            await asyncio.sleep(IDLE_LIMIT)

    def _reach_verdict(self) -> None:
        if self._options.role != "join":
            host = self._board.evidence.machines[0].label
            stays = self._options.interactive and self._party.remotes
            self._board.begin(
                "verdict", f"Paired until the window on {host} is closed" if stays else ""
            )
        elif not self._party.channels:
            self._board.begin("verdict", "")
        self._conclude()
