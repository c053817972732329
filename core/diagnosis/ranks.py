"""Whether the ranks add up to one world."""

from collections.abc import Iterator

from ..findings import Finding, Fix
from ..text import counted, listed
from .rule import rule
from .situation import Situation


def _applies(s: Situation) -> bool:
    return s.complete and not s.alone and all(seat.ranks and seat.world_size for seat in s.seats)


def _total(s: Situation) -> int:
    return sum(len(seat.ranks or ()) for seat in s.seats)


def _seating(s: Situation) -> list[str]:
    return [
        f"{s.label(n)} starts {_named(list(seat.ranks or ()))} with WORLD_SIZE={seat.world_size}."
        for n, seat in enumerate(s.seats)
    ]


def _named(ranks: list[int]) -> str:
    shown = [*ranks[:8], "more"] if len(ranks) > 8 else ranks
    return f"rank{'s' if len(ranks) > 1 else ''} {listed(shown)}"


def _proper_rank(s: Situation, index: int) -> int:
    own = s.seats[index].node_rank
    return sum(len(seat.ranks or ()) for seat in s.seats if seat.node_rank < own)


@rule()
def separate_worlds(s: Situation) -> Iterator[Finding]:
    if _applies(s) and all(seat.ranks == range(seat.world_size or 0) for seat in s.seats):
        summary = "Each machine forms a world of its own, so they train apart and share nothing."
        fix = Fix(f"Set WORLD_SIZE to {_total(s)} on every machine, and give each its own RANK.")
        yield s.finding("separate-worlds", None, summary, _seating(s), fix)


@rule(follows=("separate-worlds",))
def world_sizes_agree(s: Situation) -> Iterator[Finding]:
    if not _applies(s):
        return
    total, sizes = _total(s), {seat.world_size or 0 for seat in s.seats}
    for index, seat in enumerate(s.seats):
        if seat.world_size != total and (len(sizes) > 1 or max(sizes) < total):
            summary = (
                f"WORLD_SIZE on {s.label(index)} is {seat.world_size}, "
                f"but the job has {counted(total, 'process', 'processes')}."
            )
            fix = s.set_variable(index, "WORLD_SIZE", total)
            yield s.finding("world-size-mismatch", index, summary, _seating(s), fix)


@rule(follows=("separate-worlds",))
def ranks_differ(s: Situation) -> Iterator[Finding]:
    owners: dict[int, int] = {}
    for index in sorted(range(len(s.seats)), key=lambda n: s.seats[n].node_rank):
        ranks = list(s.seats[index].ranks or ()) if _applies(s) else []
        if taken := [rank for rank in ranks if rank in owners]:
            summary = (
                f"{s.label(owners[taken[0]])} and {s.label(index)} both claim {_named(taken)}."
            )
            fix = s.set_variable(index, "RANK", _proper_rank(s, index))
            yield s.finding("rank-duplicate", index, summary, _seating(s), fix)
        owners = dict.fromkeys(ranks, index) | owners


def _too_large_a_world(s: Situation) -> int | None:
    """The size on which all machines agree, if they have fewer processes than that."""
    sizes = {seat.world_size or 0 for seat in s.seats}
    return max(sizes) if len(sizes) == 1 and max(sizes) > _total(s) else None


def _missing(s: Situation, world: int) -> list[int]:
    started = {rank for seat in s.seats for rank in seat.ranks or ()}
    return [rank for rank in range(min(world, _total(s) + 9)) if rank not in started]


def _awaited(s: Situation, world: int) -> str:
    return f"The job waits for {world} ranks, and nobody starts {_named(_missing(s, world))}."


@rule()
def world_is_filled(s: Situation) -> Iterator[Finding]:
    if _applies(s) and (world := _too_large_a_world(s)):
        total = _total(s)
        renumber = f", and number the ranks from 0 to {total - 1}" * bool(_missing(s, total))
        fix = Fix(
            f"Set WORLD_SIZE to {total} on every machine{renumber}. If a machine runs several "
            "processes, tell unhang with --procs; if there are more machines, with --machines."
        )
        yield s.finding("rank-missing", None, _awaited(s, world), _seating(s), fix)


@rule(follows=("separate-worlds", "rank-duplicate"))
def ranks_complete(s: Situation) -> Iterator[Finding]:
    if not _applies(s) or _too_large_a_world(s) or not _missing(s, _total(s)):
        return
    for index, seat in enumerate(s.seats):
        if seat.ranks and seat.ranks[0] != _proper_rank(s, index):
            fix = s.set_variable(index, "RANK", _proper_rank(s, index))
            yield s.finding("rank-missing", index, _awaited(s, _total(s)), _seating(s), fix)


RULES = (separate_worlds, world_sizes_agree, ranks_differ, world_is_filled, ranks_complete)
