"""Rules for calls that two ranks both make, but not with the same root or not equally often."""

import difflib
from collections.abc import Iterator, Sequence

from ...base.text import listed
from ...model import codes
from ...model.codes import FindingCode
from ...recorder.call_names import BARRIERS
from .. import knowledge
from ..simulation.trace import UNSEEN, Collective, Run, Trace
from ..simulation.values import UNKNOWN, Tag, Val
from .mistake import Mistake


def aligned(one: Trace, other: Trace) -> Sequence[tuple[str, int, int, int, int]]:
    a, b = ([(c.name, c.line, c.callers) for c in t.collectives] for t in (one, other))
    return difflib.SequenceMatcher(None, a, b).get_opcodes()


def code_for(call: Collective) -> FindingCode:
    if call.name == "init_process_group":
        return codes.RANK_MISSING
    return codes.BARRIER_SKIPPED if call.name in BARRIERS else codes.COLLECTIVE_MISMATCH


def condition(call: Collective) -> str:
    setting = knowledge.known().settings.get(call.only_if)
    return f" This call waits for the other ranks if {setting.text}." if setting else ""


def differences(run: Run, first: Trace, second: Trace) -> Iterator[Mistake]:
    for kind, a, a_end, b, b_end in aligned(first, second):
        pairs = zip(first.collectives[a:a_end], second.collectives[b:b_end], strict=False)
        for one, other in pairs:
            if one.name != other.name or one.name == UNSEEN:
                break
            yield from _roots(run, one, other)
            yield from _members(one, other)
            if kind == "equal" and not one.once:
                yield from _rounds(one, other)
                yield from _early_exits({first.rank: one, second.rank: other})


def _roots(run: Run, one: Collective, other: Collective) -> Iterator[Mistake]:
    roots = [call.root for call in (one, other) if call.root and call.root.number is not None]
    if len({root.number for root in roots}) == 2 and not (one.loops and one.line != other.line):
        yield Mistake(
            codes.COLLECTIVE_MISMATCH,
            one.line,
            f"The ranks name different roots for {one.name}: {listed(r.number for r in roots)}.",
            "Pass the same src or dst on every rank.",
            certain=run.whole and not any(root.has(Tag.GUESS | Tag.DEFAULT) for root in roots),
            also=[*one.way, *other.way],
        )


def _members(one: Collective, other: Collective) -> Iterator[Mistake]:
    lists = [call.members.value for call in (one, other) if call.members]
    numbers = {tuple(rank.number for rank in ranks) for ranks in lists if isinstance(ranks, tuple)}
    if len(numbers) == 2 and not any(None in ranks for ranks in numbers):
        yield Mistake(
            codes.COLLECTIVE_MISMATCH,
            one.line,
            "The ranks name different members for new_group.",
            "Create every group on every rank, in the same order, even where it is not a member.",
            also=[*one.way, *other.way],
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


def _rounds(one: Collective, other: Collective) -> Iterator[Mistake]:
    pairs = zip(one.rounds, other.rounds, strict=False)
    if loop := next((a for a, b in pairs if _lengths_differ(a, b)), None):
        yield Mistake(
            code_for(one),
            one.line_in(loop.line),
            f"The length of the loop around {one.label} depends on the rank, so one rank "
            "calls it more often than another.",
            "Run the same number of iterations on every rank, or use DDP's join().",
            also=[loop.line, one.line],
            only_if=one.only_if,
        )


def _early_exits(calls: dict[int, Collective]) -> Iterator[Mistake]:
    one, other = calls.values()
    own = {
        rank: [how for line, how in call.skipped_by.items() if line not in against.skipped_by]
        for (rank, call), against in zip(calls.items(), (other, one), strict=True)
    }
    leavers = [(rank, exits[0]) for rank, exits in own.items() if exits]
    if len(leavers) == 1:
        rank, left = leavers[0]
        yield Mistake(
            code_for(one),
            left.line,
            f"Rank {rank} can leave at the {left.word} on {left.line.seen_from(left.line)} when "
            f"others do not. They would then wait for it in {one.label} on "
            f"{one.line.seen_from(left.line)}.{condition(one)}",
            "Let the ranks decide together: broadcast the flag, then test it on every rank.",
            also=[one.line, one.line_in(left.line), left.test.line if left.test else None],
            only_if=one.only_if,
        )
