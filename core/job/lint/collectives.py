"""Rules: every rank must make the same collective calls, in the same order."""

import ast
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...findings import Finding
from ...text import listed
from .pytorch import UNSEEN
from .script import Script
from .trace import Collective, Exit, Run, Test, Trace
from .values import Tag

_LENIENT = ("backward", "new_group")
"""Calls that do not always communicate."""
_SAME_CALLS = (
    "Every rank must make the same collective calls in the same order. "
    "Keep only the printing or saving under the test of the rank."
)


@dataclass(frozen=True)
class _Side:
    trace: Trace
    calls: Sequence[Collective]
    position: int

    @property
    def names(self) -> list[str]:
        return [call.name for call in self.calls if call.name != UNSEEN]

    @property
    def exit(self) -> Exit | None:
        exits = (how for how in self.trace.exits if how.position == self.position and how.test)
        return next((how for how in reversed(list(exits)) if how.word != "raise"), None)


def check_collectives(script: Script, runs: Sequence[Run]) -> Iterator[Finding]:
    runs = [run for run in runs if not _alone(run)]
    gaps = [(run, gap) for run in runs for gap in _gaps(run)]
    # Two functions that nothing here calls may be the two halves of a pair of barriers.
    halves = {(a.trace.rank, *a.names) for run, (a, b) in gaps if not run.whole and not b.names}
    for run, (one, other) in gaps:
        if run.whole or other.names or (other.trace.rank, *one.names) not in halves:
            yield _describe(script, run, one, other)
    for run in runs:
        for trace in run.traces[1:]:
            yield from _differences(script, run, run.traces[0], trace)


def _alone(run: Run) -> bool:
    inits = run.traces[0].inits
    return bool(inits) and all(init.world.fixed == 1 for init in inits)


def _blocks(one: Trace, other: Trace) -> Sequence[tuple[str, int, int, int, int]]:
    places = ([(c.name, c.line, c.callers) for c in t.collectives] for t in (one, other))
    return difflib.SequenceMatcher(None, *places).get_opcodes()


def _gaps(run: Run) -> Iterator[tuple[_Side, _Side]]:
    """Where two ranks' calls differ, the side with more calls first."""
    first = run.traces[0]
    for trace in run.traces[1:]:
        whole = [_Side(t, t.collectives, 0).names for t in (first, trace)]
        if first.failed or trace.failed or whole[0] == whole[1]:
            continue
        for _, a, a_end, b, b_end in _blocks(first, trace):
            sides = [
                _Side(first, first.collectives[a:a_end], a),
                _Side(trace, trace.collectives[b:b_end], b),
            ]
            one, other = sorted(sides, key=lambda side: -len(side.names))
            if one.names != other.names and not _may_agree(one, other):
                yield one, other


def _may_agree(one: _Side, other: _Side) -> bool:
    if any(call.name == UNSEEN for call in other.calls):
        return True
    varying = any(call.in_loop or _conditional(call) for call in (*one.calls, *other.calls))
    return (
        varying and set(one.names) == set(other.names) and sorted(one.names) != sorted(other.names)
    )


def _conditional(call: Collective) -> bool:
    return call.doubts > (call.test.doubts if call.test else 0)


def _trusted(run: Run, test: Test | None) -> bool:
    """Whether the test surely is one of the rank, in a program that is seen whole."""
    inits = run.traces[0].inits
    if test is None or test.value.truth is None or not (run.whole or inits):
        return False
    confirmed = any(init.rank.has(Tag.GUESS) for init in inits)
    return (confirmed or not test.value.has(Tag.GUESS)) and (
        test.value.has(Tag.OFFSET) or not test.value.has(Tag.DEFAULT)
    )


def _code(call: Collective) -> str:
    if call.name == "init_process_group":
        return "rank-missing"
    return "barrier-skipped" if call.name.endswith("barrier") else "collective-mismatch"


def _because(test: Test | None) -> str:
    return (
        f", because of `{ast.unparse(test.node)[:80]}` on line {test.node.lineno}" if test else ""
    )


