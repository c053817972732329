"""From what was seen of a job to its findings, causes first."""

from collections.abc import Callable, Iterable, Sequence

from ..findings import Finding, gravest_first
from . import address_rules, call_rules, failure_rules, missing_rules, rank_rules
from .model import Job
from .waits import waits
from .worlds import SETTLE_SECONDS, World, worlds

Rule = Callable[[World], Iterable[Finding]]

_SETTINGS: Sequence[Sequence[Rule]] = (
    (rank_rules.world_size_mismatch, rank_rules.rank_duplicate, rank_rules.gpu_shared),
    (failure_rules.known_error, rank_rules.port_is_not_the_launchers),
    (address_rules.master_address, address_rules.advertised_address),
)
_CALLS: Sequence[Sequence[Rule]] = (
    (call_rules.unlike_calls,),
    (call_rules.left_early,),
    (call_rules.deadlock,),
)
_WAITS: Sequence[Sequence[Rule]] = (
    (missing_rules.rank_missing,),
    (failure_rules.rank_failed,),
    (failure_rules.init_stalled,),
    (call_rules.stall,),
)
"""In each list, a row speaks only when those above it are silent: it would tell of symptoms."""


def judge(job: Job) -> tuple[Finding, ...]:
    everything = worlds(job)
    retried = _retried(everything)
    current = [world for world in everything if world not in retried]
    # A helper that a rank has started inherits the rank's variables, but is no rank itself.
    ranks = {(m.machine, m.pid) for w in everything for m in w.members if not m.launcher}
    early = [world for world in everything if world.members[0].stage == "before"]
    crashed = [
        world
        for world in early
        if world not in retried and (world.members[0].machine, world.members[0].parent) not in ranks
    ]
    found = [*rank_rules.separate_worlds(everything)]
    split: list[World] = []
    for pieces, finding in rank_rules.split_by_port(current):
        split += pieces
        found.append(finding)
    for world in crashed[:1]:
        found += _first(world, [(failure_rules.known_error,), (failure_rules.rank_failed,)])
    for world in everything:
        if world in early:
            continue
        if world in retried:
            found += _first(world, _CALLS)
        elif world in split:
            found += _first(world, [(rank_rules.world_size_mismatch, failure_rules.known_error)])
        elif crashed and world.joining:
            found += _first(world, _SETTINGS)
        else:
            found += _settings(world) or _first(world, [*_CALLS, *_WAITS])
        found += call_rules.barrier_held(world)
    if any(finding.code == "world-size-mismatch" for finding in found):
        found = [finding for finding in found if finding.code != "separate-worlds"]
    # A job that forms group after group would say the same each time.
    return gravest_first({(f.code, f.machine_index, f.location): f for f in found}.values())


def _settings(world: World) -> list[Finding]:
    """Wrong settings are independent causes, except for what wrong ranks bring about."""
    ranks, *others = ([f for rule in row for f in rule(world)] for row in _SETTINGS)
    symptoms = ("master-addr-wrong", "master-port-busy", *(f.code for f in ranks)) if ranks else ()
    return ranks + [f for row in others for f in row if f.code not in symptoms]


def _first(world: World, rows: Sequence[Sequence[Rule]]) -> list[Finding]:
    return next(filter(None, ([f for rule in row for f in rule(world)] for row in rows)), [])


def _retried(everything: Sequence[World]) -> set[World]:
    """Those in whose place a later group has formed, as after torchrun's restart."""
    formed = [w for w in everything if all(m.stage == "ready" for m in w.members)]
    formed.sort(key=lambda world: world.began)
    latest = {(m.launcher, m.rank): world for world in formed for m in world.members}
    found = set()
    for world in everything:
        if all(member.ended is not None for member in world.members):
            end = max(member.ended or 0 for member in world.members)
            later = filter(None, (latest.get((m.launcher, m.rank)) for m in world.members))
            if any(other is not world and other.began >= end for other in later):
                found.add(world)
    return found


def is_blocked(job: Job) -> bool:
    """Whether some rank has been waiting for the others for more than a moment."""
    return any(
        any(not member.ending for member in world.joining_for(SETTLE_SECONDS))
        or any(
            not wait.member.ending
            and world.has_waited(wait.member, wait.call.entered, SETTLE_SECONDS)
            for wait in waits(world)
        )
        for world in worlds(job)
    )
