"""A checkup in its role: alone, hosting or joining."""

import asyncio
from collections.abc import Callable

from ..base.errors import BadInput
from ..base.tasks import TaskGroup, first_of
from ..model.operations import MachineHandle
from ..model.state import (
    AddPeer,
    Answer,
    ApplyFix,
    CancelSweep,
    Choose,
    Proposal,
    Request,
    Retest,
    StartSweep,
    UndoFix,
)
from ..pairing.channel import PeerLeft, PeerLost
from ..pairing.peers import parse_peer
from .host_run import HostRun
from .inputs import Inputs
from .joiner_run import follow
from .local_machine import LocalMachine
from .paired_machines import PairedMachines
from .stages.sweep import abandon_sweep
from .state_store import StateStore

IDLE_LIMIT = 3600.0
"""How long a window that has its verdict keeps the other machines waiting."""


class CheckupSession:
    def __init__(
        self, inputs: Inputs, local: LocalMachine, store: StateStore, conclude: Callable[[], object]
    ) -> None:
        self._options, self._local, self._store = inputs.options, local, store
        self._conclude = conclude
        self._tasks = TaskGroup()
        self._paired = PairedMachines(inputs, local, store, self._tasks)
        self._host_run: HostRun | None = None
        self._answers: asyncio.Queue[bool] = asyncio.Queue()

    async def run(self) -> None:
        try:
            await first_of(self._run_role(), self._tasks.first_failure())
        except PeerLost as lost:
            state = self._store.state
            if state.stage != "verdict" or not state.report:
                if self._options.ssh:  # closing ssh takes some seconds more
                    self._store.tell(str(lost))
                raise
            sweeping = state.evidence.sweep and state.evidence.sweep.state == "running"
            abandon_sweep(self._store, f"Another machine left. {lost}")
            if self._options.interactive and (state.can_fix or state.can_undo):
                self._store.tell(f"{lost} This machine's fix can still be applied or undone.")
                await asyncio.sleep(IDLE_LIMIT)
            elif not (sweeping or isinstance(lost, PeerLeft)):
                self._store.tell(f"{lost} The verdict is still valid.")

    async def close(self, reason: str) -> None:
        await self._tasks.cancel()
        await self._paired.close(reason)

    def handle(self, request: Request) -> None:
        match request:
            case AddPeer(address):
                try:
                    self._paired.peers.put_nowait(parse_peer(address))
                except BadInput as error:
                    self._store.tell(str(error))
            case Answer(yes):
                self._answers.put_nowait(yes)
            case ApplyFix() | UndoFix():
                self._tasks.start(self._change_firewall(undo=isinstance(request, UndoFix)))
            case Choose(choices) if self._host_run:
                self._store.record(choices=choices)
                if self._store.state.stage == "verdict":
                    self._conclude()
            case Proposal() if self._host_run:
                self._store.show(proposal=request)
            case Retest() if self._host_run:
                self._host_run.retest.set()
            case StartSweep() if self._host_run:
                self._host_run.sweep_cancelled.clear()
                self._host_run.sweep_wanted.set()
            case CancelSweep() if self._host_run:
                self._host_run.sweep_cancelled.set()

    async def _ask(self, question: str) -> bool:
        self._store.show(question=question)
        answer = await self._answers.get()
        self._store.show(question=None)
        return answer

    async def _change_firewall(self, *, undo: bool) -> None:
        firewall = self._local.firewall
        if await (firewall.undo() if undo else firewall.apply()):
            firewall.on_change()

    async def _run_role(self) -> None:
        self._store.begin("facts", "Checking this machine")
        await self._local.firewall.announce_prompt((await self._local.facts()).program)
        if self._options.role != "check" and not self._options.ssh:
            await self._local.firewall.announce_prompt()
        if not await self._paired.gather(self._ask):
            self._reach_verdict()
        elif self._options.role == "join":
            self._store.begin("facts", "Paired. Waiting for the host to begin")
            await follow(self._paired.channels[0], self._local, self._store, self._reach_verdict)
        else:
            await self._host()

    async def _host(self) -> None:
        changed = self._paired.firewall_changed
        changed.clear()
        self._local.firewall.on_change = changed.set
        handles: list[MachineHandle] = [self._local, *self._paired.remotes]
        self._host_run = HostRun(self._store, handles, self._options.wait)
        await self._host_run.check_up()
        self._reach_verdict()
        if self._options.sweep:
            await self._host_run.sweep()
            self._conclude()
        if self._options.interactive:
            serving = self._host_run.serve_requests(changed, self._reach_verdict)
            await first_of(serving, self._until_idle())

    async def _until_idle(self) -> None:
        seen = None
        while seen is not self._store.evidence:
            seen = self._store.evidence
            await asyncio.sleep(IDLE_LIMIT)

    def _reach_verdict(self) -> None:
        if self._options.role != "join":
            host = self._store.evidence.machines[0].label
            stays = self._options.interactive and self._paired.remotes
            self._store.begin(
                "verdict", f"Paired until the window on {host} is closed" if stays else ""
            )
        elif not self._paired.channels:
            self._store.begin("verdict", "")
        self._conclude()
