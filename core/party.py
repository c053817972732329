"""The other machines of a checkup: bringing them in, keeping them informed, and parting."""

import asyncio
from collections.abc import Awaitable, Callable

from .board import Board
from .errors import UnhangError
from .gathering import Vigil, invitation, labelled, with_master_port_tried
from .inputs import Inputs
from .operations import Describe
from .options import Options
from .pairing import ssh
from .pairing.channel import Channel
from .pairing.meeting import Meeting
from .pairing.peers import Peer, Side
from .remote import RemoteStation
from .station import Station
from .tasks import Crew, first_of
from .text import counted

_SYNC_INTERVAL = 0.08
_NO_ATTEMPTS = {"unpaired": None, "dials": (), "readings": ()}


class Party:
    def __init__(
        self, options: Options, inputs: Inputs, station: Station, board: Board, crew: Crew
    ) -> None:
        self._options, self._inputs, self._station, self._board = options, inputs, station, board
        self._crew = crew
        self._wanted = {"host": inputs.machines, "join": 2, "check": 1}[options.role]
        self._carriers: list[ssh.Carrier] = []
        self.channels: list[Channel] = []
        self.remotes: list[RemoteStation] = []
        """The joiners, on the host."""
        self.peers: asyncio.Queue[Peer] = asyncio.Queue()
        """Addresses to dial, which may be added while waiting."""
        for peer in inputs.peers:
            self.peers.put_nowait(peer)
        self.firewall_changed = asyncio.Event()

    async def gather(self, ask: Callable[[str], Awaitable[bool]]) -> bool:
        """Whether every machine came before the wait ran out."""
        own = await self._station.facts()
        if self._missing:
            own = await with_master_port_tried(own, hosting=self._options.role == "host")
        self._board.record(machines=(own,), waiting_for=self._missing)
        if self._options.carried:
            self.channels.append(await ssh.answer_on_standard_streams(self._inputs.code))
        for destination in self._inputs.ssh:
            await self._bring(destination, ask)
        if self._missing > 0:
            await self._meet()
        joined = self._options.role == "join" and bool(self.channels)
        if complete := joined or not self._board.evidence.waiting_for:
            self._board.record(**_NO_ATTEMPTS)
        return complete

    async def close(self, farewell: str) -> None:
        for remote in self.remotes:
            remote.sync()
        await asyncio.gather(*(channel.close(farewell) for channel in self.channels))
        await asyncio.gather(*(carrier.close() for carrier in self._carriers))

    @property
    def _missing(self) -> int:
        return self._wanted - 1 - len(self.channels)

    async def _bring(self, destination: str, ask: Callable[[str], Awaitable[bool]]) -> None:
        async def may_install(question: str) -> bool:
            return self._options.ssh_install or await ask(question)

        self._board.begin("pairing", f"Starting unhang on {destination}, over SSH")
        self._board.show(prompting=True)
        self._carriers.append(
            carrier := ssh.Carrier(destination, graphical=self._options.interactive)
        )
        python, tell = self._inputs.python, self._board.tell
        channel = await carrier.connect(python, self._options.wait, may_install, tell)
        self._board.show(prompting=False)
        await self._admit(channel)

    async def _meet(self) -> None:
        board, inputs, hosting = self._board, self._inputs, self._options.role == "host"

        def say_who_is_missing() -> None:
            whom = "the other machine" if hosting else "the host"
            if self._wanted > 2:
                whom = counted(self._missing, "more machine")
            if self._missing:
                board.begin("pairing", f"Waiting for {whom}")

        async def admit_all() -> None:
            say_who_is_missing()
            async for channel in meeting.arrivals(self._missing):
                await self._admit(channel)
                say_who_is_missing()

        async def dial_peers() -> None:
            while True:
                meeting.add_peer(await self.peers.get())

        side: Side = "host" if hosting else "join"
        async with Meeting(side, inputs.code, inputs.variables, board.tell) as meeting:
            if hosting:
                board.show(invitation=invitation(inputs.code, board.evidence.machines[0], meeting))
            vigil = Vigil(meeting, self._station, board, hosting=hosting, wanted=self._wanted)
            await first_of(admit_all(), dial_peers(), vigil.keep(self._options.wait))

    async def _admit(self, channel: Channel) -> None:
        board = self._board
        self.channels.append(channel)
        if channel.local_address and channel.local_address == channel.remote_address:
            raise UnhangError("Both sides are on one machine. For that, run unhang check.")
        if self._options.role == "join":
            return
        remote = RemoteStation(channel, len(self.channels), lambda: board.state)
        self.remotes.append(remote)
        self._crew.start(remote.listen(self.firewall_changed.set))
        self._crew.start(self._keep_informed(remote))
        machine = await remote.perform(Describe())
        machines = labelled([*board.evidence.machines, machine])
        channel.name = machines[-1].label
        met_at = (*board.evidence.met_at, *channel.met_at)
        board.record(machines=machines, met_at=met_at, waiting_for=self._missing, **_NO_ATTEMPTS)
        board.tell(f"Paired with {channel.name}.")

    async def _keep_informed(self, remote: RemoteStation) -> None:
        while True:
            remote.sync()
            await asyncio.sleep(_SYNC_INTERVAL)
