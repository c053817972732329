"""Adds to a machine's ranks what their names resolve to, and what their stores say."""

import contextlib
import socket
from collections.abc import Sequence

import psutil
from msgspec.structs import replace

from ...base.addresses import canonical, is_loopback
from ...base.tasks import together
from ...machine.adapters import read_adapters
from ...machine.names import look_up
from ...model.job import MachineSnapshot, Member, Store
from ...systems.other_processes import Socket, has_own_network, tcp_sockets
from .store import ask_store, can_ask

LOOKUP_PATIENCE = 0.3
UNKNOWN_WORLD = 64
"""How many ranks to ask about when the world size is not known."""


def sockets_of(pid: int) -> list[Socket]:
    with contextlib.suppress(psutil.Error, OSError, RuntimeError):
        return tcp_sockets(pid)
    return []


async def survey(snapshot: MachineSnapshot, members: Sequence[Member]) -> MachineSnapshot:
    """Asks only the stores that `members` themselves connect to."""
    meeting = [m for m in members if m.address and m.port and 0 < m.port < 2**16]
    meeting = [member for member in meeting if not has_own_network(member.pid)]
    names = list({socket.gethostname(), *(member.address for member in meeting)})
    lookups = await together(look_up(name, LOOKUP_PATIENCE) for name in names)
    resolved = {lookup.name: lookup.addresses for lookup in lookups if lookup.finished}
    addresses = tuple(a.ip for adapter in read_adapters() for a in adapter.addresses)
    askers = {(m.address, m.port): m for m in meeting if can_ask(m.torch)}.values()
    stores = await together(_store(m, resolved.get(m.address, ()), addresses) for m in askers)
    return replace(
        snapshot,
        members=tuple(
            replace(m, resolved=resolved.get(m.address), connecting=_connecting(m))
            if m in members
            else m
            for m in snapshot.members
        ),
        addresses=addresses,
        own_name=resolved.get(socket.gethostname()),
        stores=tuple(filter(None, stores)),
    )


async def _store(member: Member, addresses: Sequence[str], own: Sequence[str]) -> Store | None:
    port, ranks = member.port or 0, max(member.world_size or UNKNOWN_WORLD, 0)
    answers = await together(ask_store(ip, port, ranks) for ip in addresses[:4])
    order = ("answered", "foreign", "refused", "dropped", "unreachable")
    best = min(answers, key=lambda store: order.index(store.outcome), default=None)
    if best and best.outcome == "dropped" and (is_loopback(best.address) or best.address in own):
        best = replace(best, outcome="refused")  # Windows takes two seconds to say so
    return best and replace(best, address=member.address, holder=_holder(member))


def _holder(member: Member) -> str:
    """The program, other than the rank itself, that listens at its port on this machine."""
    with contextlib.suppress(psutil.Error, OSError, RuntimeError):
        for connection in psutil.net_connections("tcp") if member.rank == 0 else ():
            listens = connection.status == psutil.CONN_LISTEN and connection.laddr
            if listens and listens.port == member.port and connection.pid not in (None, member.pid):
                return f"{psutil.Process(connection.pid).name()[:200]} (process {connection.pid})"
    return ""


def _connecting(member: Member) -> tuple[tuple[str, int], ...]:
    unanswered = (s.raddr for s in sockets_of(member.pid) if s.status == psutil.CONN_SYN_SENT)
    return tuple((canonical(remote.ip), remote.port) for remote in unanswered if remote)[:16]
