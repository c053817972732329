"""The plan: who runs which ranks, over which path, with which variables."""

import hashlib
from typing import Annotated, Literal

from msgspec import Meta, json

from ..base.addresses import is_loopback
from ..base.values import MAX_MACHINES, Index, Ip, Name, Port, Procs, Text, Value
from .container import ContainerEngine, ContainerName
from .machine import Backend, Machine, System


class Endpoint(Value, frozen=True):
    interface: Name
    address: Ip


class NetworkPath(Value, frozen=True):
    """One adapter on each machine, and what the probes say of that combination."""

    endpoints: tuple[Endpoint, ...]
    state: Literal["open", "one-way", "blocked", "dead", "not-checked"]
    """`one-way` is open where the backend connects today, and blocked the other way. `blocked`
    leads to the right machines, but something stops the job. `dead` does not lead to them."""
    note: Text
    mbps: float | None = None
    latency_ms: float | None = None

    @property
    def usable(self) -> bool:
        return self.state in ("open", "one-way")


class Setting(Value, frozen=True):
    name: Name
    value: Text | None
    """None clears the variable."""
    reason: Text


class Node(Value, frozen=True):
    """One machine's part. Nodes are in the order of the machines, not of their ranks."""

    hostname: Name
    label: Name
    system: System
    python: Text
    endpoint: Endpoint
    node_rank: Index
    first_rank: Annotated[int, Meta(ge=0)]
    procs: Procs
    settings: tuple[Setting, ...]
    """Includes MASTER_ADDR, MASTER_PORT, WORLD_SIZE and RANK, which the launcher sets."""
    pinned: bool = False
    """The script hands gloo the address itself, because the adapter's name would not."""
    container: tuple[ContainerEngine, ContainerName] | None = None
    """The one that `python` is in."""


class Plan(Value, frozen=True):
    backend: Backend
    backend_reason: Text
    path_reason: Text
    port: Port
    nodes: Annotated[tuple[Node, ...], Meta(min_length=1, max_length=MAX_MACHINES)]

    @property
    def master(self) -> Node:
        return min(self.nodes, key=lambda node: node.node_rank)

    @property
    def digest(self) -> str:
        """Changes with anything that the scripts do, but not with the reasons that they give."""
        nodes = [
            (n.python, n.endpoint, n.node_rank, n.procs, [(s.name, s.value) for s in n.settings])
            for n in self.nodes
        ]
        containers = [node.container for node in self.nodes if node.container]
        done = [self.backend, self.port, nodes, *containers]
        return hashlib.sha256(json.encode(done)).hexdigest()[:16]

    @property
    def world_size(self) -> int:
        return sum(node.procs for node in self.nodes)


class Choices(Value, frozen=True):
    """What the user changed in the plan."""

    path: tuple[Endpoint, ...] | None = None
    port: Port | None = None
    master: Index | None = None
    variables: dict[Index, dict[Name, Text]] = {}
    """An empty value clears the variable."""


def endpoint_at(machine: Machine, address: str) -> Endpoint:
    adapter = machine.adapter_of(address)
    if adapter is None and is_loopback(address):
        adapter = next((a for a in machine.adapters if a.kind == "loopback"), None)
    return Endpoint(adapter.name if adapter else "", address)
