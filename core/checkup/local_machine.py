"""This machine, carrying out the host's operations within its own limits."""

import asyncio
import contextlib
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from ..backends.gloo import interfaces_to_try
from ..base.errors import UnhangError
from ..base.tasks import cancel_all, in_thread
from ..launch import scripts
from ..machine.adapters import read_adapters
from ..machine.engines import read_engines
from ..machine.facts import gather_facts
from ..machine.names import full_name, look_up
from ..machine.ports import busy_ports
from ..machine.rdma import rdma_ports
from ..model import operations as op
from ..model.machine import Machine, RdmaPort, Torch, reachable_addresses
from ..model.operations import OperationFailed
from ..model.trial import Lane
from ..probes.perftest import Perftest
from ..probes.prober import Prober
from ..reports.export import StagedScripts
from ..speedup.sweeper import Sweeper
from ..systems.scratch import Scratch, remove_abandoned
from ..trial.supervisor import Supervisor
from .inputs import Inputs
from .local_firewall import LocalFirewall
from .state_store import StateStore

T = TypeVar("T")

_SCRATCH = "unhang-"
_RELEASE_SECONDS = 0.2
"""Pairing has just closed the master port, and a child that is starting may still hold it."""


class LocalMachine:
    """Entering it starts the import of torch, so that this overlaps with pairing."""

    def __init__(self, inputs: Inputs, store: StateStore) -> None:
        self._inputs, self._store = inputs, store
        remove_abandoned(temporary := Path(tempfile.gettempdir()), _SCRATCH)
        self._folder = Scratch(temporary, _SCRATCH)
        self._prober = Prober(self._folder.path)
        self._perftest = Perftest(self._folder.path)
        self._supervisor = Supervisor(inputs.python, inputs.variables, self._folder.path)
        self._sweeper = Sweeper(inputs.variables, self._folder.path)
        self._one_job = asyncio.Lock()
        self.staged = StagedScripts(inputs.options.out or self._folder.path)
        self.firewall = LocalFirewall(inputs.options, store)
        self.on_lanes: Callable[[tuple[Lane, ...]], None] = lambda _: None

    async def __aenter__(self) -> "LocalMachine":
        interfaces = interfaces_to_try(read_adapters(), self._inputs.variables)
        self._torch = asyncio.create_task(self._load_torch(interfaces))
        self._facts = asyncio.create_task(self._gather())
        await asyncio.sleep(0)
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel_all([self._torch, self._facts])
        await asyncio.gather(self._supervisor.close(), self._prober.close(), self._perftest.close())
        self.staged.discard()
        self._folder.remove()

    async def facts(self) -> Machine:
        """With torch, if its import has finished."""
        machine = await asyncio.shield(self._facts)
        return replace(machine, torch=self._torch.result() if self._torch.done() else None)

    async def follow_network(self) -> bool:
        """Gathers the facts again if this machine's addresses have changed, and says so."""
        known = await self.facts()
        if reachable_addresses(known.adapters) == reachable_addresses(read_adapters()):
            return False

        async def gather() -> Machine:
            return replace(await self._read_facts(), program=known.program, engines=known.engines)

        async def without_picks(loading: asyncio.Task[Torch]) -> Torch:
            return replace(await loading, gloo_picks=())  # They were made on the old network.

        self._facts = asyncio.create_task(gather())
        self._torch = asyncio.create_task(without_picks(self._torch))
        return True

    async def perform(self, operation: op.Returns[T]) -> T:
        starts_ranks = isinstance(operation, op.RunRanks | op.RunScript | op.RunSweep)
        try:
            async with self._one_job if starts_ranks else contextlib.nullcontext():
                result: T = await self._perform(operation)
        except (UnhangError, OSError) as error:
            raise OperationFailed(str(error)) from error
        return result

    async def _load_torch(self, interfaces: Sequence[str]) -> Torch:
        torch = await self._supervisor.load_torch(interfaces)
        if self._inputs.own_network:  # Its addresses are not among this machine's.
            return replace(torch, gloo_picks=(), nccl_pick=None)
        return torch

    async def _read_facts(self) -> Machine:
        inputs = self._inputs
        machine = await gather_facts(inputs.variables, inputs.python.path, inputs.preferences)
        if (c10d := inputs.c10d) and not c10d.address:
            c10d = replace(c10d, address=await full_name())
        machine = replace(machine, line_ends=inputs.line_ends, c10d=c10d)
        return inputs.inside.seen_from(machine) if inputs.inside else machine

    async def _gather(self) -> Machine:
        machine, program, engines = await asyncio.gather(
            self._read_facts(),
            self._prober.start(None if self._inputs.own_network else self._inputs.python),
            read_engines(self._inputs.python, self._folder.path),
        )
        return replace(machine, program=program, engines=engines)

    async def _perform(self, operation: object) -> Any:
        machine, me = await self.facts(), self._store.state.me
        match operation:
            case op.Describe():
                adapters = read_adapters()
                return replace(machine, adapters=adapters, rdma=rdma_ports(adapters))
            case op.DescribeTorch():
                return await asyncio.shield(self._torch)
            case op.LookUp(name):
                return await look_up(name)
            case op.Listen(ports, token):
                opened, data = await self._prober.listen(token, ports, machine.ephemeral_ports)
                if set(ports) - set(opened):
                    await asyncio.sleep(_RELEASE_SECONDS)
                    opened, data = await self._prober.listen(token, ports, machine.ephemeral_ports)
                self.firewall.listened_on.update(opened)
                closed = [port for port in ports if port not in opened]
                return op.Listening(opened, data, await in_thread(lambda: busy_ports(closed)))
            case op.StopListening():
                await self._perftest.close()
                return await self._prober.stop_listening()
            case op.Connect(targets):
                results = await self._prober.connect(targets, machine.adapters)
                self.firewall.known.probed(targets, results)
                return results
            case op.Measure(target, round_trips):
                return await self._prober.measure(target, round_trips)
            case op.MeasureThroughput(target, outward):
                return await self._prober.throughput(target, outward)
            case op.ServeRdma(name):
                return await self._perftest.serve(_rdma_port(name))
            case op.MeasureRdma(name, address, port):
                return await self._perftest.measure(_rdma_port(name), address, port)
            case op.ReadFirewall(needs):
                self.firewall.check_request(needs, machine)
                return await self.firewall.read(needs, machine)
            case op.ReviewRules():
                return await self.firewall.review()
            case op.OfferFix():
                return await self.firewall.fix_if_agreed()
            case op.RunRanks():
                await asyncio.shield(self._torch)
                return await self._supervisor.run_ranks(operation, me, self.on_lanes)
            case op.RunScript(digest, on_gpu):
                return await self._run_script(digest, machine, me, on_gpu)
            case op.StopTrial():
                return self._supervisor.stop_trial()
            case op.RunSweep(digest):
                plan, validated = self._store.state.plan, self._store.state.scripts
                if not validated or plan is None or plan.digest != digest:
                    raise UnhangError("this plan's launch script has not passed.")
                return await self._sweeper.run(validated, machine.system, plan.backend)
            case op.ReadSweep():
                return self._sweeper.points()
            case op.StopSweep():
                return self._sweeper.stop()

    async def _run_script(
        self, digest: str, machine: Machine, me: int, on_gpu: bool
    ) -> tuple[Lane, ...]:
        plan = self._store.state.plan
        if plan is None or plan.digest != digest:
            raise UnhangError("the machines made different plans. Do their versions differ?")
        claimed = [node for node in plan.nodes if scripts.claims(node, machine)]
        own = machine.name, self._inputs.python.path  # a script also knows a machine by its name
        there = (box.engine, box.name) if (box := machine.container) else None
        planned = [(node.hostname, node.python, node.container) for node in claimed]
        if claimed != [plan.nodes[me]] or planned != [(*own, there)]:
            raise UnhangError("the plan confuses this machine with another, so it was not run.")
        files = scripts.render(plan)
        script = self.staged.stage(files) / scripts.script_to_validate(machine.system)
        self._store.offer_scripts(digest, files)
        return await self._supervisor.run_script(
            script, plan, claimed[0], me, self.on_lanes, on_gpu
        )


def _rdma_port(name: str) -> RdmaPort:
    if port := next((port for port in rdma_ports(read_adapters()) if port.name == name), None):
        return port
    raise UnhangError("it has no such RDMA port.")
