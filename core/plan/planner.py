"""From a path that works to each machine's variables, with a reason for each."""

from collections.abc import Iterator, Sequence

from ..backends import GLOO, NCCL
from ..backends.gloo import gloo_address, gloo_choice, script_pins
from ..backends.nccl import file_settings
from ..base.addresses import version
from ..base.text import listed
from ..model.machine import Machine
from ..model.plan import Endpoint, NetworkPath, Node, Plan, Setting
from ..model.variables import DEBUG_LEVELS, TUNING
from .engines import own_address
from .layout import JobLayout
from .paths import Endpoints, equals_of, path_as_is, port_for
from .remedies import REMEDIES
from .speeds import is_faster

_CLEARED = {
    "GLOO_DEVICE_TRANSPORT": "Each build of torch has one transport, and picks it by itself.",
    "NCCL_COMM_ID": "It would send NCCL to an address of its own instead of the master's.",
    "TORCHELASTIC_USE_AGENT_STORE": "The launcher sets this when it applies.",
}
_ANYWHERE = {"NCCL_NET": "Socket", "NCCL_IB_DISABLE": "1"}
"""Values that every machine can use."""


def make_plan(layout: JobLayout, path: NetworkPath, others: Sequence[NetworkPath]) -> Plan | None:
    """None while something that a script cannot change is in the way."""
    port = port_for(layout, path.endpoints)
    has_backend = all(m.torch and layout.backend.name in m.torch.backends for m in layout.machines)
    one_system = len({machine.system for machine in layout.machines}) == 1
    if not (path.usable and port and has_backend and one_system):
        return None
    ways = [path.endpoints] if _is_asked_for(layout, path) else equals_of(layout, path, others)
    return Plan(
        backend=layout.backend.name,
        backend_reason=layout.backend_reason,
        path_reason=_path_reason(layout, path, others),
        port=port,
        nodes=tuple(_node(layout, path, ways, port, n) for n in range(len(layout.machines))),
    )


def _is_asked_for(layout: JobLayout, path: NetworkPath) -> bool:
    return bool(layout.evidence.choices.path) or any(
        machine.preferences.interface or layout.backend.is_named(machine, endpoint.interface)
        for machine, endpoint in zip(layout.machines, path.endpoints, strict=True)
    )


def _path_reason(layout: JobLayout, path: NetworkPath, others: Sequence[NetworkPath]) -> str:
    pairs = zip(layout.machines, path.endpoints, strict=True)
    where = listed(f"{endpoint.interface} on {machine.label}" for machine, endpoint in pairs)
    if layout.evidence.choices.path:
        why = "you chose it"
    elif layout.alone:
        why = "every rank is on this machine"
    elif sum(other.usable for other in others) == 1:
        why = "it is the only path that connects"
    elif path.endpoints == path_as_is(layout):
        why = "your settings already use it, and it connects"
    elif any(machine.preferences.interface for machine in layout.machines):
        why = "it is the closest to --interface of the paths that connect"
    elif all(is_faster(layout.machines, path, o) for o in others if o.usable and o != path):
        why = "it is the fastest of the paths that connect"
    else:
        why = "it is the best of the paths that connect"
    return f"{where}, because {why}."


def _node(
    layout: JobLayout, path: NetworkPath, ways: Sequence[Endpoints], port: int, index: int
) -> Node:
    machine, endpoint = layout.machines[index], path.endpoints[index]
    node_rank = layout.order.index(index)
    first_rank = layout.first_rank(index)
    settings = [
        *_rendezvous(layout, path, port, index, first_rank),
        *_kept(machine),
        *_agreed(layout),
        *_gloo(machine, endpoint),
        *_engines(layout, machine, endpoint),
        *_nccl(layout, machine, [way[index] for way in ways]),
        *(layout.rdma.settings(index) if layout.uses(NCCL) and layout.rdma.ready else ()),
        *_workarounds(layout, index),
        *_chosen(layout, index),
    ]
    return Node(
        hostname=machine.name,
        label=machine.label,
        system=machine.system,
        python=machine.python,
        container=(box.engine, box.name) if (box := machine.container) else None,
        endpoint=endpoint,
        node_rank=node_rank,
        first_rank=first_rank,
        procs=layout.procs[index],
        settings=tuple({setting.name: setting for setting in settings}.values()),
        pinned=_pinned(machine, endpoint),
    )


def _pinned(machine: Machine, endpoint: Endpoint) -> bool:
    """Also where the host name would do today: its first address changes with every VPN."""
    return script_pins(machine) and not GLOO.selector(machine, endpoint)


