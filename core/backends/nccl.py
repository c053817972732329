"""Which adapters NCCL uses, and what it needs of a machine."""

import re
from collections.abc import Mapping, Sequence

from ..base.addresses import in_network, parse_ip, version
from ..model.machine import Machine
from ..model.plan import Endpoint
from ..systems.traits import TRAITS
from . import gpus
from .traits import BackendTraits

_SKIPS_IDLE_ADAPTERS = (2, 28)
"""From this release on, NCCL passes over libvirt's bridges and adapters without a link."""
_COMPARES_VERSIONS = (2, 23, 4)
_FAMILIES = {"AF_INET": (4,), "AF_INET6": (6,)}
_TROUBLES: dict[gpus.Trouble, str] = {
    "absent": "{} has no GPU",
    "driver": "the GPU driver of {} fails",
    "cpu-build": "the torch on {} was not built for its GPU",
    "hidden": "the GPUs of {} are hidden",
    "no-start": "CUDA does not start on {}",
    "unsupported": "the torch on {} has no kernels for its GPU",
}


class _Nccl(BackendTraits):
    name, title, uses_gpus = "nccl", "NCCL", True
    interface_variable, needs_every_endpoint = "NCCL_SOCKET_IFNAME", False
    family_variable = "NCCL_SOCKET_FAMILY"
    must_agree = ("NCCL_NET", "NCCL_IB_DISABLE", "NCCL_ALGO", "NCCL_PROTO", "NCCL_BUFFSIZE")
    patience, explained_patience = 60.0, 20.0

    def endpoints(self, machine: Machine) -> list[Endpoint]:
        """NCCL meets on the first, which the library itself names, and may send data over any."""
        predicted = predicted_endpoints(machine)
        pick = machine.torch.nccl_pick if machine.torch else None
        if pick and not pick.address:
            return []
        if pick and pick.address and machine.adapter_of(pick.address):
            return list(dict.fromkeys([Endpoint(pick.interface, pick.address), *predicted]))
        return predicted

    def selector(self, machine: Machine, endpoint: Endpoint) -> str | None:
        """NCCL cuts a name at its colon, so an alias such as eth0:1 is reached by exclusion."""
        family = (version(endpoint.address),)
        candidates = _candidates(machine, family, idle_too=True)
        others = ",".join(e.interface for e in candidates if ":" not in e.interface)
        patterns = (f"={endpoint.interface}", f"^={others}")
        return next((p for p in patterns if _matching(p, candidates) == [endpoint]), None)

    def is_named(self, machine: Machine, interface: str) -> bool:
        return nccl_setting(machine, self.interface_variable).removeprefix("=") == interface


NCCL = _Nccl()


def nccl_obstacle(machine: Machine, chosen: Mapping[str, str] = {}) -> str | None:
    if not (system := TRAITS[machine.system]).has_nccl:
        return f"{machine.label} runs {system.title}, which has no NCCL"
    if machine.torch and machine.torch.version and NCCL.name not in machine.torch.backends:
        return f"the torch on {machine.label} was built without it"
    trouble = gpus.trouble(machine, chosen)
    return _TROUBLES[trouble].format(machine.label) if trouble else None


def library_of(machine: Machine) -> str:
    """Such as "NCCL 2.28.9". AMD's version of it cannot connect to NVIDIA's."""
    torch = machine.torch
    return f"{'RCCL' if torch.hip else 'NCCL'} {torch.nccl}" if torch and torch.nccl else ""


def libraries_differ(machines: Sequence[Machine]) -> bool:
    return len(set(filter(None, map(library_of, machines)))) > 1


def libraries_clash(machines: Sequence[Machine]) -> bool:
    """Before NCCL compared versions, the patch releases of one version could connect."""
    names = set(filter(None, map(library_of, machines)))
    lenient = all(release_of(name) < _COMPARES_VERSIONS for name in names)
    return len({name.rpartition(".")[0] if lenient else name for name in names}) > 1


def release_of(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]{1,5}", text)))


def file_settings(machine: Machine) -> dict[str, str]:
    told = machine.torch.nccl_files if machine.torch else None
    return machine.nccl_files if told is None else told


def nccl_setting(machine: Machine, name: str) -> str:
    """A variable overrides the files, even when it is empty."""
    return machine.variables.get(name, file_settings(machine).get(name, ""))


def predicted_endpoints(machine: Machine) -> list[Endpoint]:
    """By the rules in NCCL's source: for the later ones, and where there is no library to ask."""
    release = release_of(machine.torch.nccl if machine.torch else "")
    old = bool(release) and release < _SKIPS_IDLE_ADAPTERS
    families = _FAMILIES.get(nccl_setting(machine, "NCCL_SOCKET_FAMILY"), (4, 6))
    candidates = _candidates(machine, families, idle_too=old)
    pattern, towards_root = nccl_setting(machine, "NCCL_SOCKET_IFNAME"), _towards_comm_id(machine)
    if len(pattern) > 1:
        found = _matching(pattern, candidates)
    else:
        defaults = ("^docker,lo" if old else "^docker,lo,virbr", "docker", "lo", "virbr")
        attempts = [_matching(default, candidates) for default in defaults]
        found = next(filter(None, [_matching("ib", candidates), towards_root, *attempts]), [])
    if towards_root is None:
        return found
    return towards_root and list(dict.fromkeys([*towards_root, *found]))


def _candidates(machine: Machine, families: Sequence[int], *, idle_too: bool) -> list[Endpoint]:
    """Each adapter's first address, with all those of IPv4 before those of IPv6."""
    found: dict[str, Endpoint] = {}
    for family in families:
        for adapter in sorted(machine.adapters, key=lambda adapter: adapter.index):
            for address in adapter.addresses if adapter.up or idle_too else ():
                if version(address.ip) == family and address.ip != "::1":
                    found.setdefault(adapter.name, Endpoint(adapter.name, address.ip))
    return list(found.values())


def _towards_comm_id(machine: Machine) -> list[Endpoint] | None:
    """None unless NCCL_COMM_ID holds an address, whose network then decides where NCCL meets."""
    root = nccl_setting(machine, "NCCL_COMM_ID").rpartition(":")[0].strip("[]")
    if parse_ip(root) is None:
        return None
    return [
        Endpoint(adapter.name, address.ip)
        for adapter in sorted(machine.adapters, key=lambda adapter: adapter.index)
        for address in adapter.addresses
        if in_network(root, address.ip, address.prefix)
    ][:1]


def _matching(pattern: str, candidates: Sequence[Endpoint]) -> list[Endpoint]:
    excluding = pattern.startswith("^")
    pattern = pattern.removeprefix("^")
    exact = pattern.startswith("=")
    entries = pattern.removeprefix("=").split(",")
    words = tuple(filter(None, (entry.partition(":")[0] for entry in entries)))

    def is_listed(name: str) -> bool:
        return not words or (name in words if exact else name.startswith(words))

    return [endpoint for endpoint in candidates if is_listed(endpoint.interface) != excluding]
