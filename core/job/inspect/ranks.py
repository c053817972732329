"""Works out from the outside which processes are ranks, and how far each has come."""

import contextlib
import re
from collections.abc import Sequence
from urllib.parse import urlparse

import psutil
from msgspec.structs import replace

from ...backends.in_a_job import SPINNING_THREADS, THREADS
from ...base.addresses import canonical, is_loopback, parse_ip
from ...model.job import Entry, MachineSnapshot, Member, Stage
from ...recorder.call_names import POINT_TO_POINT
from ...systems.other_processes import Socket
from .processes import SeenProcess

_LAUNCHER = re.compile(r"(^|[\\/])torchrun(\.exe|-script\.py)?$|^torch\.distributed\.(run|launch)$")
STARTING_SECONDS = 5.0
"""A younger process may be idle only because it reads torch from the disk."""
_SET_BY_TORCHRUN = "TORCHELASTIC_USE_AGENT_STORE"


def number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else None


def is_launcher(seen: SeenProcess, processes: Sequence[SeenProcess]) -> bool:
    """torchrun, or a program that runs it inside itself, as `accelerate launch` does."""
    ours = seen.variables.get(_SET_BY_TORCHRUN)
    children = (other for other in processes if other.parent == seen.pid)
    return any(map(_LAUNCHER.search, seen.arguments[:4])) or any(
        child.variables.get(_SET_BY_TORCHRUN, ours) != ours for child in children
    )


def held_ports(seen: SeenProcess) -> set[int]:
    """A store listens on all addresses, unlike gloo and NCCL, and its holder is its client too."""
    remote = {s.raddr.port for s in seen.sockets if s.raddr}
    return {
        s.laddr.port
        for s in seen.sockets
        if s.status == psutil.CONN_LISTEN and s.laddr.port in remote
        if (ip := parse_ip(s.laddr.ip)) is not None and ip.is_unspecified
    }


def shares_sockets(child: SeenProcess, parent: SeenProcess) -> bool:
    """As a data loader does, which is forked from a rank."""
    ends = {(s.laddr, s.raddr) for s in parent.sockets}
    return any((s.laddr, s.raddr) in ends for s in child.sockets)


def as_launcher(seen: SeenProcess) -> Member | None:
    """A torchrun that has started no rank yet, so waits for the other machines."""

    def option(name: str) -> str:
        pattern = rf"(?:^| )--{name.replace('-', '[-_]')}[= ](\S+)"
        found = re.search(pattern, " ".join(seen.arguments))
        return found[1][:200] if found else ""

    nodes = number(option("nnodes").partition(":")[0]) or 1
    if nodes < 2 or seen.busy:
        return None
    member = Member(pid=seen.pid, launcher=True, torch=seen.torch, world_size=nodes)
    if option("rdzv-backend") not in ("", "static"):
        return replace(member, meeting=f"torchrun's {option('rdzv-backend')} rendezvous")
    address, _, port = option("rdzv-endpoint").rpartition(":")
    return replace(
        member,
        rank=number(option("node-rank")) or 0,
        address=address.strip("[]") or option("master-addr") or "127.0.0.1",
        port=number(port or option("master-port")) or 29500,
    )


def as_member(seen: SeenProcess, processes: Sequence[SeenProcess]) -> Member | None:
    stack = seen.stack
    siblings = [s for s in processes if s.parent == seen.parent and s.torch]
    parent = next((s for s in processes if s.pid == seen.parent), None)
    spawned = "multiprocessing" in " ".join(seen.arguments) or bool(
        parent and parent.arguments == seen.arguments and parent.torch
    )
    variables = seen.variables
    inherited = spawned and parent and parent.variables.get("RANK") == variables.get("RANK")
    given = {} if inherited else variables  # a spawned rank gets its own from the script
    settings = stack.settings if stack else {}
    address, port, connected = _store_of(seen, processes)
    stage = _stage(seen, connected)
    rank = number(settings.get("rank") or given.get("RANK"))
    if stage is None:
        # A rank whose connections are refused shows no socket between its attempts.
        if stack or seen.busy:
            return None
        if not (rank and address and port):
            return _without_a_store(seen, siblings) if spawned else None
        stage = "unknown"
    if rank is None and port in held_ports(seen):
        rank = 0
    method = settings.get("init_method", "")
    return Member(
        pid=seen.pid,
        parent=seen.parent,
        torch=seen.torch,
        backend=settings.get("backend", ""),
        rank=rank,
        world_size=number(settings.get("world_size") or given.get("WORLD_SIZE")),
        address=address,
        port=port,
        meeting="" if port else method or f"a place that process {seen.parent} chose",
        location=stack.location if stack and stage != "ready" else "",
        launched=variables,
        variables=variables,
        spawned=len(siblings) if spawned else 0,
        stage=stage,
        calls=_calls(seen) if stage == "ready" else (),
        stack=stack.lines if stack else (),
        busy=seen.busy,
        place=stack.location if stack else "",
        suspended=seen.suspended,
        has_remote_peers=any(map(_leaves_machine, seen.sockets)),
    )


