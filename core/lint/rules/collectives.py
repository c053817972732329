"""Rules: every rank must make the same collective calls, in the same order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...model import codes
from .. import knowledge
from ..simulation.trace import DECISION, UNSEEN, Collective, Exit, Run, Test, Trace
from ..simulation.values import Tag
from ..source.script import Line, Script
from .mistake import Mistake
from .own_decisions import check_own_decisions, check_sizes
from .shared_calls import aligned, code_for, condition, differences
from .transfers import check_transfers

_OPTIONAL = ("backward", "new_group", "init_process_group", DECISION)
"""Calls that a process can sometimes leave out."""
_SAME_CALLS = (
    "Every rank must make the same collective calls in the same order. "
    "Keep only the printing or saving under the condition on the rank."
)
_UNWRAP = "On one rank, call the model without its wrapper: `model.module(x)`."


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


def check_collectives(script: Script, runs: Sequence[Run]) -> Iterator[Mistake]:
    if script.uses("init_rpc"):
        return  # its processes have different jobs, and need not all be in the group
    runs = [run for run in runs if not _alone(run)]
    gaps = [(run, gap) for run in runs for gap in _gaps(run)]
    # Two functions that nothing here calls may be the two halves of a pair of barriers.
    halves = {(a.trace.rank, *a.names) for run, (a, b) in gaps if not run.whole and not b.names}
    for run, (one, other) in gaps:
        if run.whole or other.names or (other.trace.rank, *one.names) not in halves:
            yield _describe(run, one, other)
    for run in runs:
        yield from check_own_decisions(run)
        yield from check_sizes(run)
        yield from check_transfers(script, run)
        for trace in run.traces[1:]:
            yield from differences(run, run.traces[0], trace)


def _alone(run: Run) -> bool:
    inits = run.traces[0].inits
    return bool(inits) and all(init.world.fixed == 1 for init in inits)


def _gaps(run: Run) -> Iterator[tuple[_Side, _Side]]:
    """Where two ranks' calls differ, the side with more calls first."""
    first = run.traces[0]
    for trace in run.traces[1:]:
        whole = [_Side(t, t.collectives, 0).names for t in (first, trace)]
        if first.failed or trace.failed or whole[0] == whole[1]:
            continue
        blocks = [block[1:] for block in aligned(first, trace) if block[0] != "equal"]
        if sorted(whole[0]) == sorted(whole[1]):  # the same calls in another order are one mistake
            blocks = [(blocks[0][0], blocks[-1][1], blocks[0][2], blocks[-1][3])]
        for a, a_end, b, b_end in blocks:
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
    calls = (*one.calls, *other.calls)
    if not (other.names or other.exit or one.exit or any(call.test for call in calls)):
        return True  # no test of the rank leads here, so only what is known of an object differs
    varying = any(_repeated(call) or _conditional(call) for call in calls)
    return (
        varying and set(one.names) == set(other.names) and sorted(one.names) != sorted(other.names)
    )


def _doubt(call: Collective) -> int:
    """A call can wait always, with some models or loaders, or only with a special set-up."""
    return 1 + bool(knowledge.known().settings[call.only_if].seen) if call.only_if else 0


def _repeated(call: Collective) -> bool:
    return call.loops > (call.test.loops if call.test else 0)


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


def _because(test: Test | None, here: Line) -> str:
    if test is None:
        return ""
    return f", because of {test.quoted} on {test.line.seen_from(here)}"


def _describe(run: Run, one: _Side, other: _Side) -> Mistake:
    mine, theirs = ([call for call in side.calls if call.name != UNSEEN] for side in (one, other))
    while theirs and mine[0].name == theirs[0].name:
        mine, theirs = mine[1:], theirs[1:]
    needed = [[call.name for call in side if not call.only_if] for side in (mine, theirs)]
    if needed[0] == needed[1]:  # they differ only in calls that depend on a setting
        if not any(call.only_if for call in mine):
            return _describe_one(run, other, one, [c for c in theirs if c.only_if], [])
        mine, theirs = [call for call in mine if call.only_if], []
    return _describe_one(run, one, other, mine, theirs)


def _describe_one(
    run: Run,
    one: _Side,
    other: _Side,
    mine: list[Collective],
    theirs: list[Collective],
) -> Mistake:
    call = min(mine, key=lambda call: (_doubt(call), call.name in _OPTIONAL))
    left = other.exit if other.exit and _skips(other.exit, call) else None
    tests = (c.test for c in (call, *theirs, *other.calls) if c.test)
    test = left.test if left else next(tests, None)
    conditional = call.doubts > test.doubts if test else True
    certain = _trusted(run, test) and not conditional and call.name not in _OPTIONAL
    certain = certain and call.sure and not call.only_if
    here, there = one.trace.rank, other.trace.rank
    also = [call.site, call.line, test.line if test else None]
    if theirs:
        line = mine[0].site
        ours, others = (", then ".join(call.label for call in side[:3]) for side in (mine, theirs))
        summary = (
            f"Rank {here} calls {ours}, but rank {there} calls {others}{_because(test, line)}."
        )
        certain = certain and not any(map(_conditional, theirs))
        code, fix = codes.COLLECTIVE_MISMATCH, _SAME_CALLS
        also.append(theirs[0].site)
    elif left:
        line, waits_on = left.line, call.line.seen_from(left.line)
        summary = (
            f"Rank {there} leaves at the {left.word} on {line.seen_from(line)}, "
            f"so rank {here} waits for it in {call.label} on {waits_on}."
        )
        code, reach = code_for(call), call.line_in(line).seen_from(line)
        also.append(call.line_in(line))
        fix = f"Let every rank reach {reach}, or move it above the {left.word}."
    else:
        does = "sets" if call.name == DECISION else "calls"
        summary = f"Rank {here} {does} {call.label} and rank {there} does not"
        line = call.site
        summary += f"{_because(test, line)}."
        if line != call.line:
            summary += f" The call is on {call.line.seen_from(line)}."
        code, fix = code_for(call), _UNWRAP if call.once else _SAME_CALLS
    summary += condition(call)
    if any(side.trace.rank != side.trace.local for side in (one, other)):
        summary, certain = f"{summary} This happens when rank 1 is on another machine.", False
    return Mistake(code, line, summary, fix, certain, also, call.only_if)


def _skips(left: Exit, call: Collective) -> bool:
    """The other rank's exit is why the call is missed."""
    if left.word != "exit" and call.callers[: len(left.callers)] != left.callers:
        return False  # it only left a helper
    own = call.test and call.test.line
    return not (own and own.script is left.line.script and own.number > left.line.number)
