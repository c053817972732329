"""The adapters that GLOO_SOCKET_IFNAME names."""

from collections.abc import Iterator

from ...backends.gloo import gloo_address, gloo_interfaces
from ...base.text import listed
from ...model import codes
from ...model.findings import Finding, Fix, Severity
from ...model.machine import Adapter, Machine
from ...plan.adapter_names import meant_adapter
from ...systems.traits import TRAITS
from ..rule import rule
from ..situation import Situation
from .names import dead_ends, observed


@rule()
def gloo_interface(s: Situation) -> Iterator[Finding]:
    severity: Severity = "error" if s.needs_gloo else "warning"
    for index, machine in enumerate(s.machines):
        for name in gloo_interfaces(machine):
            pick, fix = gloo_address(machine, name), s.use_good_adapter(index)
            if pick.error:
                summary, evidence = _missing(s, index, name, pick.error)
                yield s.finding(codes.INTERFACE_MISSING, index, summary, evidence, fix, severity)
            elif pick.address and (dead := dead_ends(s, index, pick.address)):
                summary = (
                    f"GLOO_SOCKET_IFNAME on {machine.label} names {name}, whose address "
                    f"{pick.address} the other machines cannot reach."
                )
                evidence = [*observed(s, index, name), *dead]
                if (good := s.good_endpoint(index)) and good.interface == name:
                    summary = (
                        f"GLOO_SOCKET_IFNAME on {machine.label} names the right adapter, {name}, "
                        f"but gloo takes its first address, {pick.address}, which the other "
                        f"machines cannot reach. They reach it at {good.address}."
                    )
                yield s.finding(
                    codes.INTERFACE_UNREACHABLE, index, summary, evidence, fix, severity
                )


def _missing(s: Situation, index: int, name: str, error: str) -> tuple[str, list[str]]:
    machine = s.machines[index]
    start = f'GLOO_SOCKET_IFNAME on {machine.label} is "{name}"'
    evidence = [adapters_of(machine)]
    if adapter := machine.adapter(name):
        if not adapter.addresses:
            return f"{start}, but that adapter has no address.", evidence
        if not adapter.up:
            return f"{start}, but that adapter is not connected.", evidence
        evidence = [f"A one-rank init failed: {error}"]
        if not (TRAITS[machine.system].gloo_takes_any_name or name.isascii()):
            evidence.append("Torch reads the name in the ANSI code page, and gloo needs UTF-8.")
        return f"{start}, a name that gloo cannot use.", evidence
    if meant := meant_adapter(machine, name):
        return f'{start}, but gloo knows that adapter as "{meant[0].name}".', [meant[1], *evidence]
    if name.startswith("^"):
        evidence.insert(0, "A leading ^ is NCCL's notation, which gloo does not know.")
    if owners := [s.label(n) for n in s.others(index) if s.machines[n].adapter(name)]:
        evidence.insert(0, f"{name} is an adapter of {listed(owners)}. Each machine needs its own.")
    return f"{start}, but it has no adapter of that name.", evidence


def adapters_of(machine: Machine) -> str:
    described = [_described(adapter) for adapter in machine.adapters if adapter.addresses]
    return f"{machine.label} has {listed(described[:12]) or 'no adapter with an address'}."


def _described(adapter: Adapter) -> str:
    mark = {"vpn": ", VPN", "virtual": ", virtual"}.get(adapter.kind, "")
    return f"{adapter.name} ({adapter.usual_address}{mark if adapter.up else ', not connected'})"


@rule()
def unusable_address(s: Situation) -> Iterator[Finding]:
    """The machines reach each other, at an address that the backend cannot be steered to."""
    for index, machine in enumerate(s.machines):
        endpoint = s.path.endpoints[index] if s.path else None
        if not endpoint or not machine.torch or s.backend.can_use(machine, endpoint):
            continue
        name, pick = endpoint.interface, gloo_address(machine, endpoint.interface)
        summary = (
            f"The other machines reach {machine.label} at {endpoint.address}, but "
            f"the adapter name {name} does not make {s.backend.title} use that address."
        )
        evidence = [f"With that name, gloo gives {pick.address or f'an error: {pick.error}'}."]
        fix = TRAITS[machine.system].make_gloo_use(
            machine, name, endpoint.address, takes_name=not pick.error
        )
        yield s.finding(codes.INTERFACE_UNUSABLE, index, summary, evidence, fix)


@rule()
def preferred_interface(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines if s.plan and not s.evidence.choices.path else ()):
        preferred, used = (
            machine.preferences.interface,
            s.plan and s.plan.nodes[index].endpoint.interface,
        )
        if preferred and preferred != used:
            notes = [path.note for path in s.paths if path.endpoints[index].interface == preferred]
            yield s.finding(
                codes.INTERFACE_UNREACHABLE,
                index,
                f"--interface {preferred} on {machine.label} is not part of any path that works.",
                notes or [f"{preferred} does not lead to the other machines."],
                Fix(f"The plan uses {used} instead."),
                "warning",
            )
