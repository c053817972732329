"""The model servers, and Ray: how each chooses its own address, and which ports it needs.

The checkup, `inspect` and the launch script all go by this table.
"""

from __future__ import annotations

from typing import NamedTuple


class Ports(NamedTuple):
    first: int
    last: int
    use: str
    on_every_machine: bool = False
    """Otherwise only the first machine listens there."""


class Engine(NamedTuple):
    package: str
    title: str
    address_variable: str = ""
    """It gives the engine this machine's address. Without one, the default route decides."""
    address_flag: str = ""
    """In place of the variable."""
    fallback_address: str = ""
    fallback_adapter: str = ""
    """Variables that it reads, in this order, when `address_variable` is not set."""
    falls_back_to_name: bool = True
    """Without a default route it takes the host name's address, and otherwise 0.0.0.0."""
    ports: tuple[Ports, ...] = ()
    """Its defaults, besides the ephemeral ports."""
    serves: bool = True
    """It is a model server. Its ranks make gloo groups and queues, whatever their backend."""


VLLM = Engine(
    package="vllm",
    title="vLLM",
    address_variable="VLLM_HOST_IP",
    falls_back_to_name=False,
    ports=(
        Ports(29501, 29501, "its default master port"),
        Ports(29550, 29550, "its port for data parallel"),
    ),
)
SGLANG = Engine(
    package="sglang",
    title="SGLang",
    address_variable="SGLANG_HOST_IP",
    fallback_address="HOST_IP",
    fallback_adapter="SGLANG_LOCAL_IP_NIC",
)
RAY = Engine(
    package="ray",
    title="Ray",
    address_flag="--node-ip-address",
    ports=(
        Ports(6379, 6379, "the port of its head"),
        Ports(10002, 19999, "the ports of its workers", on_every_machine=True),
    ),
    serves=False,
)
ENGINES = (VLLM, SGLANG, RAY)

ADDRESS_VARIABLES = tuple(e.address_variable for e in ENGINES if e.address_variable)
FALLBACK_VARIABLES = tuple(
    name for e in ENGINES for name in (e.fallback_address, e.fallback_adapter) if name
)
