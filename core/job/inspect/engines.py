"""The processes of model servers and of Ray, and what they wait for."""

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
from msgspec.structs import replace

from ...agent import flags
from ...agent.engines import ADDRESS_VARIABLES, ENGINES, RAY, Engine
from ...backends.in_a_job import THREADS
from ...base.addresses import canonical, is_loopback
from ...base.text import printable
from ...machine.adapters import read_adapters
from ...model.engines import EPHEMERAL, Connection, EngineProcess, Wait
from ...systems.other_processes import Socket, file_of, has_own_network
from .network import sockets_of
from .processes import SeenProcess
from .stacks import Stack

_WAITS: dict[Wait, re.Pattern[str]] = {
    "handshake": re.compile(r"shm_broadcast\.py:\d+ in \S*wait_until_ready$"),
    "answer": re.compile(r"_executor\w*\.py:\d+ in \S*get_response$"),
}
_RESENDS = {psutil.CONN_SYN_SENT: 2, psutil.CONN_ESTABLISHED: 4}
"""After this many, a packet has gone unanswered for two or three seconds."""
_ATTEMPT_SECONDS = 7.0
_NODE_EVENT = re.compile(r"Registering new node.* node_address=(\S+)|address: (\S+) .*marked dead")
_LOG_BYTES = 2**22
_MAX_LISTED = 32


def wait_in(stack: Stack | None) -> Wait:
    lines = stack.lines if stack else ()
    known = (wait for wait, pattern in _WAITS.items() if any(map(pattern.search, lines)))
    # The rules for ranks know more of a wait in init.
    return next(known, "call" if stack and stack.call not in ("", "init_process_group") else "")


def engine_of(seen: SeenProcess) -> Engine | None:
    """A server's worker can run inside one of Ray, and old releases give theirs no title."""
    if seen.stack and wait_in(seen.stack) == "handshake":
        files = "".join(seen.stack.lines)
        return next((engine for engine in ENGINES if f"/{engine.package}/" in files), seen.engine)
    return seen.engine


def engine_processes(processes: Sequence[SeenProcess]) -> Iterator[EngineProcess]:
    found = [(seen, engine) for seen in processes if (engine := engine_of(seen))]
    if not found:
        return
    inside = {seen.pid: seen for seen, _ in found}
    ends = {(s.laddr, s.raddr) for seen in inside.values() for s in seen.sockets}
    down = {a.ip for adapter in read_adapters() if not adapter.up for a in adapter.addresses}
    for seen, engine in found:
        top = seen
        while top.parent in inside and inside[top.parent].engine == engine:
            top = inside[top.parent]
        command = next((other.arguments for other in processes if other.pid == top.parent), [])
        outward = [s for s in seen.sockets if s.raddr and (s.raddr, s.laddr) not in ends]
        unplugged = set() if has_own_network(seen.pid) else down
        connections = filter(None, (_connection(socket, unplugged) for socket in outward))
        yield EngineProcess(
            pid=seen.pid,
            engine=engine.package,
            title=printable(seen.title)[:80],
            server=top.parent,
            machines=_machines(command),
            has_groups=any(name.startswith(THREADS) for name in seen.threads),
            wait=wait_in(seen.stack) if seen.steady and not seen.busy else "",
            stack=seen.stack.lines if seen.stack else (),
            busy=seen.busy,
            suspended=seen.suspended,
            connections=tuple({_kind(c): c for c in connections}.values())[:_MAX_LISTED],
            unused=tuple(_unused(seen.sockets))[:_MAX_LISTED],
            address=(flags.value_of(seen.arguments, RAY.address_flag) or "")[:200],
            variables={n: seen.variables[n] for n in ADDRESS_VARIABLES if n in seen.variables},
            dropped=_dropped_nodes(seen) if seen.title == "gcs_server" else (),
        )


def await_attempts(processes: Sequence[SeenProcess]) -> None:
    """Ray connects in attempts of five seconds, with pauses. A young one shows no fault yet."""
    end = time.monotonic() + _ATTEMPT_SECONDS
    while (unsure := [*filter(_may_be_connecting, processes)]) and time.monotonic() < end:
        time.sleep(0.25)
        for seen in unsure:
            seen.sockets = sockets_of(seen.pid)


def _may_be_connecting(seen: SeenProcess) -> bool:
    if seen.engine is not RAY:
        return False
    resends = [s.resent for s in seen.sockets if s.status == psutil.CONN_SYN_SENT]
    if resends:
        return max(resends) < _RESENDS[psutil.CONN_SYN_SENT]
    return "start" in seen.arguments[:3] and not seen.sockets


def _machines(command: Sequence[str]) -> int:
    """Replicas of a model need not be connected to each other."""
    has_replicas = (flags.count_of(command, "--data-parallel-size", "-dp") or 1) > 1
    return 1 if has_replicas else flags.count_of(command, "--nnodes") or 1


def _connection(socket: Socket, unplugged: set[str]) -> Connection | None:
    """Downloads and loggers use the system's ports."""
    if not socket.raddr or socket.raddr.port < 1024 or socket.status not in _RESENDS:
        return None
    local, remote, port = canonical(socket.laddr.ip), canonical(socket.raddr.ip), socket.raddr.port
    if local in unplugged:
        return Connection(local, remote, port, "adapter-down")
    is_open = socket.status == psutil.CONN_ESTABLISHED
    if socket.resent < _RESENDS[socket.status]:
        return Connection(local, remote, port) if is_open else None
    return Connection(local, remote, port, "unacknowledged" if is_open else "unanswered")


def _kind(connection: Connection) -> object:
    """A rank has dozens of connections to each peer, of which one says all."""
    return replace(connection, port=min(connection.port, EPHEMERAL))


def _unused(sockets: Sequence[Socket]) -> list[tuple[str, int]]:
    """Those on loopback come last, since other things than queues listen there."""
    used = {s.laddr.port for s in sockets if s.raddr}
    listening = (s.laddr for s in sockets if s.status == psutil.CONN_LISTEN)
    found = [
        (canonical(ip), port) for ip, port in listening if port >= EPHEMERAL and port not in used
    ]
    return sorted(found, key=lambda end: is_loopback(end[0]))


def _dropped_nodes(head: SeenProcess) -> tuple[str, ...]:
    """Only the head's log remembers them."""
    folder, dead = flags.value_of(head.arguments, "--log-dir") or "", {}
    with contextlib.suppress(OSError):
        log = file_of(head.pid, str(Path(folder, "gcs_server.out")))
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_BYTES))
            for joined, lost in _NODE_EVENT.findall(file.read().decode(errors="replace")):
                dead[printable(joined or lost)[:200]] = bool(lost)
    return tuple(address for address, is_dead in dead.items() if is_dead)[:_MAX_LISTED]
