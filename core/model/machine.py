"""What is known about one machine."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from ..base import deadline
from ..base.addresses import in_network, is_loopback, needs_scope
from ..base.values import Ip, Name, Port, PortRange, Procs, Text, Value
from .container import Container

MAX_ADDRESSES = 32
"""For one adapter."""

NO_ROUTE = "0.0.0.0"

System = Literal["linux", "windows"]
Backend = Literal["gloo", "nccl"]
AdapterKind = Literal["wired", "wifi", "vpn", "virtual", "loopback"]
KIND_ORDER: tuple[AdapterKind, ...] = ("wired", "wifi", "vpn", "virtual", "loopback")
"""From the likeliest way between two machines to the least likely."""
NetworkTool = Literal["NetworkManager", "netplan"]
Enclosure = Literal[
    "none",
    "container",
    "container-nat",
    "container-wsl2",
    "docker-desktop",
    "wsl2-nat",
    "wsl2-mirrored",
]
"""What unhang itself runs in. `container-nat` has a rootless engine's own network."""
IN_A_CONTAINER = ("container", "container-nat", "container-wsl2", "docker-desktop")
BEHIND_A_PROXY = ("container-nat", "docker-desktop")
"""These can have the machine's own address, and still be behind NAT."""


class Address(Value, frozen=True):
    ip: Ip
    prefix: Annotated[int, Meta(ge=0, le=128)]


class Adapter(Value, frozen=True):
    name: Name
    kind: AdapterKind
    up: bool
    addresses: tuple[Address, ...]
    """In the order in which gloo meets them on this system."""
    mtu: int
    speed_mbps: int | None = None
    description: Name = ""
    index: int = 0
    """The system's number for it, which is the order in which NCCL meets the adapters."""
    nominal_speed: bool = False
    """It has no hardware, and gives one fixed speed."""
    is_part: bool = False
    """It belongs to a bridge, a bond or a VLAN, which has the addresses."""

    @property
    def usual_address(self) -> str | None:
        """The one that people know it by. Windows lists a link-local IPv6 address first."""
        return min((a.ip for a in self.addresses), key=lambda ip: ":" in ip, default=None)


class Lookup(Value, frozen=True):
    """What a name resolved to. Without addresses, `error` says why."""

    name: Text
    addresses: tuple[Ip, ...]
    seconds: float = 0.0
    error: Text = ""
    finished: bool = True
    """False when the answer was not waited for, and so is unknown."""


class BusyPort(Value, frozen=True):
    port: Port
    program: Name = ""
    """Empty when the holder belongs to another user."""
    pid: int | None = None
    reserved: bool = False
    """Nothing listens, but the system refuses the port."""


class Gpu(Value, frozen=True):
    name: Name
    uuid: Name = ""
    architecture: Name = ""
    """As torch names its kernels: sm_86 or gfx1100."""
    memory_mb: int | None = None
    used_mb: int | None = None
    """These two come from the driver."""


class RdmaPort(Value, frozen=True):
    """An InfiniBand or RoCE port."""

    name: Name
    """The device and the port's number, as in mlx5_0:1."""
    gid_index: int | None = None
    """On RoCE, the first entry for version 2 over IPv4, which is the one that NCCL looks for."""
    gids: tuple[int, ...] = ()
    """All the entries for version 2 that routers pass on."""
    active: bool = True
    adapter: Name = ""
    speed_mbps: int | None = None
    infiniband: bool = False
    can_open: bool = True
    """Its file in /dev/infiniband is there, and this user may use it."""

    @property
    def device(self) -> str:
        return self.name.partition(":")[0]

    @property
    def number(self) -> str:
        return self.name.partition(":")[2]


class NcclPick(Value, frozen=True):
    """Where libnccl listened, with the current settings. Without an address, `error` says why."""

    interface: Name = ""
    address: Ip | None = None
    error: Text = ""


class GlooPick(Value, frozen=True):
    """What a one-rank init advertised, with `GLOO_SOCKET_IFNAME` set to `interface`."""

    interface: Text
    """Empty for gloo's own choice."""
    address: Ip | None = None
    error: Text = ""


class Torch(Value, frozen=True):
    """The training interpreter's torch. Without a version, `error` says why."""

    version: Name = ""
    error: Text = ""
    seconds: float = 0.0
    """How long it took to load."""
    backends: tuple[Backend, ...] = ()
    libuv: bool | None = None
    """Whether it was built with the libuv store; None where torch predates that."""
    libuv_by_default: bool = True
    """Whether init_process_group asks for that store while USE_LIBUV is unset."""
    cuda: Name = ""
    nccl: Name = ""
    """The version of `nccl_library`, or without one, the same as `nccl_built`."""
    gpus: tuple[Gpu, ...] = ()
    """The GPUs that torch sees."""
    cuda_error: Text = ""
    gloo_picks: tuple[GlooPick, ...] = ()
    gloo_pins: bool = False
    """Whether a one-rank init could be given an address outright. Tried on Windows only."""
    hip: Name = ""
    """A ROCm build has this in place of `cuda`."""
    architectures: tuple[Name, ...] = ()
    """Those that it has kernels for."""
    all_gpus: tuple[Gpu, ...] = ()
    """What it sees without the variables that hide GPUs, where one of those is set."""
    shares_gpu: bool = False
    """Every rank takes the first GPU, and tells NCCL that it is on a machine of its own."""
    nccl_built: Name = ""
    """The version that torch was compiled against."""
    nccl_library: Text = ""
    """The file that torch loaded. Empty where NCCL is linked into torch."""
    nccl_pick: NcclPick | None = None
    nccl_files: dict[Name, Text] | None = None
    """What this version of NCCL reads from its configuration files."""
    python: Name = ""
    """The interpreter's version, such as 3.12. This and the next are known without torch too."""
    processor: Name = ""