def as_early(seen: SeenProcess) -> Member | None:
    """One that a launcher has given a rank, or that waits for a build, and that is not at init."""
    is_rank = bool({"RANK", "LOCAL_RANK"} & seen.variables.keys())
    if not (is_rank or (seen.stack and seen.stack.build_folder)):
        return None
    return Member(
        pid=seen.pid,
        parent=seen.parent,
        torch=seen.torch,
        rank=number(seen.variables.get("RANK")),
        world_size=number(seen.variables.get("WORLD_SIZE")),
        stage="before",
        stack=seen.stack.lines if seen.stack else (),
        place=seen.stack.location if seen.stack else "",
        busy=seen.busy or seen.age < STARTING_SECONDS,
    )


def _without_a_store(seen: SeenProcess, siblings: Sequence[SeenProcess]) -> Member | None:
    """A spawned process that idles with no connection, beside one that waits at its own store."""
    if seen.sockets or seen.age < STARTING_SECONDS or not any(map(held_ports, siblings)):
        return None
    return Member(
        pid=seen.pid,
        parent=seen.parent,
        torch=seen.torch,
        meeting="a place that cannot be seen",
        spawned=len(siblings),
        stage="unknown",
    )


def _leaves_machine(socket: Socket) -> bool:
    """Ranks do not talk on the system's ports, where loggers and downloads do."""
    near, far = socket.laddr, socket.raddr
    return bool(
        far and far.port >= 1024 and far.ip != near.ip and not is_loopback(canonical(far.ip))
    )


def _store_of(seen: SeenProcess, processes: Sequence[SeenProcess]) -> tuple[str, int | None, bool]:
    """The store's address and port, and whether the process has a socket for it."""
    settings = seen.stack.settings if seen.stack else {}
    remote = {s.raddr.port: canonical(s.raddr.ip) for s in seen.sockets if s.raddr}
    address, port = settings.get("master_addr", ""), number(settings.get("master_port"))
    with contextlib.suppress(ValueError):
        if (url := urlparse(settings.get("init_method", ""))).scheme == "tcp":
            address, port = url.hostname or "", url.port
    if port:
        return address, port, port in remote
    address = seen.variables.get("MASTER_ADDR", "")
    port = number(seen.variables.get("MASTER_PORT"))
    listening = {s.laddr.port for s in seen.sockets if s.status == psutil.CONN_LISTEN}
    if port and (port in remote or port in listening):
        return address or remote.get(port, ""), port, True
    for held in sorted(set().union(*map(held_ports, processes)).intersection(remote)):
        return remote[held], held, True
    if seen.stack and seen.stack.call:  # it has got there by other settings
        return "", None, False
    return address, port, False


def _stage(seen: SeenProcess, connected: bool) -> Stage | None:
    stack, threads = seen.stack, seen.threads
    if stack and stack.call == "init_process_group":
        return "backend" if "_new_process_group_helper" in stack.functions else "store"
    if any(name.startswith(THREADS) for name in threads):
        return "ready"
    if stack:
        return "ready" if connected or stack.call not in ("", "backward") else None
    if not connected:
        return None
    if "pt_tcpstore_uv" in threads:  # this torch names its threads, so the backend has none yet
        return "backend" if "gloo_tcp_loop" in threads else "store"
    return "unknown"


def _calls(seen: SeenProcess) -> tuple[Entry, ...]:
    stack = seen.stack
    spins = any(name.startswith(SPINNING_THREADS) for name in seen.threads)
    if not (stack and stack.call and seen.steady) or (seen.busy and not spins):
        return ()
    # Neither the group nor the turn can be seen, so calls of one name are taken to match.
    stream = "point>point" if stack.call in POINT_TO_POINT else stack.call
    call = Entry(0, stack.call, "call", stream, 1, (), "", stack.location, 0.0, via=stack.via)
    return (replace(call, kind="span") if stack.call == "backward" else call,)


def identify(snapshot: MachineSnapshot, processes: Sequence[SeenProcess]) -> MachineSnapshot:
    """A rank's record in the store holds the port at which it listens, which tells who it is."""
    sockets = {seen.pid: seen.sockets for seen in processes}
    stores = {(store.address, store.port): store for store in snapshot.stores}
    members, starting = [], list(snapshot.starting)
    for member in snapshot.members:
        store = stores.get((member.address, member.port or 0))
        if store and store.outcome == "answered" and not member.launcher:
            own = sockets[member.pid]
            if member.stage == "unknown" and not any(s.raddr for s in own):
                starting.append(member.pid)  # it would have connected, had it remote
                continue
            ends = {(canonical(s.laddr.ip), s.laddr.port) for s in own if s.laddr and not s.raddr}
            rank = next(
                (a.rank for a in store.arrivals if (a.address, a.port) in ends), member.rank
            )
            size = member.world_size
            if size is None and member.stage == "ready":
                size = len(store.arrivals) or store.clients
            member = replace(member, rank=rank, world_size=size)
        members.append(member)
    return replace(snapshot, members=tuple(members), starting=tuple(starting))
