"""The job as the user has it: their variables, and a launcher's for those that are unset."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..base.addresses import is_loopback
from ..model.machine import Machine
from ..model.variables import FROM_LAUNCHER

DEFAULT_PORT = 29500


@dataclass(frozen=True)
class RankSlot:
    """One machine's place in the job. None stands for a value that torch cannot read."""

    ranks: range | None
    world_size: int | None
    port: int | None
    node_rank: int


def number(machine: Machine, name: str) -> int | None:
    """As torch reads it."""
    try:
        value = int(machine.variables.get(name, ""))
    except ValueError:
        return None
    low, high = {"MASTER_PORT": (1, 65535), "WORLD_SIZE": (1, 2**20)}.get(name, (0, 2**20))
    return value if low <= value <= high else None


def rank_variable(machine: Machine) -> str | None:
    return next((n for n in ("RANK", "NODE_RANK", "GROUP_RANK") if n in machine.variables), None)


def expects_rank_0(machine: Machine, *, hosting: bool) -> bool:
    """As far as a machine can tell before it has met the others."""
    rank = number(machine, rank_variable(machine) or "")
    return hosting if rank is None else rank == 0


def node_order(machines: Sequence[Machine]) -> list[int]:
    """The master first, and then the machines by the ranks that they claim."""
    claims = _claims(machines, [1] * len(machines))
    at_zero = [index for index, claim in enumerate(claims) if claim == 0]
    named = _named_master(machines)
    master = named if named in at_zero or not at_zero else at_zero[0]
    return sorted(range(len(machines)), key=lambda index: (index != master, claims[index]))


def _named_master(machines: Sequence[Machine]) -> int:
    """The machine that most MASTER_ADDR values point to, or else the host."""
    addresses = [a for m in machines if m.master_name for a in m.master_name.addresses[:1]]
    votes = [sum(not is_loopback(a) and bool(m.adapter_of(a)) for a in addresses) for m in machines]
    return votes.index(max(votes))


def slots(machines: Sequence[Machine], procs: Sequence[int]) -> list[RankSlot]:
    """`procs` is what each machine is able, or was asked, to run."""
    worlds = {number(machine, "WORLD_SIZE") for machine in machines} - {None}
    by_rank = any("RANK" in machine.variables for machine in machines)
    if by_rank and worlds and sum(procs) not in worlds:
        procs = [1] * len(machines)  # the variables are those of one process a machine
    firsts = _claims(machines, [1] * len(machines))
    if not by_rank or sorted(firsts) == list(range(len(machines))):  # they number the machines
        firsts = [sum(p for p, n in zip(procs, firsts, strict=True) if n < own) for own in firsts]
    else:
        firsts = _claims(machines, procs)
    order = node_order(machines)
    port = next(filter(None, (machine.preferences.port for machine in machines)), DEFAULT_PORT)

    def slot(index: int, machine: Machine) -> RankSlot:
        def value(name: str | None, default: int) -> int | None:
            return number(machine, name) if name and name in machine.variables else default

        world = value("WORLD_SIZE", sum(procs))
        if not by_rank and world == len(machines):  # Lightning's and Kubernetes' convention
            world = sum(procs)
        readable = value(rank_variable(machine), 0) is not None
        ranks = range(firsts[index], firsts[index] + procs[index]) if readable else None
        return RankSlot(ranks, world, value("MASTER_PORT", port), order.index(index))

    return [slot(index, machine) for index, machine in enumerate(machines)]


def slot_alone(machine: Machine, procs: int) -> RankSlot:
    """Ranks and addresses that are meant for several machines say nothing about one."""
    is_set = "MASTER_PORT" in machine.variables
    port = number(machine, "MASTER_PORT") if is_set else machine.preferences.port or DEFAULT_PORT
    return RankSlot(range(procs), procs, port, 0)


def rank_environments(
    machine: Machine, slot: RankSlot, master_addr: str
) -> tuple[dict[str, str], ...]:
    """Values that torch cannot read are passed on, so that it fails as it does for the user."""
    own = machine.variables
    shared = {
        **{name: value for name, value in own.items() if name not in FROM_LAUNCHER},
        "MASTER_ADDR": master_addr,
        "MASTER_PORT": str(slot.port or own["MASTER_PORT"]),
        "WORLD_SIZE": str(slot.world_size or own["WORLD_SIZE"]),
    }
    for name in machine.line_ends.variables if machine.line_ends else ():
        if name in shared:
            shared[name] += "\r"
    ranks = slot.ranks or [own[rank_variable(machine) or "RANK"]]
    return tuple({**shared, "RANK": str(rank)} for rank in ranks)


def _claims(machines: Sequence[Machine], procs: Sequence[int]) -> list[int]:
    """Each machine's first rank. One that names none gets the lowest that is free."""
    named = [number(machine, rank_variable(machine) or "") for machine in machines]
    taken = {r + n for r, p in zip(named, procs, strict=True) if r is not None for n in range(p)}
    claims, master = [claim or 0 for claim in named], _named_master(machines)
    for index in sorted(range(len(machines)), key=lambda index: index != master):
        if named[index] is None:
            claims[index] = min(set(range(len(taken) + 1)) - taken)
            taken.update(range(claims[index], claims[index] + procs[index]))
    return claims
