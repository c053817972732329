"""The job that the machines are set up for: its backend, ranks, master and ports."""

from functools import cached_property

from ..backends import GLOO, BackendTraits, choose_backend, gpus
from ..backends.nccl import nccl_setting
from ..base.addresses import is_loopback
from ..model.evidence import Evidence
from ..model.machine import BusyPort, Machine
from ..model.plan import Endpoint
from . import as_is
from .engines import engines_of
from .network import Network
from .rdma import RdmaLinks

_SPARE_PORTS = (*range(as_is.DEFAULT_PORT, as_is.DEFAULT_PORT + 6), as_is.DEFAULT_PORT + 2000)
"""The last is far off, because Windows reserves ports by the hundred."""


class JobLayout:
    def __init__(self, evidence: Evidence, gloo_because: str = "") -> None:
        """With `gloo_because`, it is the job on gloo that is offered when NCCL cannot run."""
        self.evidence, self.machines = evidence, evidence.machines
        self.network = Network(evidence)
        self.complete = not evidence.waiting_for
        self.alone = self.complete and len(self.machines) == 1
        self.engines = engines_of(self.machines) if len(self.machines) > 1 else []
        self.servers = [engine for engine in self.engines if engine.serve]

        self.backend, self.backend_reason = (
            (GLOO, gloo_because) if gloo_because else choose_backend(self.machines)
        )
        asked = [self._ranks_wanted(index, {}) for index in range(len(self.machines))]
        self.procs = [self._ranks_planned(index) for index in range(len(self.machines))]
        if self.alone:
            self.slots = [as_is.slot_alone(self.machines[0], asked[0])]
        else:
            self.slots = as_is.slots(self.machines, asked)
        order = as_is.node_order(self.machines)
        self.master_as_is = order[0]
        self.master = order[0] if evidence.choices.master is None else evidence.choices.master
        self.order = sorted(order, key=lambda index: index != self.master)

    @cached_property
    def rdma(self) -> RdmaLinks:
        return RdmaLinks(self.evidence, self.network)

    @property
    def port_preferences(self) -> list[int]:
        ports = [
            self.evidence.choices.port,
            *(self.machines[index].preferences.port for index in self.order),
            *(self.slots[index].port for index in self.order),
        ]
        return list(dict.fromkeys([*filter(None, ports), *_SPARE_PORTS, self.ephemeral_spare]))[:32]

    @property
    def disagreements(self) -> list[str]:
        """Variables that change the protocol, and that differ between the machines."""

        def effect(machine: Machine, name: str) -> object:
            value = nccl_setting(machine, name).strip().upper()
            return value == "DETAIL" if name == "TORCH_DISTRIBUTED_DEBUG" else value or "0"

        names = ["TORCH_DISTRIBUTED_DEBUG", "TORCH_GLOO_LAZY_INIT", *self.backend.must_agree]
        return [name for name in names if len({effect(m, name) for m in self.machines}) > 1]

    def chosen(self, index: int) -> dict[str, str]:
        """The variables that the user has edited in the plan."""
        return self.evidence.choices.variables.get(index, {})

    def _ranks_wanted(self, index: int, chosen: dict[str, str]) -> int:
        machine, least = self.machines[index], 2 if self.alone and self.uses(GLOO) else 1
        return machine.preferences.procs or max(gpus.capacity(machine, chosen), least)

    def _ranks_planned(self, index: int) -> int:
        wanted = self._ranks_wanted(index, self.chosen(index))
        most = gpus.capacity(self.machines[index], self.chosen(index)) or 1
        return min(wanted, most) if self.backend.uses_gpus else wanted

    def uses(self, backend: BackendTraits) -> bool:
        return self.backend is backend

    @property
    def needs_gloo(self) -> bool:
        return self.uses(GLOO) or bool(self.servers)

    def first_rank(self, index: int) -> int:
        return sum(self.procs[earlier] for earlier in self.order[: self.order.index(index)])

    def busy(self, index: int, port: int | None) -> BusyPort | None:
        return next((busy for busy in self.machines[index].busy_ports if busy.port == port), None)

    @property
    def ephemeral_spare(self) -> int:
        """For a firewall that admits the data ports, and no free port besides."""
        low, high = self.machines[self.master].ephemeral_ports
        return high - (high - low) // 7

    def free_ports(self, index: int) -> list[int]:
        return [port for port in self.port_preferences if not self.busy(index, port)]

    def advertised(self, index: int) -> list[Endpoint]:
        """The addresses that this machine's ranks would give the others, as it is set up."""
        return self.backend.endpoints(self.machines[index])

    def master_addresses(self, index: int) -> tuple[str, ...]:
        """Where this machine's own MASTER_ADDR leads."""
        found = self.machines[index].master_name
        return found.addresses if found and not self.alone else ()

    def is_masters(self, address: str) -> bool:
        return not is_loopback(address) and bool(
            self.machines[self.master_as_is].adapter_of(address)
        )
