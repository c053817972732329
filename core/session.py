"""A checkup in its role: alone, hosting or joining."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from .board import Board
from .conductor import Conductor
from .errors import BadInput, UnhangError
from .follower import follow
from .gathering import Vigil, invitation, labelled
from .inputs import Inputs
from .operations import Describe
from .options import Options
from .pairing import ssh
from .pairing.channel import Channel, PeerLost
from .pairing.meeting import Meeting
from .pairing.peers import Peer, Side, parse_peer
from .remote import RemoteStation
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
from .tasks import cancel_all, first_of
from .text import counted
from .worth.conduct import abandon_sweep

IDLE_LIMIT = 3600.0
"""How long a window that has its verdict keeps the other machines waiting."""
_SYNC_INTERVAL = 0.08
_NO_ATTEMPTS = {"unpaired": None, "dials": (), "readings": ()}


class Session:
    def __init__(
        self,
        options: Options,
        inputs: Inputs,
        station: Station,
        board: Board,
        conclude: Callable[[], object],
    ) -> None:
        self._options, self._inputs, self._station, self._board = options, inputs, station, board
        self._conclude = conclude
        self._channels: list[Channel] = []
        self._remotes: list[RemoteStation] = []
        self._carriers: list[ssh.Carrier] = []
        self._peers: asyncio.Queue[Peer] = asyncio.Queue()
        for peer in inputs.peers:
            self._peers.put_nowait(peer)
        self._conductor: Conductor | None = None
        self._tasks: list[asyncio.Task[Any]] = []
        self._failures: asyncio.Queue[Exception] = asyncio.Queue()
        self._answers: asyncio.Queue[bool] = asyncio.Queue()

    async def run(self) -> str | None:
        try:
            await first_of(self._play(), self._first_failure())
        except PeerLost as lost:
            state = self._board.state
            if state.stage != "verdict":
                raise
            abandon_sweep(self._board, "Another machine left.")
            if self._options.interactive and (state.can_fix or state.can_undo):
                self._board.tell(f"{lost} This machine's fix can still be applied or undone.")
                await asyncio.sleep(IDLE_LIMIT)
        return None

    async def close(self, farewell: str) -> None:
        await cancel_all(self._tasks)
        for remote in self._remotes:
            remote.sync()
        await asyncio.gather(*(channel.close(farewell) for channel in self._channels))
        await asyncio.gather(*(carrier.close() for carrier in self._carriers))

    def handle(self, request: Request) -> None:
        match request:
            case AddPeer(address):
                try:
                    self._peers.put_nowait(parse_peer(address))
                except BadInput as error:
                    self._board.tell(str(error))
            case Answer(yes):
                self._answers.put_nowait(yes)
            case ApplyFix() | UndoFix():
                self._start(self._change_firewall(undo=isinstance(request, UndoFix)))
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

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self._failures.put_nowait(error)

        self._tasks.append(asyncio.create_task(guarded()))

    async def _first_failure(self) -> None:
        raise await self._failures.get()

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
        board, role = self._board, self._options.role
        board.begin("facts", "Looking at this machine")
        own = await self._station.facts()
        wanted = self._inputs.machines if role == "host" else 2 if role == "join" else 1
        board.record(machines=(own,), waiting_for=wanted - 1)
        if self._options.carried:
            self._channels.append(await ssh.answer_on_standard_streams(self._inputs.code))
        for destination in self._inputs.ssh:
            await self._bring(destination)
        if len(self._channels) < wanted - 1:
            await self._meet(wanted)
        if not self._channels if role == "join" else board.evidence.waiting_for:
            self._reach_verdict()
        elif role == "join":
            board.record(**_NO_ATTEMPTS)
            board.begin("facts", "Paired. Waiting for the host to begin")
            await follow(self._channels[0], self._station, board, self._reach_verdict)
        else:
            board.record(**_NO_ATTEMPTS)
            await self._lead()

    async def _bring(self, destination: str) -> None:
        async def may_install(question: str) -> bool:
            return self._options.ssh_install or await self._ask(question)

        self._board.begin("pairing", f"Starting unhang on {destination}, over SSH")
        self._board.show(prompting=True)
        self._carriers.append(
            carrier := ssh.Carrier(destination, graphical=self._options.interactive)
        )
        python, tell = self._inputs.python, self._board.tell
        channel = await carrier.connect(python, self._options.wait, may_install, tell)
        self._board.show(prompting=False)
        await self._admit(channel)

    async def _meet(self, wanted: int) -> None:
        """Until all have come, or the wait has run out."""
        board, inputs, hosting = self._board, self._inputs, self._options.role == "host"

        async def admit_all() -> None:
            while (missing := wanted - 1 - len(self._channels)) > 0:
                whom = counted(missing, "more machine") if wanted > 2 else "the other machine"
                board.begin("pairing", f"Waiting for {whom if hosting else 'the host'}")
                await self._admit(await meeting.next())

        async def dial_peers() -> None:
            while True:
                meeting.add_peer(await self._peers.get())

        side: Side = "host" if hosting else "join"
        async with Meeting(side, inputs.code, inputs.variables, board.tell) as meeting:
            if hosting:
                board.show(invitation=invitation(inputs.code, board.evidence.machines[0], meeting))
            vigil = Vigil(meeting, self._station, board, hosting=hosting, wanted=wanted)
            await first_of(admit_all(), dial_peers(), vigil.keep(self._options.wait))

    async def _admit(self, channel: Channel) -> None:
        board = self._board
        self._channels.append(channel)
        if channel.local_address and channel.local_address == channel.remote_address:
            raise UnhangError("Both sides are on one machine. For that, run unhang check.")
        if self._options.role == "join":
            return
        remote = RemoteStation(channel, len(self._channels), lambda: board.state)
        self._remotes.append(remote)
        self._start(remote.listen(self._firewall_changed))
        self._start(self._keep_informed(remote))
        machine = await remote.perform(Describe())
        machines = labelled([*board.evidence.machines, machine])
        channel.name = machines[-1].label
        met_at, missing = (*board.evidence.met_at, *channel.met_at), board.evidence.waiting_for - 1
        board.record(machines=machines, met_at=met_at, waiting_for=missing, **_NO_ATTEMPTS)
        board.tell(f"Paired with {channel.name}.")

    async def _keep_informed(self, remote: RemoteStation) -> None:
        while True:
            remote.sync()
            await asyncio.sleep(_SYNC_INTERVAL)

    def _firewall_changed(self) -> None:
        if self._conductor:
            self._conductor.firewall_changed.set()

    async def _lead(self) -> None:
        self._conductor = Conductor(self._board, [self._station, *self._remotes])
        self._station.firewall.on_change = self._firewall_changed
        await self._conductor.examine()
        self._reach_verdict()
        if self._options.sweep:
            await self._conductor.sweep()
            self._conclude()
        if self._options.interactive:
            await first_of(self._conductor.attend(self._reach_verdict), self._until_idle())

    async def _until_idle(self) -> None:
        seen = None
        while seen is not self._board.evidence:
            seen = self._board.evidence
            await asyncio.sleep(IDLE_LIMIT)

    def _reach_verdict(self) -> None:
        if self._options.role != "join":
            host = self._board.evidence.machines[0].label
            stays = self._options.interactive and self._remotes
            self._board.begin(
                "verdict", f"Paired until the window on {host} is closed" if stays else ""
            )
        elif not self._channels:
            self._board.begin("verdict", "")
        self._conclude()
