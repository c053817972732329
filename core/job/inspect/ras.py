"""Asks NCCL's RAS service, from NCCL 2.24, which ranks on any machine are behind or gone."""

import contextlib
import re
import socket
import time
from collections.abc import Iterator, Sequence

import psutil

from ...base.addresses import canonical
from ...model.job import Member, NcclRank
from ...systems.other_processes import has_own_network
from .network import sockets_of

USUAL_PORT = 28028
STILL_SECONDS = 1.0
"""The counts of a working job differ too, so they matter only if they stay the same."""
_QUESTION = b"TIMEOUT 3\nVERBOSE STATUS\n"
_PATIENCE = 6.0
_LONGEST_ANSWER = 2**18
_MAX_NAMED = 16
_PROCESS = re.compile(r"[Pp]rocess (\d{1,9}) on node ([0-9a-f.:]{2,45})")
_COUNT = re.compile(r"launched up to operation (\d{1,18})|not launched any")


def ask_ras(members: Sequence[Member]) -> dict[int, tuple[NcclRank, ...]]:
    """By the id of the rank that answered. Only a port that one of these ranks holds is asked."""
    found = {}
    for member in members:
        if address := _service_of(member.pid):
            with contextlib.suppress(OSError):
                found[member.pid] = _lasting(address)
    return found


def read_status(text: str) -> Iterator[NcclRank]:
    """The text form, because JSON came only with 2.28.7."""
    for part in re.split(r"\n\s*\n", text):
        heading = part.strip().partition("\n")[0]
        for pid, address in _PROCESS.findall(part) if heading in ("DEAD", "INCOMPLETE") else ():
            named = re.search(rf"Rank (\d{{1,9}}) --.* {pid} on node {re.escape(address)}\b", text)
            rank = int(named[1]) if named else None
            yield NcclRank("dead" if heading == "DEAD" else "silent", int(pid), address, rank)
        for counts in part.split("ranks have different ")[1:]:
            yield from _behind(counts)


def _behind(counts: str) -> Iterator[NcclRank]:
    """A line gives a count for the rank on it, or for the ranks on the lines below."""
    kind, *lines = counts.splitlines()
    seen, ranks = list[int](), []
    for line in lines:
        if count := _COUNT.search(line):
            seen.append(int(count[1] or 0))
        rank, process = re.search(r"Rank (\d{1,9})", line), _PROCESS.search(line)
        if seen and rank and process:
            ranks.append((seen[-1], int(process[1]), process[2], int(rank[1])))
    for own, pid, address, number in ranks:
        if own < max(seen):
            detail = f"{own} of {max(seen)} {kind.removesuffix(' operation counts')[:40]} calls"
            yield NcclRank("behind", pid, address, number, detail)


def _lasting(address: tuple[str, int]) -> tuple[NcclRank, ...]:
    if not (first := set(read_status(_status(address)))):
        return ()
    time.sleep(STILL_SECONDS)
    return tuple(rank for rank in read_status(_status(address)) if rank in first)[:_MAX_NAMED]


def _status(address: tuple[str, int]) -> str:
    with socket.create_connection(address, _PATIENCE) as connection:
        connection.sendall(_QUESTION)
        with connection.makefile("rb") as answer:
            return answer.read(_LONGEST_ANSWER).decode(errors="replace")


def _service_of(pid: int) -> tuple[str, int] | None:
    """One rank of a machine gets the port, and answers for all."""
    port = str(USUAL_PORT)
    with contextlib.suppress(psutil.Error, OSError):
        port = psutil.Process(pid).environ().get("NCCL_RAS_ADDR", port).rpartition(":")[2]
    for held in sockets_of(pid):
        if held.status == psutil.CONN_LISTEN and str(held.laddr.port) == port:
            address = canonical(held.laddr.ip)
            return None if has_own_network(pid) else (address, held.laddr.port)
    return None