def _describe(script: Script, run: Run, one: _Side, other: _Side) -> Finding:
    mine, theirs = ([call for call in side.calls if call.name != UNSEEN] for side in (one, other))
    while theirs and mine[0].name == theirs[0].name:
        mine, theirs = mine[1:], theirs[1:]
    call = next((call for call in mine if call.name not in _LENIENT), mine[0])
    left = other.exit if call.test is None or not _inside(call, other.exit) else None
    test = left.test if left else call.test or next((c.test for c in other.calls), None)
    conditional = call.doubts > test.doubts if test else True
    certain = _trusted(run, test) and not conditional and call.name not in _LENIENT
    here, there = f"ank {one.trace.rank}", f"ank {other.trace.rank}"
    also = [call.line, *call.callers[-1:], test.node.lineno if test else 0]
    if theirs:
        calls = (", then ".join(call.name for call in side[:3]) for side in (mine, theirs))
        summary = (
            f"R{here} calls {next(calls)}, where r{there} calls {next(calls)}{_because(test)}."
        )
        certain = certain and not any(map(_conditional, theirs))
        code, line, fix = "collective-mismatch", mine[0].line, _SAME_CALLS
        also.append(theirs[0].line)
    elif left:
        summary = (
            f"R{there} leaves by the {left.word} on line {left.line}, "
            f"so r{here} waits for it in {call.name} on line {call.line}."
        )
        code, line = _code(call), left.line
        fix = f"Let every rank reach the {call.name}, or move it above the {left.word}."
    else:
        summary = f"R{here} calls {call.name} and r{there} does not{_because(test)}."
        code, line, fix = _code(call), call.line, _SAME_CALLS
    return script.finding(code, line, summary, fix, certain=certain, also=also)


def _inside(call: Collective, left: Exit | None) -> bool:
    """The call is under a test of its own, so the other rank's exit is not why it is missed."""
    return bool(call.test and left and left.test and call.test.node.lineno > left.line)


def _differences(script: Script, run: Run, first: Trace, second: Trace) -> Iterator[Finding]:
    """Calls that both ranks make, but not equally often or not alike."""
    for kind, a, a_end, b, b_end in _blocks(first, second):
        pairs = zip(first.collectives[a:a_end], second.collectives[b:b_end], strict=False)
        for one, other in pairs:
            if one.name != other.name or one.name == UNSEEN:
                break
            yield from _roots(script, run, one, other)
            if kind == "equal":
                yield from _rounds(script, one, other)
                yield from _early_exits(script, {first.rank: one, second.rank: other})


def _roots(script: Script, run: Run, one: Collective, other: Collective) -> Iterator[Finding]:
    roots = [call.root for call in (one, other) if call.root and call.root.number is not None]
    if len({root.number for root in roots}) == 2 and not (one.in_loop and one.line != other.line):
        yield script.finding(
            "collective-mismatch",
            one.line,
            f"The ranks name different roots for {one.name}: {listed(r.number for r in roots)}.",
            "Pass the same src or dst on every rank.",
            certain=run.whole and not any(root.has(Tag.GUESS | Tag.DEFAULT) for root in roots),
            also=[other.line],
        )


def _rounds(script: Script, one: Collective, other: Collective) -> Iterator[Finding]:
    if one.rounds != other.rounds:
        yield script.finding(
            _code(one),
            one.line,
            f"The length of the loop around this {one.name} depends on the rank, so one rank "
            "calls it more often than another.",
            "Run the same number of rounds on every rank, or use DistributedDataParallel's join().",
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
            _code(one),
            left.line,
            f"Rank {rank} can leave by the {left.word} on line {left.line} when others do not. "
            f"They would then wait for it in {one.name} on line {one.line}.",
            "Let all ranks decide together: broadcast or all-reduce the flag, then test it on each.",
            certain=False,
            also=[one.line, left.test.node.lineno if left.test else 0],
        )
