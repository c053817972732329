"""What NCCL's own RAS service says. It sees the ranks that unhang does not."""

from collections.abc import Iterator

from ...base.text import listed
from ...model import codes
from ...model.findings import Finding
from ...model.job import NcclRank
from .waits import places, waits
from .worlds import World


def _named(ranks: list[NcclRank]) -> str:
    return listed(
        f"process {r.pid} on {r.address}" + ("" if r.rank is None else f" (rank {r.rank})")
        for r in ranks[:4]
    )


def named_by_nccl(world: World) -> Iterator[Finding]:
    """Of a rank that is behind and is watched, `stall` can say more."""
    if not (member := next((m for m in world.members if m.nccl_says and not m.ending), None)):
        return
    source = "NCCL's RAS service said so twice. Its rank numbers are those within the group."
    if gone := [rank for rank in member.nccl_says if rank.state != "behind"]:
        dead = any(rank.state == "dead" for rank in gone)
        summary = f"NCCL gets no answer from {_named(gone)}{', and takes it for dead' * dead}."
        fix = "Look at that machine: the process has ended or is stopped, or its link is down."
        evidence = [source, *places(world)]
        yield world.finding(codes.RANK_UNRESPONSIVE, member, summary, evidence, fix)
    elif member.still_seconds >= world.job.stall and not any(w.awaited for w in waits(world)):
        behind = list(member.nccl_says)
        summary = f"The other ranks wait for {_named(behind)}, which is behind in its NCCL calls."
        evidence = [f"{_named([rank])} has started {rank.detail}." for rank in behind]
        fix = "If it should not take this long, run `unhang inspect` on that machine."
        evidence += [source, *places(world)]
        yield world.finding(codes.RANK_SLOW, member, summary, evidence, fix, severity="warning")
