"""Which RDMA ports lead to which, and the variables that make NCCL use just those."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..backends import rdma
from ..backends.nccl import file_settings, nccl_setting
from ..model.evidence import Evidence
from ..model.machine import Machine, RdmaPort
from ..model.plan import Setting
from .network import Network

_AS_IF_UNSET = {"NCCL_IB_DISABLE": "0", "NCCL_NET": "IB", "NCCL_IB_GID_INDEX": "-1"}
"""A line of nccl.conf can only be overridden."""


class RdmaLink(NamedTuple):
    source: int
    port: RdmaPort
    target: int
    peer: RdmaPort
    address: str
    """The peer's. Empty where no probe can show which ports are connected."""


class RdmaLinks:
    def __init__(self, evidence: Evidence, network: Network) -> None:
        self._evidence, self._machines = evidence, evidence.machines
        self.links = list(dict.fromkeys([*self._probed(network), *self._assumed()]))

    def _probed(self, network: Network) -> Iterator[RdmaLink]:
        """RoCE goes where TCP goes between the same two adapters, and passes any firewall."""
        probes = (p for p in self._evidence.probes if p.purpose == "data")
        for source, own, target, address in dict.fromkeys(
            (p.source, p.source_address, p.target, p.address) for p in probes
        ):
            if own and target is not None and self._machines[source].rdma:
                port = _port_with(self._machines[source], own)
                peer = _port_with(self._machines[target], address)
                if port and peer and network.reach(source, target, address) in ("open", "blocked"):
                    yield RdmaLink(source, port, target, peer, address)

    def _assumed(self) -> Iterator[RdmaLink]:
        """InfiniBand needs no address, and a container may not see a port's adapter."""
        for (source, one), (target, other) in itertools.permutations(enumerate(self._machines), 2):
            peers = {port.infiniband: port for port in reversed(rdma.active_ports(other))}
            for port in rdma.active_ports(one):
                peer = peers.get(port.infiniband)
                if peer and (port.infiniband or not (port.adapter and peer.adapter)):
                    yield RdmaLink(source, port, target, peer, "")

    def connected(self, index: int) -> list[RdmaPort]:
        """The ports that lead to another machine of the job."""
        names = {link.port.name for link in self.links if link.source == index}
        return [port for port in self._machines[index].rdma if port.name in names]

    @property
    def ready(self) -> bool:
        """Whether every machine can take part."""
        return all(any(p.can_open for p in self.connected(n)) for n in range(len(self._machines)))

    def wanted(self, index: int) -> list[RdmaPort]:
        """A choice of several ports is kept: it may leave out a network for storage on purpose."""
        connected = [port for port in self.connected(index) if port.can_open]
        chosen = [port for port in rdma.selected_ports(self._machines[index]) if port in connected]
        if len(chosen) > 1:
            return chosen
        return [
            p for p in connected if all((p.speed_mbps or 0) >= (c.speed_mbps or 0) for c in chosen)
        ]

    def best_pair(self, index: int) -> RdmaPort | None:
        """This machine's end of the one link that is likeliest to work."""
        failed = {(t.source, t.port) for t in self._evidence.rdma_tests if t.mbps is None}
        first = (t for t in self._evidence.trials if t.rung and not t.remedy)
        errors = " ".join(lane.error for trial in first for lane in trial.lanes).split()

        def promise(link: RdmaLink) -> tuple[bool, bool, int]:
            blamed = (0, link.port.name) in failed or {link.port.device, link.peer.device} & {
                *errors
            }
            named = link.port in rdma.selected_ports(self._machines[0])
            return not blamed, named, link.port.speed_mbps or 0

        best = max((link for link in self.links if link.source == 0), key=promise, default=None)
        if best is None or index == 0:
            return best.port if best else None
        return next((x.peer for x in self.links if x[:3] == (0, best.port, index)), None)

    def settings(self, index: int) -> Iterator[Setting]:
        machine, wanted = self._machines[index], self.wanted(index)
        for name in dict.fromkeys(n for m in self._machines for n in rdma.turned_off_by(m)):
            yield _unset(machine, name, "It would keep NCCL from using RDMA, which is faster.")

        selected, as_is = rdma.selected_ports(machine), self._evidence.trial("as-is")
        all_work = as_is and as_is.state == "passed" and "IB" in as_is.networks
        if set(wanted) - set(selected) or (selected != wanted and not all_work):
            reason = "These RDMA ports lead to the other machines."
            yield Setting("NCCL_IB_HCA", rdma.selector(wanted), reason)

        gid = nccl_setting(machine, "NCCL_IB_GID_INDEX")
        if gid and rdma.finds_gid_index(machine):
            reason = "NCCL finds each port's entry itself, and the number moves with the link."
            yield _unset(machine, "NCCL_IB_GID_INDEX", reason)
        elif any(rdma.lacks_gid(p, gid) for p in wanted) and (
            right := rdma.common_gid_index(wanted)
        ):
            yield Setting("NCCL_IB_GID_INDEX", right, "This entry has the port's RoCE v2 address.")


def _unset(machine: Machine, name: str, reason: str) -> Setting:
    return Setting(name, _AS_IF_UNSET[name] if name in file_settings(machine) else None, reason)


def _port_with(machine: Machine, address: str) -> RdmaPort | None:
    adapter = machine.adapter_of(address)
    name = adapter.name.partition(":")[0] if adapter else None
    return next((p for p in rdma.active_ports(machine) if p.adapter == name), None)
