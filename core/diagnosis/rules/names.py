"""Host names: without GLOO_SOCKET_IFNAME, gloo advertises whatever they resolve to."""

from collections.abc import Iterator

from ...backends.gloo import gloo_choice, gloo_interfaces, own_name_address
from ...base.addresses import is_loopback, version
from ...base.text import listed
from ...model import codes
from ...model.findings import Finding, Fix, Severity
from ..rule import rule
from ..situation import Situation

SLOW_LOOKUP = 1.0
_TO_ITSELF = "so PyTorch tells the other machines to connect to {}, where each finds only itself"


@rule()
def host_name(s: Situation) -> Iterator[Finding]:
    # NCCL goes by adapters, but many NCCL jobs also make a gloo group.
    severity: Severity = "error" if s.needs_gloo and not s.alone else "warning"
    when = "This will fail with a second machine: " if s.alone else ""
    for index, machine in enumerate(s.machines):
        pick, lookup = gloo_choice(machine).address, machine.own_name
        if gloo_interfaces(machine) or pick is None:
            continue
        resolves = f"On {machine.label}, {lookup.name} resolves to {listed(lookup.addresses)}."
        if not is_loopback(pick):
            if not (dead := dead_ends(s, index, pick)):
                continue
            code, evidence = codes.HOSTNAME_WRONG_ADDRESS, [resolves, *dead]
            cause = (
                f"resolves to {pick}, which the other machines cannot reach, and PyTorch uses it"
            )
        elif not lookup.addresses:
            code = codes.HOSTNAME_UNRESOLVED
            evidence = [f"On {machine.label}, looking up {lookup.name} failed: {lookup.error}."]
            cause = f"does not resolve, {_TO_ITSELF.format(pick)}"
        elif own_name_address(machine):
            code, evidence = codes.HOSTNAME_LOOPBACK, [resolves]
            cause = f"resolves to loopback, {_TO_ITSELF.format(pick)}"
        else:
            code = codes.HOSTNAME_WRONG_ADDRESS
            evidence = [resolves, f"No adapter of {machine.label} has that address."]
            cause = f"resolves to an address that it does not have, so PyTorch uses {pick}"
        summary = f"{when}{machine.label}'s host name {cause}."
        evidence += observed(s, index, "")
        yield s.finding(code, index, summary, evidence, s.use_good_adapter(index), severity)


def dead_ends(s: Situation, index: int, address: str) -> list[str]:
    """Why the other machines do not get to this one at this address."""
    dead = (other for other in s.others(index) if s.network.reach(other, index, address) == "dead")
    return [s.network.why_dead(other, index, address) for other in dead]


def observed(s: Situation, index: int, interface: str) -> Iterator[str]:
    torch = s.machines[index].torch
    for pick in torch.gloo_picks if torch else ():
        if pick.interface == interface and pick.address:
            yield f"Started alone on {s.label(index)}, PyTorch listened on {pick.address}."


@rule()
def address_families(s: Situation) -> Iterator[Finding]:
    picks = {n: found[0].address for n in range(len(s.machines)) if (found := s.advertised(n))}
    if len({version(address) for address in picks.values()}) < 2:
        return
    evidence = [f"{s.label(n)} advertises {a}, which is IPv{version(a)}." for n, a in picks.items()]
    family = version(s.path.endpoints[0].address) if s.path else 4
    for index in (n for n, address in picks.items() if version(address) != family):
        summary = (
            f"{s.backend.title} uses IPv{version(picks[index])} on {s.label(index)} "
            f"and IPv{family} elsewhere, and cannot connect the two."
        )
        fix = s.use_good_adapter(index)
        if variable := s.backend.family_variable:
            fix = s.set_variable(index, variable, "AF_INET6" if family == 6 else "AF_INET")
        yield s.finding(codes.ADDRESS_FAMILY_MISMATCH, index, summary, evidence, fix)


@rule(suspect=True)
def slow_lookups(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        lookups = filter(None, (machine.own_name, machine.master_name, machine.reverse_lookup))
        evidence = [
            f"Looking up {x.name} took {'' if x.finished else 'more than '}{x.seconds:.1f} s."
            for x in lookups
            if x.seconds >= SLOW_LOOKUP
        ]
        if evidence:
            summary = (
                f"Name look-ups are slow on {machine.label}. Torch makes several for every "
                "connection, so the start can look like a hang."
            )
            fix = Fix(
                f"Give {machine.label} a name server that answers, or remove the one that does not."
            )
            yield s.finding(codes.SLOW_LOOKUP, index, summary, evidence, fix, "warning")
