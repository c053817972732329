"""The other machines of a checkup: pairing with them, updating them, and disconnecting."""

import asyncio
import os
from itertools import zip_longest
from pathlib import Path

from ..base.errors import UnhangError
from ..base.tasks import TaskGroup, first_of
from ..base.text import counted
from ..model.machine import labelled
from ..model.operations import Describe
from ..model.state import SshTarget
from ..pairing import ssh
from ..pairing.channel import Channel
from ..pairing.loop import Pairing
from ..pairing.peers import Peer, Side
from ..pairing.targets import remember_targets
from .inputs import Inputs
from .local_machine import LocalMachine
from .remote_machine import RemoteMachine
from .stages.pairing import (
    PairingWait,
    notice_new_addresses,
    show_addresses,
    with_master_port_tried,
)
from .state_store import StateStore

_SYNC_INTERVAL = 0.08
_NO_ATTEMPTS = {"unpaired": None, "probes": (), "readings": ()}


class PairedMachines:
    def __init__(
        self, inputs: Inputs, local: LocalMachine, store: StateStore, tasks: TaskGroup
    ) -> None:
        self._options, self._inputs, self._local, self._store = inputs.options, inputs, local, store
        self._tasks = tasks
        self._wanted = {"host": inputs.machines, "join": 2, "check": 1}[inputs.options.role]
        self._ssh: list[ssh.SshConnection] = []
        self.channels: list[Channel] = []
        self.remotes: list[RemoteMachine] = []
        """The joiners, on the host."""
        self.peers: asyncio.Queue[Peer] = asyncio.Queue()
        """Addresses to connect to, which may be added while waiting."""
        for peer in inputs.peers:
            self.peers.put_nowait(peer)
        self.firewall_changed = asyncio.Event()

    async def gather(self, ask: ssh.Ask) -> bool:
        """Whether every machine came before the wait ran out."""
        own = await self._local.facts()
        if self._missing:
            own = await with_master_port_tried(own, hosting=self._options.role == "host")
        self._store.record(machines=(own,), waiting_for=self._missing)
        if self._options.carried:
            self.channels.append(await ssh.answer_on_standard_streams(self._inputs.code))
        places = self._inputs.ssh, self._options.ssh_folders, self._options.ssh_containers
        for destination, folder, container in zip_longest(*places):
            await self._start_over_ssh(
                destination, folder, container or self._options.container, ask
            )
        if self._missing > 0:
            await self._pair()
        joined = self._options.role == "join" and bool(self.channels)
        if complete := joined or not self._store.evidence.waiting_for:
            self._store.record(**_NO_ATTEMPTS)
        return complete

    async def close(self, reason: str) -> None:
        for remote in self.remotes:
            remote.sync()
        await asyncio.gather(*(channel.close(reason) for channel in self.channels))
        await asyncio.gather(*(connection.close() for connection in self._ssh))

    @property
    def _missing(self) -> int:
        return self._wanted - 1 - len(self.channels)

    async def _start_over_ssh(
        self, destination: str, folder: str | None, container: str | None, ask: ssh.Ask
    ) -> None:
        async def may_install(question: str) -> bool:
            return self._options.ssh_install or await ask(question)

        self._store.begin("pairing", f"Starting unhang on {destination}, over SSH")
        self._store.show(prompting=True)
        login = ssh.SshConnection(
            destination, self._store.tell, graphical=self._options.interactive
        )
        self._ssh.append(login)
        await login.log_in(self._options.wait)
        # The project may not have been copied yet.
        folders = [*([folder] if folder else ssh.same_place(Path.cwd())), "~"]
        arguments, python = ["join", "--carried"], self._inputs.python.path
        if container:
            arguments, python = [*arguments, f"--container={container}"], ""
            if self._options.container and self._options.python:
                arguments.append(f"--python={os.fspath(self._options.python)}")
        channel = await login.start(arguments, folders, python, may_install)
        self._store.show(prompting=False)
        await self._admit(channel)
        target = SshTarget(destination, self._store.evidence.machines[-1].name, login.folder)
        self._store.show(targets=(*self._store.state.targets, target))
        remember_targets(self._store.state.targets)

    async def _pair(self) -> None:
        store, inputs, hosting = self._store, self._inputs, self._options.role == "host"

        async def admit_all() -> None:
            while self._missing:
                whom = "the other machine" if hosting else "the host"
                if self._wanted > 2:
                    whom = counted(self._missing, "more machine")
                store.begin("pairing", f"Waiting for {whom}")
                await self._admit(await pairing.next_machine())

        async def add_peers() -> None:
            while True:
                pairing.add_peer(await self.peers.get())

        side: Side = "host" if hosting else "join"
        async with Pairing(side, inputs.code, inputs.variables, store.tell) as pairing:
            self._local.firewall.known.was_typed = pairing.book.was_given
            showing = show_addresses(pairing, store, hosting=hosting)
            waiting = PairingWait(pairing.book, self._local, store, side, self._wanted)
            await first_of(showing, admit_all(), add_peers(), waiting.keep(self._options.wait))

    async def _admit(self, channel: Channel) -> None:
        store = self._store
        self.channels.append(channel)
        self._local.firewall.known.paired_from(channel.remote_address)
        if channel.local_address and channel.local_address == channel.remote_address:
            raise UnhangError("Both sides are on one machine. For that, run unhang check.")
        await notice_new_addresses(self._local, store)
        if self._options.role == "join":
            return
        remote = RemoteMachine(channel, len(self.channels), lambda: store.state)
        self.remotes.append(remote)
        self._tasks.start(remote.listen(self.firewall_changed.set))
        self._tasks.start(self._send_updates(remote))
        machine = await remote.perform(Describe())
        machines = labelled([*store.evidence.machines, machine])
        channel.name = machines[-1].label
        met_at = (*store.evidence.met_at, *channel.met_at)
        store.record(machines=machines, met_at=met_at, waiting_for=self._missing, **_NO_ATTEMPTS)
        store.tell(f"Paired with {channel.name}.")

    async def _send_updates(self, remote: RemoteMachine) -> None:
        while True:
            remote.sync()
            await asyncio.sleep(_SYNC_INTERVAL)
