"""Ranks, world sizes and ports that cannot add up to one group."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...backends.in_a_job import may_share_gpu
from ...base.addresses import is_loopback
from ...base.grouping import grouped
from ...base.text import counted, listed
from ...model import codes
from ...model.findings import Finding
from ...model.job import Member
from .worlds import SETTLE_SECONDS, World, endpoint, named, uses_agent_store

_ONE_PORT = (
    "Choose the port once, before the processes start, and pass it to each of them. "
    'Under torchrun, leave out init_method or give it as "env://".'
)
_GLOBAL_RANK = (
    "Give each process its own rank, from 0 up. Under torchrun that is RANK, not LOCAL_RANK. "
    "With mp.spawn it is node_rank * processes_per_machine + the index that spawn passes."
)
_WHOLE_WORLD = (
    "Give every rank the same world size: the number of processes on all machines together, "
    "not this machine's number of GPUs. Under torchrun, leave out rank and world_size."
)


def _from_launcher(member: Member, name: str) -> int | None:
    """What a launcher that starts one process for each rank set for this one."""
    value = member.launched.get(name, "")
    direct = "LOCAL_RANK" in member.launched and not member.spawned and not member.launcher
    return int(value) if direct and value.isdecimal() else None


def world_size_mismatch(world: World) -> Iterator[Finding]:
    sized = [m for m in world.members if m.world_size is not None and m.stage != "before"]
    outside = [m for m in sized if m.rank is not None and not 0 <= m.rank < (m.world_size or 0)]
    different = [m for m in sized if _from_launcher(m, "WORLD_SIZE") not in (None, m.world_size)]
    if len({m.world_size for m in sized}) > 1:
        claims = listed(f"{m.world_size} for {world.who(m)}" for m in sized)
        odd = min(sized, key=lambda member: member.world_size == len(sized))
        summary = f"The ranks disagree on the world size: it is {claims}."
    elif outside:
        odd = outside[0]
        summary = f"{world.who(odd)} does not exist in a world of size {odd.world_size}."
    elif late := [m for m in different if m in world.overdue and m.world_size != 1]:
        odd = late[0]
        summary = (
            f"The script uses world_size={odd.world_size}, but its launcher starts "
            f"{odd.launched['WORLD_SIZE']} ranks."
        )
    else:
        return
    yield world.finding(codes.WORLD_SIZE_MISMATCH, odd, summary, world.inits, _WHOLE_WORLD)


def rank_duplicate(world: World) -> Iterator[Finding]:
    if not world.joining and not any(m.calls and m.calls[-1].left is None for m in world.members):
        return
    # On one machine, two addresses may be the masters of two jobs.
    one_machine = len(world.machines) == 1
    places = [(m.rank, m.address if one_machine else "") for m in world.members]
    counts = Counter(places)
    duplicates = [m for m, p in zip(world.members, places, strict=True) if counts[p] > 1]
    duplicates = [m for m in duplicates if m.rank is not None and m.rank == duplicates[0].rank]
    if duplicates:
        summary = f"{len(duplicates)} processes each claim to be rank {duplicates[0].rank}."
        yield world.finding(
            codes.RANK_DUPLICATE, duplicates[-1], summary, world.inits, _GLOBAL_RANK
        )
        return
    for member in world.overdue:
        given = _from_launcher(member, "RANK")
        if given is not None and member.rank == _from_launcher(member, "LOCAL_RANK") != given:
            summary = (
                f"The launcher started this process as rank {given}, but it uses its LOCAL_RANK, "
                f"{member.rank}, which a process on the first machine has too."
            )
            evidence = [world.describe_init(member)]
        elif sign := _duplicate_elsewhere(world, member):
            summary = f"A process on another machine also claims to be rank {member.rank}."
            evidence = [*world.inits, sign, *world.unannounced(member)]
        else:
            continue
        yield world.finding(codes.RANK_DUPLICATE, member, summary, evidence, _GLOBAL_RANK)
        return


def _duplicate_elsewhere(world: World, member: Member) -> str | None:
    """Enough processes have come, but with too few ranks between them."""
    store, snapshot = world.store(member), world.snapshot(member)
    if not store or member.stage != "backend" or not world.unannounced(member):
        return None

    def is_foreign(address: str | None) -> bool:
        return bool(address and not is_loopback(address) and address not in snapshot.addresses)

    for arrival in store.arrivals:
        elsewhere = arrival.host != snapshot.name and is_foreign(arrival.address)
        if elsewhere and arrival.rank == member.rank:
            return f"The store's record of rank {member.rank} is from {arrival.address}."
    if member.rank == 0 and member.resolved and all(map(is_foreign, member.resolved)):
        return f"The store is held by a rank 0 at {member.address}, which is not this machine."
    return None


def port_is_not_the_launchers(world: World) -> Iterator[Finding]:
    for member in world.joining_for(SETTLE_SECONDS):
        port, store = _from_launcher(member, "MASTER_PORT"), world.store(member)
        nobody_listens = store is not None and store.outcome == "refused"
        if uses_agent_store(member) and port not in (None, member.port) and nobody_listens:
            yield world.finding(
                codes.MASTER_PORT_MISMATCH,
                member,
                f"The script uses port {member.port}, but torchrun's store is at port {port}.",
                [
                    *world.inits,
                    "Under torchrun no rank opens a store, so nothing will listen at "
                    f"{endpoint(member.address, member.port)}.",
                ],
                _ONE_PORT,
            )
            return


def split_by_port(worlds: Sequence[World]) -> Iterator[tuple[list[World], Finding]]:
    """Incomplete worlds that would be one world if they had the same port."""
    partial = [w for w in worlds if w.joining and len(w.members) < w.size and w.members[0].port]
    for pieces in grouped(partial, lambda w: (w.size, w.members[0].launcher)).values():
        members = sorted((m for w in pieces for m in w.members), key=lambda m: m.rank or 0)
        ranks = [member.rank for member in members]
        world = World(pieces[0].job, tuple(members))
        if len({m.port for m in members}) < 2 or len(set(ranks)) < len(ranks):
            continue
        if not _overlap(members) or world.starting:
            continue
        if len(ranks) == world.size or world.overdue:
            ports = listed(f"{world.who(m)} uses {m.port}" for m in members)
            odd = next(m for m in members if m.port != members[0].port)
            summary = f"The ranks wait for each other on different ports: {ports}."
            found = world.finding(codes.MASTER_PORT_MISMATCH, odd, summary, world.inits, _ONE_PORT)
            yield pieces, found


def never_connected(worlds: Sequence[World]) -> Iterator[tuple[list[World], Finding]]:
    """With no stacks: one process of a spawn holds a store, and others have no socket."""
    lost = [w for w in worlds if all(m.stage == "unknown" and not m.port for m in w.members)]
    for world in worlds:
        holder = world.master
        if not holder or holder.stage == "ready" or not holder.spawned or not holder.port:
            continue
        if pieces := [w for w in lost if w.members[0].parent == holder.parent]:
            idle = [member.pid for piece in pieces for member in piece.members]
            yield (
                [world, *pieces],
                world.finding(
                    codes.MASTER_PORT_MISMATCH,
                    holder,
                    f"{world.who(holder)} waits at port {holder.port}, but "
                    f"{named(idle, 'process id')} of the same spawn is idle and has no connection. "
                    "It probably tries another port.",
                    [
                        *world.inits,
                        "A process whose connection is refused has no socket between its attempts.",
                        "Only its stack can show that it does not wait for something else.",
                    ],
                    f"{_ONE_PORT} To see each port, run `unhang inspect` as root or administrator.",
                    severity="warning",
                ),
            )


def _overlap(members: Sequence[Member]) -> bool:
    latest = max(member.started for member in members)
    return all(member.ended is None or member.ended >= latest for member in members)


def separate_worlds(worlds: Sequence[World]) -> Iterator[Finding]:
    whole = [w for w in worlds if len(w.members) == w.size and not w.members[0].launcher]
    whole = [w for w in whole if all(m.rank is not None and m.rank < w.size for m in w.members)]
    if not whole:
        return
    job = whole[0].job
    alone = [w.members[0] for w in whole if w.size == 1]
    by_machine = {min(w.machines): w for w in whole if len(w.machines) == 1}
    if any(w.size > 1 and len(w.members) > 1 and not w.joining for w in worlds):
        alone = []  # a world of one beside a real one is there on purpose
    if len(by_machine) > 1 and not any(len(w.machines) > 1 for w in worlds):
        members = [member for w in by_machine.values() for member in w.members]
        summary = "Each machine forms its own world, so the machines never wait for each other."
    elif members := [m for m in alone if _has_other_ranks(m, alone)]:
        summary = "Each process forms a world of size 1, so barriers and collectives do not wait."
    else:
        return
    world = World(job, tuple(members))
    evidence = world.inits
    if started := _from_launcher(members[0], "WORLD_SIZE"):
        evidence.append(f"The launcher started {counted(started, 'rank')}.")
    meant = len(job.snapshots) > 1 or bool(started) or any(m.calls for m in members)
    yield world.finding(
        codes.SEPARATE_WORLDS,
        members[-1],
        summary,
        evidence,
        "Give all processes the same address, port and world size, and each its own rank.",
        severity="error" if meant else "warning",
    )


def _has_other_ranks(member: Member, alone: Sequence[Member]) -> bool:
    if (started := _from_launcher(member, "WORLD_SIZE")) is not None:
        return started > 1
    # Processes that were merely started side by side are separate experiments.
    others = (m for m in alone if m.pid != member.pid and m.location == member.location)
    return any(m.parent == member.parent and m.spawned > 1 for m in others)


def trains_alone(worlds: Sequence[World]) -> Iterator[Finding]:
    """Ranks that train, and not in the world that their launcher planned."""
    everyone = [member for world in worlds for member in world.members if not member.launcher]
    # Beside the planned world, a process that trains by itself does so on purpose.
    formed = {str(m.world_size) for m in everyone if m.stage != "before" and not m.trains_alone}
    members = [m for m in everyone if m.trains_alone and m.launched.get("WORLD_SIZE") not in formed]
    if not members:
        return
    world, first = World(worlds[0].job, tuple(members)), members[0]
    planned = first.launched.get("WORLD_SIZE")
    may_yet_join = first.stage == "before" and not first.ending
    may_yet_join &= not world.snapshot(first).interrupted
    if may_yet_join and not world.has_waited(first, first.entered):
        return
    if first.stage == "before":
        why = "it has not called init_process_group"
    elif str(first.world_size) == planned:
        why = "Accelerate counts only 1 process"
    else:
        why = f"it formed a world of {first.world_size}"
    yield world.finding(
        codes.SEPARATE_WORLDS,
        first,
        f"The launcher planned a world of {planned}, but {world.who(first)} trains outside it: "
        f"{why}. The ranks do not share their gradients.",
        [f"{world.who(m)} made a backward pass at {m.trains_alone}." for m in members],
        "With plain torch, call init_process_group and use DistributedDataParallel. "
        "With Lightning, give Trainer num_nodes and devices. With no GPU, use "
        "Accelerator(cpu=True) or TrainingArguments(use_cpu=True).",
        severity="warning" if may_yet_join else "error",
        location=first.trains_alone,
    )


def gpu_shared(world: World) -> Iterator[Finding]:
    def gpu(member: Member) -> tuple[object, ...]:
        view = map(member.variables.get, ("CUDA_VISIBLE_DEVICES", "NCCL_HOSTID"))
        return (member.machine, member.gpu, *view)

    users = (m for m in world.members if m.gpu and not may_share_gpu(m.backend))
    for first, *others in grouped(users, gpu).values():
        if others:
            yield world.finding(
                codes.GPU_SHARED,
                first,
                f"{listed(map(world.who, [first, *others]))} use the same GPU, {first.gpu}, "
                "but NCCL needs one GPU for each rank.",
                [f"{world.who(m)} works with tensors on {m.gpu}." for m in [first, *others]],
                "Call torch.cuda.set_device(local_rank) before init_process_group, "
                "and start no more ranks on a machine than it has GPUs.",
            )