class Engines(Value, frozen=True):
    """The model servers, and Ray, in the training interpreter."""

    versions: dict[Name, Name] = {}
    """By package, for those that are installed."""
    variables: dict[Name, Text] = {}
    """Those that an engine falls back on. They serve other programs too, so no plan sets them."""
    services: tuple[Port, ...] = ()
    """Ports in an engine's ranges at which other programs listen."""


class Preferences(Value, frozen=True):
    """What was asked for on this machine's command line."""

    backend: Backend | None = None
    interface: Name | None = None
    port: Port | None = None
    procs: Procs | None = None


class WindowsLineEnds(Value, frozen=True):
    """What they do to the user's sh script. A machine's `variables` are as they were meant."""

    files: tuple[Text, ...]
    variables: tuple[Name, ...] = ()
    """These get a carriage return."""
    break_script: bool = False


class C10d(Value, frozen=True):
    """The user's torchrun meets by this rendezvous. `MASTER_ADDR` holds its endpoint."""

    address: Text = ""
    """What the machine calls itself there: `--local-addr`, or else its full host name."""
    is_host: bool | None = None
    """From `--rdzv-conf`. Without it, torchrun compares the endpoint with its own host name."""


class Machine(Value, frozen=True):
    name: Name
    """The host name."""
    label: Name
    """What to call it: the host name, made unique among the machines."""
    system: System
    adapters: Annotated[tuple[Adapter, ...], Meta(max_length=256)]
    own_name: Lookup
    ephemeral_ports: PortRange
    python: Text
    """The training interpreter."""
    program: Text = ""
    """The executable behind it, which is what Windows firewall rules name."""
    variables: dict[Name, Text] = {}
    """The distributed settings that are set, and no others."""
    master_name: Lookup | None = None
    """What `MASTER_ADDR` means on this machine."""
    reverse_lookup: Lookup | None = None
    busy_ports: tuple[BusyPort, ...] = ()
    enclosure: Enclosure = "none"
    container: Container | None = None
    """The one that `python` is in, where unhang runs outside it."""
    gpus: tuple[Gpu, ...] = ()
    """The GPUs that the driver lists."""
    gpu_driver: Name = ""
    nccl_files: dict[Name, Text] = {}
    """NCCL settings that come from its configuration files, until `torch` says."""
    sudo: bool = False
    preferences: Preferences = field(default_factory=Preferences)
    torch: Torch | None = None
    """None until the import has finished."""
    gpu_driver_error: Text = ""
    """What nvidia-smi said, if it failed on a machine that has a GPU."""
    shared_memory_mb: int | None = None
    """Free in /dev/shm."""
    memlock_kb: int | None = None
    """None if there is no limit, or if it does not bind this user."""
    rdma: tuple[RdmaPort, ...] = ()
    engines: Engines = field(default_factory=Engines)
    default_source: Ip | None = None
    """The address that the default route leaves from, or `NO_ROUTE`. None if it was not read."""
    line_ends: WindowsLineEnds | None = None
    c10d: C10d | None = None
    c10d_master: Lookup | None = None
    """What it makes of the name that the c10d rendezvous would give its ranks as MASTER_ADDR."""
    gpu_may_be_off: bool = False
    """Its card is of the kind that an integrated mode switches off, as in an Optimus laptop."""
    has_perftest: bool = False
    network_tool: NetworkTool | None = None
    """What keeps this Linux machine's addresses."""

    @property
    def where_python(self) -> str:
        return self.python + (f" in the container {self.container.name}" if self.container else "")

    @property
    def c10d_address(self) -> str:
        """The machine whose address sorts first gets rank 0."""
        return (self.c10d and self.c10d.address) or self.name

    def adapter(self, name: str) -> Adapter | None:
        return next((adapter for adapter in self.adapters if adapter.name == name), None)

    def adapter_of(self, ip: str) -> Adapter | None:
        deadline.check()
        for adapter in self.adapters:  # asked for every probe, where generators cost too much
            for address in adapter.addresses:
                if address.ip == ip:
                    return adapter
        return None


def reachable_addresses(adapters: Iterable[Adapter]) -> list[str]:
    """The addresses that another machine might connect to, likeliest first."""
    ranked = sorted((a for a in adapters if a.up), key=lambda a: KIND_ORDER.index(a.kind))
    return [
        address.ip
        for adapter in ranked
        for address in sorted(adapter.addresses, key=lambda address: ":" in address.ip)
        if not is_loopback(address.ip) and not needs_scope(address.ip)
    ]


def labelled(machines: Sequence[Machine]) -> tuple[Machine, ...]:
    """Machines that share a host name are told apart by an address that only one has."""

    def label(index: int, machine: Machine) -> str:
        twins = [m for n, m in enumerate(machines) if n != index and m.name == machine.name]
        own = reachable_addresses(machine.adapters)
        unique = (a for a in own if not any(twin.adapter_of(a) for twin in twins))
        return f"{machine.name[:200]} ({next(unique, index + 1)})" if twins else machine.name

    return tuple(replace(m, label=label(n, m)) for n, m in enumerate(machines))


def adapter_towards(address: str, adapters: Sequence[Adapter]) -> Adapter | None:
    """The adapter on whose own network the address lies."""
    deadline.check()
    for adapter in adapters:
        if adapter.up and any(in_network(address, a.ip, a.prefix) for a in adapter.addresses):
            return adapter
    return None
