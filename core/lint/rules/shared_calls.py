"""Rules for calls that two ranks both make, but not with the same root or not equally often."""

import difflib
from collections.abc import Iterator, Sequence

from ...base.text import listed
from ...model import codes
from ...model.codes import FindingCode
from ...model.findings import Finding
from ...recorder.call_names import BARRIERS
from ..simulation.trace import UNSEEN, Collective, Run, Trace
from ..simulation.values import UNKNOWN, Tag, Val
from ..source.script import Script


def aligned(one: Trace, other: Trace) -> Sequence[tuple[str, int, int, int, int]]:
    a, b = ([(c.name, c.line, c.callers) for c in t.collectives] for t in (one, other))
    return difflib.SequenceMatcher(None, a, b).get_opcodes()


def code_for(call: Collective) -> FindingCode:
    if call.name == "init_process_group":
        return codes.RANK_MISSING
    return codes.BARRIER_SKIPPED if call.name in BARRIERS else codes.COLLECTIVE_MISMATCH


def condition(call: Collective) -> str:
    return f" This call waits for the other ranks if {call.only_if}." if call.only_if else ""


def differences(script: Script, run: Run, first: Trace, second: Trace) -> Iterator[Finding]:
    for kind, a, a_end, b, b_end in aligned(first, second):
        pairs = zip(first.collectives[a:a_end], second.collectives[b:b_end], strict=False)
        for one, other in pairs:
            if one.name != other.name or one.name == UNSEEN:
                break
            yield from _roots(script, run, one, other)
            yield from _members(script, one, other)
            if kind == "equal" and not one.once:
                yield from _rounds(script, one, other)
                yield from _early_exits(script, {first.rank: one, second.rank: other})


def _roots(script: Script, run: Run, one: Collective, other: Collective) -> Iterator[Finding]:
    roots = [call.root for call in (one, other) if call.root and call.root.number is not None]
    if len({root.number for root in roots}) == 2 and not (one.loops and one.line != other.line):
        yield script.finding(
            codes.COLLECTIVE_MISMATCH,
            one.line,
            f"The ranks name different roots for {one.name}: {listed(r.number for r in roots)}.",
            "Pass the same src or dst on every rank.",
            certain=run.whole and not any(root.has(Tag.GUESS | Tag.DEFAULT) for root in roots),
            also=[other.line],
        )


def _members(script: Script, one: Collective, other: Collective) -> Iterator[Finding]:
    lists = [call.members.value for call in (one, other) if call.members]
    numbers = {tuple(rank.number for rank in ranks) for ranks in lists if isinstance(ranks, tuple)}
    if len(numbers) == 2 and not any(None in ranks for ranks in numbers):
        yield script.finding(
            codes.COLLECTIVE_MISMATCH,
            one.line,
            "The ranks name different members for new_group.",
            "Create every group on every rank, in the same order, even where it is not a member.",
            certain=False,
            also=[other.line],
        )


def _lengths_differ(one: Val, other: Val) -> bool:
    if isinstance(one.value, tuple) and isinstance(other.value, tuple):
        return any(map(_only_one_knows, one.value, other.value))
    if one.constant and other.constant:
        return one.value != other.value and bool((one.tags | other.tags) & (Tag.RANK | Tag.BRANCH))
    return _only_one_knows(one, other)


def _only_one_knows(one: Val, other: Val) -> bool:
    """Rank 0 worked the value out, and the other rank still has the placeholder."""
    return one.has(Tag.BRANCH) and one.value is UNKNOWN and other.number is not None


def _rounds(script: Script, one: Collective, other: Collective) -> Iterator[Finding]:
    if any(map(_lengths_differ, one.rounds, other.rounds)):
        yield script.finding(
            code_for(one),
            one.line,
            f"The length of the loop around {one.label} depends on the rank, so one rank "
            "calls it more often than another.",
            "Run the same number of iterations on every rank, or use DDP's join().",
            certain=False,
        )


def _early_exits(script: Script, calls: dict[int, Collective]) -> Iterator[Finding]:
    one, other = calls.values()
    own = {
        rank: [how for line, how in call.skipped_by.items() if line not in against.skipped_by]
        for (rank, call), against in zip(calls.items(), (other, one), strict=True)
    }
    leavers = [(rank, exits[0]) for rank, exits in own.items() if exits]
    if len(leavers) == 1:
        rank, left = leavers[0]
        yield script.finding(
            code_for(one),
            left.line,
            f"Rank {rank} can leave at the {left.word} on {script.at(left.line)} when others do "
            f"not. They would then wait for it in {one.label} on {script.at(one.line)}."
            + condition(one),
            "Let the ranks decide together: broadcast the flag, then test it on every rank.",
            certain=False,
            also=[one.line, left.test.node.lineno if left.test else 0],
        )
