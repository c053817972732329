"""Rules: a rank must not decide by itself whether it makes a collective, or with how much data."""

import ast
import re
from collections.abc import Iterator, Sequence

from ...base.grouping import grouped
from ...model import codes
from ..simulation.trace import DECISION, UNSEEN, Collective, Run, Test, Trace
from ..simulation.values import OWN, Tag, Tags
from ..source.script import Line
from .mistake import Mistake
from .shared_calls import code_for, condition

_TOGETHER = "Let the ranks decide together: all_reduce or broadcast the flag, then test it."
_EVEN = "Give every rank the same number of batches, or let them agree on when to stop."
_CAUSES = {
    Tag.UNEVEN: ("The ranks can have different numbers of items in", _EVEN),
    Tag.UNORDERED: (
        "Each process has its own order for strings in the set",
        "Sort the items, so that all ranks make their calls in the same order.",
    ),
    Tag.FAILURE: (
        "One rank alone can have the error that is caught by",
        "Let the error end the job. Or set a flag in the handler, all_reduce it, and skip the step "
        "on every rank.",
    ),
    Tag.STATE: (
        "Not every rank updates the counter or metric in",
        "Make the call without this condition, or test a variable that every rank updates. "
        "A disabled progress bar does not count.",
    ),
    Tag.SIGNAL: ("The ranks get a signal at different times, and each decides on", _TOGETHER),
    Tag.CLOCK: ("Each rank uses its own clock for", _TOGETHER),
    Tag.DATA: ("Each rank uses its own data for", _TOGETHER),
    Tag.CHANCE: ("Each rank uses its own random numbers for", _TOGETHER),
    Tag.PLACE: (
        "The rank's number decides",
        "Make the call on every rank, with the same arguments, and test the rank afterwards.",
    ),
    Tag.FILES: ("Each rank looks at its own file system, at its own time, for", _TOGETHER),
    Tag.BRANCH: ("Only some ranks work out the value for", _TOGETHER),
}
_WRITES = re.compile(
    r"(?:makedirs|mkdir|save\w*|dump|write\w*|download\w*|rmtree|remove|unlink|rename|touch)\("
)
_Decisions = dict[ast.AST, list[tuple[Test, Collective, bool]]]


def check_own_decisions(run: Run) -> Iterator[Mistake]:
    first, second = run.traces[:2]
    everyones = {(call.line, call.callers): call for call in second.collectives}
    theirs = _decisions(second, everyones)
    reported: Tags = Tag.NONE
    ours = _decisions(first, everyones).items()
    for node, entries in sorted(ours, key=lambda pair: _remoteness(pair[1][0][0])):
        test = entries[0][0]
        if test.value.has(Tag.DECIDED) and test.value.has(reported):
            continue  # it tests what an earlier decision has set
        if node in theirs and not test.value.has(OWN | Tag.UNEVEN | Tag.UNORDERED):
            continue  # every rank worked it out
        calls = [(call, inside) for _, call, inside in entries]
        if not _balanced(test, calls, first):
            for mistake in _describe(test, [call for call, _ in calls]):
                reported |= Tag.NONE if mistake.only_if else test.value.tags & OWN
                yield mistake


def _remoteness(test: Test) -> tuple[bool, bool]:
    """The test that compares the rank's own value comes before those that follow from it."""
    return test.value.has(Tag.DECIDED), not test.value.has(Tag.MASK)


def check_sizes(run: Run) -> Iterator[Mistake]:
    calls = run.traces[0].collectives
    for before, call in zip([None, *calls], calls, strict=False):
        # A function that first exchanges the sizes is taken to pad.
        padded = (
            before
            and before.size
            and before.callers == call.callers[: len(before.callers)]
            and call.line.script.shows("pad|max")
        )
        if call.size and call.size.has(Tag.UNEVEN) and not padded:
            yield Mistake(
                codes.COLLECTIVE_MISMATCH,
                call.line,
                f"What is passed to {call.label} can differ in size between the ranks, but it "
                "must have the same size on all.",
                "Pad it to one size first, or gather it with all_gather_object.",
                also=call.way,
            )


def _decisions(
    trace: Trace, everyones: dict[tuple[Line, tuple[Line, ...]], Collective]
) -> _Decisions:
    """For each test, the calls that are inside it, and those that its exits skip.

    What only some ranks can reach is left to the rules that compare the ranks.
    """
    calls = [call for call in trace.collectives if (call.line, call.callers) in everyones]
    entries = [(call.own, call, True) for call in calls if call.own]
    entries += [
        (how.own, call, False)
        for call in calls
        for how in call.skipped_by.values()
        if how.own and not (call.own and call.own.node is how.own.node)
        if how.line in everyones[call.line, call.callers].skipped_by
    ]
    return grouped(entries, lambda entry: entry[0].node)


def _balanced(test: Test, calls: Sequence[tuple[Collective, bool]], trace: Trace) -> bool:
    """The ranks that go the other way make the same calls somewhere else."""
    inside, skipped = (
        list({call.line: call.name for call, where in calls if where is side}.values())
        for side in (True, False)
    )
    if inside and skipped and (UNSEEN in inside + skipped or skipped[: len(inside)] == inside):
        return True
    others = (c for c in trace.collectives if c.own and c.own.node is not test.node)
    return any(
        c.own and c.own.value.has(test.value.tags & (Tag.PLACE | Tag.FILES)) and [c.name] == inside
        for c in others
    )


def _matters(call: Collective, cause: Tags) -> bool:
    if cause == Tag.FILES:
        # Loading a checkpoint only if it exists is usual, and fails clearly.
        return call.label.startswith(("barrier", "wait_for", "broadcast", "all_"))
    return call.name != UNSEEN and not call.once


def _only_with(cause: Tags, test: Test, call: Collective) -> str:
    """On a shared disk, all ranks find the same files, unless one is changing them just then."""
    near = test.line.script.lines[test.line.number - 1 : call.line_in(test.line).number + 3]
    races = _WRITES.search("\n".join(near))
    return "separate_disks" if cause == Tag.FILES and not races else ""


def _describe(test: Test, calls: list[Collective]) -> Iterator[Mistake]:
    cause = next(tag for tag in _CAUSES if test.value.has(tag))
    calls = [call for call in calls if _matters(call, cause)]
    if not calls:
        return
    call, (start, fix) = next((c for c in calls if not c.only_if), calls[0]), _CAUSES[cause]
    result = f"The others would wait for it in {call.label} on {call.line.seen_from(test.line)}."
    if call.name == DECISION:
        result = "The others would go on, and wait for it in their next collective."
    yield Mistake(
        code_for(call),
        test.line,
        f"{start} {test.quoted}, so one rank can go another way. {result}{condition(call)}",
        fix,
        also=[call.line, call.line_in(test.line)],
        only_if=call.only_if or _only_with(cause, test, call),
    )
