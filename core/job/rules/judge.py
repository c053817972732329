"""From what was seen of a job to its findings, causes first."""

from collections.abc import Callable, Iterable, Sequence

from ...model import codes
from ...model.catalogue import entry_for
from ...model.findings import Finding, gravest_first
from ...model.job import Job
from . import aborts, addresses, calls, deadlocks, failures, missing, ranks, stalls, underlying
from .early import early_findings
from .engines import engine_findings, is_served
from .nccl_status import named_by_nccl
from .restarts import latest_attempt
from .waits import waits
from .worlds import SETTLE_SECONDS, World, worlds

Rule = Callable[[World], Iterable[Finding]]

_SETTINGS: Sequence[Sequence[Rule]] = (
    (ranks.world_size_mismatch, ranks.rank_duplicate, ranks.gpu_shared),
    (failures.known_error, ranks.port_is_not_the_launchers),
    (addresses.master_address, addresses.advertised_address),
)
_CALLS = (
    calls.uneven_data,
    calls.different_calls,
    aborts.aborted_in_another_call,
    calls.left_early,
    deadlocks.deadlock,
)
_WAITS = (
    missing.rank_missing,
    stalls.rank_suspended,
    stalls.timeout_too_short,
    failures.rank_failed,
    failures.init_stalled,
    named_by_nccl,
    stalls.stall,
    stalls.standstill,
    stalls.stuck_in_teardown,
)


def judge(job: Job) -> tuple[Finding, ...]:
    everything = [world for world in worlds(latest_attempt(job)) if not is_served(world)]
    retried = _retried(everything)
    current = [world for world in everything if world not in retried]
    # A helper that a rank has started inherits the rank's variables, but is no rank itself.
    rank_ids = {(m.machine, m.pid) for w in everything for m in w.members if not m.launcher}
    early = [world for world in everything if world.members[0].stage == "before"]
    crashed = [
        world
        for world in early
        if world not in retried
        and world.members[0].error
        and (world.members[0].machine, world.members[0].parent) not in rank_ids
    ]
    found = [*ranks.separate_worlds(everything)] or [*ranks.trains_alone(everything)]
    split: list[World] = []
    for pieces, finding in (*ranks.split_by_port(current), *ranks.never_connected(current)):
        split += pieces
        found.append(finding)
    for world in crashed[:1]:
        found += _first(world, [failures.known_error, failures.rank_failed])
    for world in everything:
        if world in early:
            continue
        if world in retried:
            found += _mismatch(world)
        elif world in split:
            found += _all(world, [ranks.world_size_mismatch, failures.known_error])
        elif (crashed or _failed_unseen(job, world)) and world.joining:
            found += next(filter(None, (_all(world, row) for row in _SETTINGS)), [])
        else:
            found += (
                [*deadlocks.different_groups(world)]
                or _settings(world)
                or _mismatch(world)
                or _first(world, _WAITS)
            )
        found += stalls.barrier_held(world)
    found = _without_results(found, [f for f in found if f.code == codes.WORLD_SIZE_MISMATCH])
    # A job that forms group after group would say the same each time.
    distinct = {(f.code, f.machine_index, f.location): f for f in found}.values()
    return gravest_first([*engine_findings(job), *early_findings(job), *distinct])


def lasting(earlier: Iterable[Finding], now: Iterable[Finding]) -> list[Finding]:
    """The evidence for some faults leaves the records in time, but the faults stay."""
    missing = {codes.COLLECTIVE_MISMATCH, codes.TIMEOUT_TOO_SHORT} - {f.code for f in now}
    return [finding for finding in earlier if finding.code in missing]


def _failed_unseen(job: Job, world: World) -> bool:
    """The job has failed on another machine before a rank there had imported torch."""
    present = {member.machine for member in world.members}
    others = (snapshot for n, snapshot in enumerate(job.snapshots) if n not in present)
    return any(
        s.status and not s.interrupted and all(m.launcher for m in s.members) for s in others
    )


def _mismatch(world: World) -> list[Finding]:
    return [underlying.behind(world, finding) for finding in _first(world, _CALLS)]


def _settings(world: World) -> list[Finding]:
    """Wrong settings are independent causes, except for what wrong ranks bring about."""
    first, *others = (_all(world, row) for row in _SETTINGS)
    rest = (f for row in others for f in row if all(f.code != cause.code for cause in first))
    return first + _without_results(rest, first)


def _without_results(found: Iterable[Finding], causes: Iterable[Finding]) -> list[Finding]:
    seen = {cause.code for cause in causes}
    return [f for f in found if seen.isdisjoint(entry_for(f.code).explained_by)]


def _all(world: World, rules: Iterable[Rule]) -> list[Finding]:
    return [finding for rule in rules for finding in rule(world)]


def _first(world: World, rules: Iterable[Rule]) -> list[Finding]:
    """Only the first rule that finds something: the later ones would report its symptoms."""
    return next(filter(None, (list(rule(world)) for rule in rules)), [])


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
    return any(finding.severity == "error" for finding in engine_findings(job)) or any(
        any(not member.ending for member in world.joining_for(SETTLE_SECONDS))
        or any(
            # NCCL keeps a rank that has finished until its queued calls are done.
            (not wait.member.ending or (wait.member.ending == "left" and wait.call.left is None))
            and wait.blocks
            and world.snapshot(wait.member).now - wait.call.entered
            >= min(SETTLE_SECONDS, job.stall)
            for wait in waits(world)
        )
        for world in worlds(job)
    )
