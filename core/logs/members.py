"""Counts the processes that a framework, or torch's store, says have joined."""

import re
from collections import Counter
from collections.abc import Iterator

from ..model import codes
from ..model.job import MAX_MEMBERS
from .clues import Clue
from .run import Run
from .timeouts import ranks

_COUNTS = re.compile(r"world_size=([0-9]{1,6}), (?:worker_count|num_workers_joined)=([0-9]{1,6})")
_START = (
    "Start one process for each rank, on every machine. Under Slurm, start Python with srun, and "
    "make --nodes and --ntasks-per-node equal to Lightning's num_nodes and devices."
)


def from_members(run: Run) -> Iterator[Clue]:
    yield from _announced(run)
    for hit in run.hits("store-barrier-timeout", "store-barrier"):
        if (counts := _COUNTS.search(hit.quote)) and int(counts[2]) > int(counts[1]):
            summary = f"{counts[2]} processes joined a group whose world size is {counts[1]}."
            fix = (
                "Make the world size the number of processes on all machines, and end any earlier "
                "job that uses the same port."
            )
            yield Clue("unreached", codes.WORLD_SIZE_MISMATCH, summary, fix, (hit,))
            return


def _announced(run: Run) -> Iterator[Clue]:
    """Lightning's processes each announce themselves, and rank 0 says when all have."""
    members = tuple(run.hits("member"))
    complete = any("+cuda" not in hit.quote for hit in run.hits("at-nccl"))
    if not members or complete or run.shows("worked"):
        return
    joined, size = {int(hit.fields["rank"]) for hit in members}, run.largest("member")
    missing = [rank for rank in range(min(size, MAX_MEMBERS)) if rank not in joined]
    # A logger that is set up twice repeats a line too, but with its name before it.
    repeats = Counter((int(hit.fields["rank"]), "lightning" in hit.quote) for hit in members)
    twice = sorted({rank for (rank, _), times in repeats.items() if times > 1})
    if len({hit.number for hit in members}) > 1 or max(joined) >= size:
        code = codes.WORLD_SIZE_MISMATCH
        summary = "The processes disagree about the world size, or a rank is not smaller than it."
    elif missing and twice:
        code = codes.RANK_DUPLICATE
        summary = f"Several processes took {ranks(twice)}, and none took {ranks(missing)}."
    elif missing and len(members) < members[0].signature.keep:
        code = codes.RANK_MISSING
        summary = (
            f"Only {len(joined)} of {size} processes announced themselves in these logs. "
            f"Nothing came from {ranks(missing)}."
        )
    else:
        return
    kind = "members-missing" if code == codes.RANK_MISSING else "members"
    # Without rank 0's log, the line that says that all have joined cannot be here.
    if 0 in joined:
        yield Clue("waiting", code, summary, _START, members, kind, passing=True)
    else:
        yield Clue("suspect", code, summary, _START, members, kind, last_resort=True)
