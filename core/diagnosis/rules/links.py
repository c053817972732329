"""Paths that connect, and still fail."""

import itertools
from collections.abc import Iterator

from ...model import codes
from ...model.findings import Finding, Fix, Severity
from ...model.machine import BEHIND_A_PROXY, Machine, reachable_addresses
from ...model.probes import Quality
from ...systems.traits import TRAITS
from .. import wsl
from ..blocks import find_blocks
from ..rule import rule
from ..situation import Situation

_PROXIES = {
    "container-nat": "a container on a rootless engine's own network, where even the machine's "
    "address is only a copy",
    "docker-desktop": "a container in Docker Desktop's virtual machine",
}


def _used_qualities(s: Situation) -> list[Quality]:
    return list(dict.fromkeys(q for way in s.ways_in_use for q in s.network.qualities(way)))


def between(s: Situation, quality: Quality) -> str:
    return (
        f"{s.label(quality.source)} ({quality.source_address}) and "
        f"{s.label(quality.target)} ({quality.address})"
    )


def common_machine(s: Situation, qualities: list[Quality]) -> int | None:
    """The one machine that several bad links share."""
    shared = set.intersection(*({quality.source, quality.target} for quality in qualities))
    return shared.pop() if len(shared) == 1 else None


@rule()
def nat(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        hidden = [
            (other, probe)
            for other in s.others(index)
            for adapter in machine.adapters
            for address in adapter.addresses
            if (probe := s.network.translated(index, other, address.ip))
            if s.network.reach(other, index, address.ip) not in ("open", "blocked")
        ]
        in_use = [e.address for e in (*s.advertised(index), *(s.path.endpoints if s.path else ()))]
        hidden = [(o, probe) for o, probe in hidden if not s.path or probe.source_address in in_use]
        summary = f"{machine.label} is behind NAT, so the other machines cannot connect to it."
        if hidden:
            other, probe = hidden[0]
            own = probe.source_address or ""
            evidence = [
                f"{machine.label} connected from {own}, and {s.label(other)} saw {probe.seen_as}.",
                s.network.why_dead(other, index, own),
            ]
            needed = index == s.master_as_is or s.backend.connects(probe.address, own) or not s.path
            severity: Severity = "error" if needed else "warning"
            yield s.finding(codes.NAT, index, summary, evidence, _leave_nat(machine), severity)
        elif machine.enclosure == "wsl2-nat" and not s.network.probed:
            evidence = [f"{machine.label} is WSL2 with its default networking."]
            yield s.finding(codes.NAT, index, summary, evidence, _leave_nat(machine), "warning")
        elif machine.enclosure in BEHIND_A_PROXY:
            blocks = [block for block in find_blocks(s) if block.target == index]
            evidence = [f"{machine.label} is {_PROXIES[machine.enclosure]}."]
            evidence += s.network.account([probe for block in blocks for probe in block.probes])
            severity = "error" if any(block.stops_job for block in blocks) else "warning"
            if blocks or not s.network.probed:
                yield s.finding(codes.NAT, index, summary, evidence, _leave_nat(machine), severity)


def _leave_nat(machine: Machine) -> Fix:
    on_host = "Start the container with --network host. Publishing ports is not enough."
    if machine.enclosure == "docker-desktop":
        return Fix(
            "Use Docker Engine or Podman on Linux itself, or in WSL2 with mirrored networking, "
            "with --network host. In Docker Desktop that option is off by default, and even when "
            "it is on, a rank does not get the machine's addresses."
        )
    if machine.enclosure == "container-wsl2":
        return Fix(f"{on_host} It is in WSL2, which has a NAT too: {wsl.MIRROR}.")
    if machine.enclosure in ("container", "container-nat"):
        return Fix(on_host)
    if machine.enclosure != "wsl2-nat":
        return Fix(
            "Give it an address on the others' network: --network host for a container, a bridged "
            "adapter for a virtual machine, mirrored networking for WSL2, or a VPN everywhere."
        )
    return wsl.LEAVE_NAT


@rule()
def shared_address(s: Situation) -> Iterator[Finding]:
    """docker0, and a virtual machine's NAT adapter, share addresses harmlessly while unused."""
    everyone = range(len(s.machines))
    used = {endpoint.address for index in everyone for endpoint in s.advertised(index)}
    used.update(address for index in everyone for address in s.master_addresses(index))
    for one, other in itertools.combinations(everyone, 2):
        real = [a for a in s.machines[one].adapters if a.kind in ("wired", "wifi")]
        for ip in reachable_addresses(real):
            twin = s.machines[other].adapter_of(ip)
            if twin and twin.up and (ip in used or (s.network.probed and not s.path)):
                yield s.finding(
                    codes.ADDRESS_DUPLICATE,
                    other,
                    f"{s.label(one)} and {s.label(other)} both have the address {ip}.",
                    [s.network.why_dead(other, one, ip)],
                    Fix("Train on another adapter, or give one of them another address."),
                    "warning" if s.path else "error",
                )


@rule()
def no_path(s: Situation) -> Iterator[Finding]:
    """They paired, perhaps over SSH, but no address of one leads to it from the other."""
    if s.network.probed and not s.path:
        evidence = s.network.account([d for d in s.evidence.probes if d.purpose == "data"])
        fix = Fix(
            "Put the machines on one network or one VPN. If they are, turn off the client or port "
            "isolation of the access point or switch."
        )
        summary = "No adapters connect the machines directly, which training needs."
        yield s.finding(codes.PEER_UNREACHABLE, None, summary, evidence[:12], fix)


@rule(certain=True)
def black_hole(s: Situation) -> Iterator[Finding]:
    holes = [quality for quality in _used_qualities(s) if quality.mtu_limit]
    while holes:
        # One end of each link is enough: TCP uses the smaller of the two ends' segment sizes.
        ends = [end for hole in holes for end in (hole.source, hole.target)]
        index = max(ends, key=ends.count)
        yield _black_hole(s, index, [q for q in holes if index in (q.source, q.target)])
        holes = [q for q in holes if index not in (q.source, q.target)]


def _black_hole(s: Situation, index: int, holes: list[Quality]) -> Finding:
    limit = min(quality.mtu_limit or 0 for quality in holes)
    own = holes[0].source_address if index == holes[0].source else holes[0].address
    machine = s.machines[index]
    fix = Fix(f"Lower the MTU to {limit} on {machine.label}.")
    if adapter := machine.adapter_of(own):
        fix = Fix(
            f"Lower the MTU of {adapter.name} on {machine.label} to {limit}, until the next "
            "reboot, or fix the device that drops larger packets.",
            (TRAITS[machine.system].set_mtu(machine, adapter.name, own, limit),),
            (TRAITS[machine.system].set_mtu(machine, adapter.name, own, adapter.mtu),),
        )
    summary = f"Small messages pass, but packets of more than {limit} bytes are lost."
    evidence = [
        f"Between {between(s, q)}, {q.mtu_limit} bytes passed, and larger packets never did."
        for q in holes
    ]
    return s.finding(codes.MTU_BLACK_HOLE, index, summary, evidence, s.with_detour(fix))


@rule(suspect=True)
def packet_loss(s: Situation) -> Iterator[Finding]:
    if lossy := [quality for quality in _used_qualities(s) if quality.lossy]:
        yield s.finding(
            codes.PACKET_LOSS,
            common_machine(s, lossy),
            "The path loses packets, and every loss delays all the ranks.",
            [
                f"Between {between(s, q)}, {q.resent} of {q.round_trips} messages were resent."
                for q in lossy
            ],
            Fix("Use a cable instead of Wi-Fi, or try another cable or switch port."),
            "warning",
        )
