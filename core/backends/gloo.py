"""Which address gloo gives to the other machines, and how it connects to them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ..base.addresses import is_loopback, sort_key
from ..model.machine import KIND_ORDER, Adapter, GlooPick, Machine
from ..model.plan import Endpoint, endpoint_at
from ..systems.traits import TRAITS
from .traits import BackendTraits

GLOO_FALLBACK = "127.0.0.1"
"""What torch gives gloo when the host name leads to no address of the machine."""

_MAX_TRIED = 16


class _Gloo(BackendTraits):
    name, title, uses_gpus = "gloo", "gloo", False
    interface_variable, needs_every_endpoint = "GLOO_SOCKET_IFNAME", True
    patience, explained_patience = 20.0, 0.6

    def endpoints(self, machine: Machine) -> list[Endpoint]:
        picks = (gloo_address(machine, name) for name in gloo_interfaces(machine) or [""])
        return [endpoint_at(machine, pick.address) for pick in picks if pick.address]

    def selector(self, machine: Machine, endpoint: Endpoint) -> str | None:
        for interface in (endpoint.interface, ""):
            if gloo_address(machine, interface).address == endpoint.address:
                return interface if len(interface) > 1 else ""
        return None

    def is_named(self, machine: Machine, interface: str) -> bool:
        return interface in gloo_interfaces(machine)

    def can_use(self, machine: Machine, endpoint: Endpoint) -> bool:
        return script_pins(machine) or super().can_use(machine, endpoint)

    def connects(self, source: str, target: str) -> bool:
        """The higher address connects to the lower one, on Windows too."""
        return sort_key(source) > sort_key(target)

    def highest_port(self, machine: Machine) -> int:
        low, high = machine.ephemeral_ports
        return low + int((high - low) * TRAITS[machine.system].gloo_port_share) + 1


GLOO = _Gloo()


def script_pins(machine: Machine) -> bool:
    """Whether the launch script can give gloo any address, whatever the adapter's name gives."""
    torch, possible = machine.torch, TRAITS[machine.system].script_sets_gloo_address
    return possible and (not torch or not torch.version or torch.gloo_pins)


def gloo_interfaces(machine: Machine) -> list[str]:
    """The names in GLOO_SOCKET_IFNAME. Torch ignores a value of one character."""
    return interface_names(machine.variables)


def interface_names(variables: Mapping[str, str]) -> list[str]:
    value = variables.get("GLOO_SOCKET_IFNAME", "")
    return value.removesuffix(",").split(",") if len(value) > 1 else []


def interfaces_to_try(adapters: Sequence[Adapter], variables: Mapping[str, str]) -> list[str]:
    """The names that are worth a one-rank init: the user's, and the likeliest adapters'."""
    usable = [adapter for adapter in adapters if adapter.up and adapter.addresses]
    usable.sort(key=lambda a: (a.kind != "loopback", KIND_ORDER.index(a.kind)))
    names = dict.fromkeys([*interface_names(variables), *(adapter.name for adapter in usable)])
    return [name for name in names if name][:_MAX_TRIED]


def gloo_is_broken(machine: Machine) -> bool:
    """Torch was built without it, or it can open no adapter."""
    if not (torch := machine.torch) or not torch.version:
        return False
    opens_none = gloo_choice(machine).error and all(pick.error for pick in torch.gloo_picks)
    return GLOO.name not in torch.backends or bool(opens_none)


def gloo_choice(machine: Machine) -> GlooPick:
    """What gloo picks by itself."""
    return gloo_address(machine, "")


def gloo_address(machine: Machine, interface: str) -> GlooPick:
    """What a one-rank init showed or, until torch is loaded, what gloo's rules predict."""
    for pick in machine.torch.gloo_picks if machine.torch else ():
        if pick.interface == interface and (pick.address or pick.error):
            return pick
    if len(interface) > 1:
        adapter = machine.adapter(interface)
        if adapter and adapter.addresses and "," not in interface:
            return GlooPick(interface, adapter.addresses[0].ip)
        return GlooPick(interface, error="no adapter of that name has an address")
    if not machine.own_name.finished:
        return GlooPick(interface)
    return GlooPick(interface, own_name_address(machine) or GLOO_FALLBACK)


def own_name_address(machine: Machine) -> str | None:
    """The first address of the host name that can be bound."""
    return next(bindable(machine.own_name.addresses, machine.adapter_of), None)


def bindable(resolved: Iterable[str], is_own: Callable[[str], object]) -> Iterator[str]:
    """Those of a host name's addresses at which gloo can listen."""
    return (address for address in resolved if is_loopback(address) or is_own(address))
