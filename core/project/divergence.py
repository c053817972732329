"""Whether the ranks of a running job have used different files or variables. Pure.

A file counts only if ranks on both machines want it. So one that rank 0 alone reads, or a rank's
own shard, may differ.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ..agent.masking import MASK
from ..model.findings import Finding, gravest_first
from ..model.uses import Use, Uses
from . import findings, names
from .changes import HOST
from .findings import EVERYTHING, FileDifference, Machine


class _Side:
    def __init__(self, index: int, label: str, uses: Uses, *, is_settled: bool) -> None:
        self.index, self.label = index, label
        self.is_settled = is_settled or uses.stage != "starting"
        """Until then, it may yet make or fetch what it has missed."""
        self.read, self.missed, self.listed, self.not_listed, self.counted = (
            {(use.name, use.late): use for use in uses.files if use.access == access}
            for access in ("read", "missed", "listed", "not-listed", "counted")
        )


def diverged(
    machines: Sequence[tuple[str, Uses]], *, trouble: str, has_ended: bool
) -> tuple[Finding, ...]:
    """`machines` has the labels too, the host first. `trouble` tells how the job fails or hangs."""
    settled = bool(trouble) or has_ended
    sides = [_Side(n, *machine, is_settled=settled) for n, machine in enumerate(machines)]
    differences: dict[tuple[str, int], FileDifference] = {}
    for one in sides:
        for other in sides:
            if one is not other:
                found = [*_unequal(one, other), *_one_sided(one, other, bool(trouble))]
                differences = {(d.name, d.target): d for d in found} | differences
    for side in sides:
        found = list(_stale(side, sides[HOST], trouble))
        differences = {(d.name, d.target): d for d in found} | differences
    known = [Machine(label, uses.site) for label, uses in machines]
    allowed = machines[HOST][1].allowed
    values = [_variables(uses) for _, uses in machines]
    result = gravest_first(
        [
            *findings.about_files(known, list(differences.values()), "error"),
            *findings.about_variables(known, values, allowed),
        ]
    )
    return (
        tuple(replace(f, severity="warning") for f in result) if EVERYTHING in allowed else result
    )


def must_stop(machines: Sequence[tuple[str, Uses]], found: Sequence[Finding]) -> bool:
    """While one machine holds back its first step, no machine has finished one."""
    is_held = any(uses.stage == "held" for _, uses in machines)
    return is_held and any(finding.severity == "error" for finding in found)


def may_go_on(machines: Sequence[tuple[str, Uses]], found: Sequence[Finding]) -> bool:
    """All have come to their first step, and nothing is in the way."""
    has_error = any(finding.severity == "error" for finding in found)
    return not has_error and all(uses.stage != "starting" for _, uses in machines)


def _variables(uses: Uses) -> Mapping[str, str | None]:
    return {
        name: MASK if is_set else None for name, is_set in uses.secrets.items()
    } | uses.variables


def _unequal(one: _Side, other: _Side) -> Iterator[FileDifference]:
    if one.index != HOST:
        return
    for key, ours in one.read.items():
        theirs = other.read.get(key)
        if not (theirs and ours.digest and theirs.digest) or ours.digest == theirs.digest:
            continue
        origins = (ours.origin, theirs.origin)
        if all(origins) and (ours.origin == theirs.origin or "cache" in origins):
            continue
        evidence = (
            f"The ranks on {one.label} and {other.label} read different versions of {key[0]}."
        )
        if ours.size != theirs.size:
            evidence += f" It has {ours.size:,} bytes on {one.label}, and {theirs.size:,} there."
        evidence += " " + findings.newer(one.label, other.label, theirs.modified - ours.modified)
        source, target = (other, one) if ours.standing == "outdated" else (one, other)
        yield FileDifference(key[0], source.index, target.index, evidence)
    kinds = {os.path.splitext(name)[1] for side in (one, other) for name, _ in side.read}
    for key, ours in one.counted.items():
        folder, _, kind = key[0].rpartition("/*")
        if (theirs := other.counted.get(key)) and theirs.size != ours.size and kind in kinds:
            evidence = (
                f"The job lists the folder {folder}. {key[0]} fits {ours.size:,} files on "
                f"{one.label}, and {theirs.size:,} on {other.label}."
            )
            name = folder if ours.size > theirs.size else f"the extra files in {folder}"
            yield FileDifference(name, one.index, other.index, evidence, name == folder)


def _one_sided(one: _Side, other: _Side, in_trouble: bool) -> Iterator[FileDifference]:
    """What `one` has read, and `other` has looked for in vain."""
    for (name, late), use in one.read.items():
        if not other.is_settled or (name, late) in other.read or (late and not in_trouble):
            continue
        if not any(
            (folder, late) in other.missed
            or ((folder, late) in other.not_listed and not _does_without(other, one, folder, use))
            for folder in names.lineage(name)
        ):
            continue
        evidence = f"The job reads {name} on {one.label}, and does not find it on {other.label}."
        # What only another machine has, and no job wrote there, is left over.
        if other.index == HOST and (not use.origin or use.standing == "outdated"):
            yield FileDifference(name, HOST, one.index, evidence, copyable=False)
        else:
            yield FileDifference(name, one.index, other.index, evidence)


def _does_without(side: _Side, other: _Side, lacked: str, theirs: Use) -> bool:
    """Whether it has listed the folder for another kind of file, or reads a shard of its own."""
    folder = names.parent(lacked)
    kinds = {os.path.splitext(n)[1] for n, _ in side.read if names.parent(n) == folder}
    if lacked == theirs.name and kinds and os.path.splitext(lacked)[1] not in kinds:
        return True
    ours, lacking = (
        {n for n, _ in s.not_listed if names.parent(n) == folder} for s in (other, side)
    )
    # Where it is not known what wrote them: shards are counted from 0 or 1, and steps are not.
    numbers = [int(x) for n in ours | lacking for x in re.findall(r"[0-9]+", n[len(folder) :])]
    if not theirs.origin and HOST in (side.index, other.index) and min(numbers, default=0) > 1:
        return False
    return any(
        use.origin == theirs.origin and names.is_within(name, ours)
        for (name, _), use in side.read.items()
    )


def _stale(side: _Side, host: _Side, trouble: str) -> Iterator[FileDifference]:
    """What only this machine's ranks want, of which the host has the right version."""
    if side is host:
        return
    for (name, _), use in side.read.items():
        if (
            use.standing == "outdated"
            and not use.origin
            and not any(n == name for n, _ in host.read)
        ):
            evidence = f"The job reads {name} on {side.label}, where it is not as on {host.label}."
            yield FileDifference(name, HOST, side.index, evidence)
    kinds = {(names.parent(names.parent(n)), os.path.splitext(n)[1]) for n, _ in side.read}
    for name, _ in side.listed:  # a data set is read bit by bit
        is_data = (names.parent(names.parent(name)), os.path.splitext(name)[1]) in kinds
        if is_data and not name.endswith(".py") and (name, False) not in host.read:
            evidence = f"The job lists {name} on {side.label}, where it is not as on {host.label}."
            yield FileDifference(name, HOST, side.index, evidence)
    for (name, _), use in side.missed.items():
        if use.standing == "lacks" and name in trouble:
            evidence = f"The job looks for {name} on {side.label}, which lacks it."
            yield FileDifference(name, HOST, side.index, evidence)