def _rendezvous(
    layout: JobLayout, path: NetworkPath, port: int, index: int, first_rank: int
) -> Iterator[Setting]:
    master, there = layout.machines[layout.master], path.endpoints[layout.master]
    reason = f"The address of {master.label}, which runs rank 0, on {there.interface}."
    yield Setting("MASTER_ADDR", there.address, reason)

    wanted = layout.port_preferences[0]
    reason = f"It is free on {master.label}" + (
        "." if layout.alone else ", and open to the others."
    )
    if port == layout.evidence.choices.port:
        reason = "You chose it."
    elif port != wanted:
        trouble = "taken" if layout.busy(layout.master, wanted) else "blocked"
        reason += f" Port {wanted} is {trouble}."
    yield Setting("MASTER_PORT", str(port), reason)

    shares = zip(layout.procs, layout.machines, strict=True)
    reason = f"Every process counts: {listed(f'{n} on {m.label}' for n, m in shares)}."
    yield Setting("WORLD_SIZE", str(sum(layout.procs)), reason)

    procs = layout.procs[index]
    reason = "No other process has this rank."
    if procs > 1:
        reason = f"Its {procs} processes take ranks {first_rank} to {first_rank + procs - 1}."
    yield Setting("RANK", str(first_rank), reason)


def _kept(machine: Machine) -> Iterator[Setting]:
    for name, value in machine.variables.items():
        if name in _CLEARED:
            yield Setting(name, None, _CLEARED[name])
        elif name == "TORCH_DISTRIBUTED_DEBUG" and value.upper() not in DEBUG_LEVELS:
            yield Setting(name, None, "Torch does not know this level.")
        elif name in TUNING:
            yield Setting(name, value, "This is your current value.")


def _agreed(layout: JobLayout) -> Iterator[Setting]:
    for name in layout.disagreements:
        reason = "It differed between the machines."
        filed = [files[name] for files in map(file_settings, layout.machines) if name in files]
        if filed:
            reason += " Unsetting it would leave the value in nccl.conf."
        yield Setting(name, _ANYWHERE.get(name, filed[0].strip()) if filed else None, reason)


def _gloo(machine: Machine, endpoint: Endpoint) -> Iterator[Setting]:
    name, address = endpoint.interface, endpoint.address
    pin, default = GLOO.selector(machine, endpoint), gloo_choice(machine).address
    if pin:
        reason = f"Makes PyTorch use {address}"
        if default and default != address:
            reason += f". By itself it would use {default}."
        else:
            reason += ", even if the address of the host name changes."
        yield Setting("GLOO_SOCKET_IFNAME", pin, reason)
    elif _pinned(machine, endpoint):
        given = gloo_address(machine, name).address
        reason = f"The name {name} would give gloo {given or 'no address'}, so launch.cmd and "
        reason += f"launch.ps1 give it {address} directly."
        if pin is None:
            reason += " Other launchers cannot, and may hang."
        yield Setting("GLOO_SOCKET_IFNAME", None, reason)
    else:
        reason = f"The name {name} would not give gloo {address}, so it uses the host name."
        yield Setting("GLOO_SOCKET_IFNAME", None, reason)


def _nccl(layout: JobLayout, machine: Machine, endpoints: list[Endpoint]) -> Iterator[Setting]:
    endpoint, names = endpoints[0], [endpoint.interface for endpoint in endpoints]
    name, address = endpoint.interface, endpoint.address
    if layout.uses(NCCL) or {NCCL.interface_variable, NCCL.family_variable} & set(
        machine.variables
    ):
        reason = f"Makes NCCL use {name}. Without the = it would match every name with this start."
        if (pattern := NCCL.selector(machine, endpoint) or f"={name}") != f"={name}":
            reason = f"NCCL cannot be given the name {name}, so this excludes all the others."
        elif len(names) > 1 and all(
            NCCL.selector(machine, e) == f"={e.interface}" for e in endpoints
        ):
            pattern, reason = "=" + ",".join(names), "These are equally fast, and NCCL can use all."
        yield Setting("NCCL_SOCKET_IFNAME", pattern, reason)
        family = "AF_INET" if version(address) == 4 else "AF_INET6"
        yield Setting("NCCL_SOCKET_FAMILY", family, f"The path is IPv{version(address)}.")


def _engines(layout: JobLayout, machine: Machine, endpoint: Endpoint) -> Iterator[Setting]:
    for engine in (engine for engine in layout.engines if engine.address_variable):
        reason = f"Makes the queues of {engine.title} listen on {endpoint.interface}"
        own = own_address(engine, machine)
        if own and own.address != endpoint.address:
            chooser = "Your current settings give" if own.variable else "By itself it would use"
            reason += f". {chooser} {own.address}."
        else:
            reason += ", even if the default route changes."
        yield Setting(engine.address_variable, endpoint.address, reason)


def _workarounds(layout: JobLayout, index: int) -> Iterator[Setting]:
    for trial in layout.evidence.trials if layout.uses(NCCL) else ():
        reason = f'"{trial.title}" passed, and it failed without this.'
        for remedy in filter(None, map(REMEDIES.get, trial.remedies)):
            for name, value in (
                remedy.settings(layout, index).items() if trial.state == "passed" else ()
            ):
                yield Setting(name, value, reason)

    if lacking := [m.label for m in layout.machines if m.torch and m.torch.libuv is False]:
        reason = f"The torch on {listed(lacking)} was built without the libuv store."
        yield Setting("USE_LIBUV", "0", reason)


def _chosen(layout: JobLayout, index: int) -> Iterator[Setting]:
    for name, value in layout.chosen(index).items():
        if name in TUNING:
            yield Setting(name, value or None, "You set it." if value else "You cleared it.")
