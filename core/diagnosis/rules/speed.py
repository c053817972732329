"""Jobs that run, but more slowly than their links allow."""

import re
from collections.abc import Iterator

from ...base.text import listed, rate
from ...model import codes
from ...model.findings import Finding, Fix, Severity
from ...model.machine import Adapter
from ...model.plan import NetworkPath
from ...plan.paths import judge, kinds, path_as_is
from ...plan.speeds import PROBE_FILLS_MBPS, adapters_at, is_faster, rating
from .. import transport
from ..addressing import address_fixes, set_address
from ..rule import rule
from ..situation import Situation
from .links import between, common_machine

_SLOW_MBPS = 150
"""A cable that negotiated 100 Mbit/s, or weak Wi-Fi."""
_FAR_FASTER = 2
_FRACTION = 0.25
"""A healthy all-reduce of the test's size gets well over half of a link's rating."""
_THUNDERBOLT = re.compile(r"thunderbolt|usb4", re.IGNORECASE)
_THUNDERBOLT_MBPS = 10000
"""The least that it carries. Linux may give it no speed."""


def _speed(s: Situation, path: NetworkPath) -> float:
    """The rating, where the probe may have been too slow to show it."""
    measured, rated = path.mbps or 0, rating(adapters_at(s.machines, path.endpoints))
    return measured if 0 < measured < PROBE_FILLS_MBPS else max(measured, rated or 0)


def _facts(s: Situation, path: NetworkPath) -> str:
    rated = rating(adapters_at(s.machines, path.endpoints))
    facts = [f"is rated {rate(rated)}"] if rated else []
    facts += [f"carried {rate(path.mbps)}"] if path.mbps else []
    return f"The path over {s.way(path.endpoints)} {listed(facts) or 'was not measured'}."


@rule()
def slow_link(s: Situation) -> Iterator[Finding]:
    endpoints = path_as_is(s)
    used = judge(s, endpoints) if endpoints and s.network.probed else None
    if not (used := used if used and used.usable else s.path) or not used.usable or s.alone:
        return
    # Over RDMA, only NCCL's start-up takes the path.
    over_rdma = any(transport.RDMA in t.networks for t in s.evidence.trials if t.kind == "planned")
    found = None if over_rdma else _beside_a_faster_path(s, used) or _slow_anyway(s, used)
    yield from filter(None, [found or _below_its_rating(s)])


def _beside_a_faster_path(s: Situation, used: NetworkPath) -> Finding | None:
    speed, on_wifi = _speed(s, used), "wifi" in kinds(s, used.endpoints)
    for other in (path for path in s.paths if path.state in ("open", "one-way", "blocked")):
        faster = is_faster(s.machines, other, used) or not other.mbps
        cable = on_wifi and set(kinds(s, other.endpoints)) == {"wired"}
        if faster and 0 < speed * _FAR_FASTER < _speed(s, other):
            loss = f"a path of {rate(speed)}, although one of {rate(_speed(s, other))} is there"
        elif cable and (other.mbps or 0) > speed / 2:
            loss = "Wi-Fi, although there is a cable"
        else:
            continue
        planned = s.path is not None and s.path.endpoints == other.endpoints
        if planned and _nccl_finds_it(s, other):
            return None
        way = s.way(other.endpoints)
        if not other.usable:
            fix = Fix(f"Clear the way over {way}. {other.note} With --interface, unhang says how.")
        elif planned:
            fix = Fix(f"Use {way}, as the launch script does.")
        else:
            fix = Fix(f"Use {way}: name it with --interface on each machine.")
        summary = f"{'Your current settings use' if planned else 'The job uses'} {loss}."
        evidence = [_facts(s, used), _facts(s, other)]
        return s.finding(codes.SLOW_LINK, None, summary, evidence, fix, "warning")
    return None


def _nccl_finds_it(s: Situation, path: NetworkPath) -> bool:
    """Of the adapters that its settings allow, it sends over those with the highest rating."""
    for index, endpoint in enumerate(path.endpoints):
        adapters = (s.machines[index].adapter(e.interface) for e in s.advertised(index))
        speeds = {adapter.name: adapter.speed_mbps or 0 for adapter in adapters if adapter}
        if speeds.pop(endpoint.interface, 0) <= max(speeds.values(), default=0):
            return False
    return not s.backend.needs_every_endpoint


def _slow_anyway(s: Situation, used: NetworkPath) -> Finding | None:
    slow = [q for q in s.network.qualities(used.endpoints) if 0 < (q.mbps or 0) < _SLOW_MBPS]
    if not slow:
        return None
    summary = f"The path carries {used.mbps:.0f} Mbit/s, so gradients may take most of each step."
    evidence = [f"Between {between(s, q)}: {q.mbps:.0f} Mbit/s." for q in slow]
    fix = Fix("Use a gigabit cable or better, or accumulate gradients over several steps.")
    return s.finding(codes.SLOW_LINK, common_machine(s, slow), summary, evidence, fix, "warning")


def _below_its_rating(s: Situation) -> Finding | None:
    trial = s.planned_trial
    if not (trial and trial.mbps and (rated := transport.link_rating(s, trial))) or s.obstacle:
        return None
    path, carried = transport.path_used(s, trial), trial.mbps
    severity: Severity = "warning"
    advice = "Check the cable, each switch on the way, and the PCIe slots of the adapters and GPUs."
    if not s.backend.uses_gpus:  # gloo's test is too small to judge by
        carried = max(carried, path.mbps or 0 if path else 0)
    if not path:
        advice += (
            " A link can come up slow and still show its full rating, as on a DGX Spark: shut "
            "both machines down, and start them with the cable in."
        )
    elif carried > PROBE_FILLS_MBPS:
        advice = (
            "TCP seldom fills such a link. NCCL does, with RDMA. Over TCP, an MTU of 9000 helps."
        )
        severity = "warning" if s.backend.uses_gpus else "info"
    if carried >= _FRACTION * rated:
        return None
    summary = (
        f"The job gets {carried / rated:.0%} of its link's speed: {rate(carried)} of {rate(rated)}."
    )
    evidence = [transport.description(s, trial), *transport.perftest_results(s)]
    return s.finding(codes.SLOW_LINK, None, summary, evidence, Fix(advice), severity)


@rule()
def unused_cable(s: Situation) -> Iterator[Finding]:
    """Every machine has a far faster adapter with a link, and no path goes through them."""
    if s.alone or not s.path or not (speed := max(_speed(s, p) for p in (s.path, *s.paths))):
        return
    ends = [_idle_adapters(s, index, speed) for index in range(len(s.machines))]
    if not all(ends) or (s.backend.uses_gpus and s.rdma.ready):
        return
    rated = min(max(map(_rated, adapters)) for adapters in ends)
    loss = f"The job uses a path of {rate(speed)}, although a link of {rate(rated)} is up"
    evidence = [
        f"{s.label(index)} has {a.name} ({own.ip if (own := set_address(a)) else 'no address'})."
        for index, adapters in enumerate(ends)
        for a in adapters
    ]
    fixes = address_fixes(s.machines, ends)
    for index, fix in fixes.items():
        summary = (
            f"{loss}. {s.label(index)} has no address on {listed(a.name for a in ends[index])}."
        )
        yield s.finding(codes.CABLE_UNUSED, index, summary, evidence, fix, "warning")
    if not fixes:
        summary = f"{loss}. Its addresses do not reach each other."
        fix = Fix(
            "If a cable joins these adapters, give them addresses in one subnet of their own."
        )
        yield s.finding(codes.CABLE_UNUSED, None, summary, evidence, fix, "info")


def _is_thunderbolt(adapter: Adapter) -> bool:
    return bool(_THUNDERBOLT.search(f"{adapter.name} {adapter.description}"))


def _rated(adapter: Adapter) -> int:
    return adapter.speed_mbps or (_THUNDERBOLT_MBPS if _is_thunderbolt(adapter) else 0)


def _idle_adapters(s: Situation, index: int, speed: float) -> list[Adapter]:
    """Linux lists a Thunderbolt adapter only while its cable is in, and may leave it down."""
    in_use = {path.endpoints[index].interface for path in s.paths if path.state != "dead"}
    idle = [
        adapter
        for adapter in s.machines[index].adapters
        if adapter.kind == "wired" and not adapter.is_part and adapter.name not in in_use
        if adapter.up or (adapter.name.startswith("thunderbolt") and not adapter.addresses)
        if _rated(adapter) > _FAR_FASTER * speed
    ]
    return sorted(idle, key=lambda adapter: (-_rated(adapter), adapter.name.lower()))[:4]
