"""Findings as cards: one card for each cause, however many machines have it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent

from ...core.base.text import counted, listed
from ...core.model.causes import Cause, causes
from ...core.model.findings import Excerpt, Finding, Fix, Severity, with_short_paths
from .code import Command, Listing
from .controls import Fold, folded
from .icons import Glyph
from .layout import GAP, Card, Panel, Part, Slot, beside, column, is_narrow, row, rule
from .text import Line, Text
from .theme import Mark

SEVERITY_MARKS: dict[Severity, Mark] = {"error": "failed", "warning": "warning", "info": "info"}

OPEN_EVIDENCE = 3
"""Lines of evidence that are shown before the rest is folded away."""

BRIEF = 200
"""Characters. A longer line quotes a raw error, and is folded away."""

_OF_A_FLAG = re.compile(r" With --fix\b.*?\.(?= |$)")
"""A sentence for the terminal. The Apply button has its own."""

OPEN_CARDS = 6
OPEN_FIXES = 3
NAMED_MACHINES = 4

Where = Callable[[Finding], str | None]
"""Names the machine of a finding."""
Actions = Callable[[Finding], Sequence[Part]]


def worst(findings: Iterable[Finding]) -> Mark:
    severities = {finding.severity for finding in findings}
    return "failed" if "error" in severities else "warning" if "warning" in severities else "passed"


def mark_of(finding: Finding) -> Mark:
    return "passed" if finding.cured else SEVERITY_MARKS[finding.severity]


def _machines(findings: Sequence[Finding], where: Where) -> str:
    names = [name for name in map(where, findings) if name]
    if len(names) > NAMED_MACHINES + 1:
        names[NAMED_MACHINES:] = [counted(len(names) - NAMED_MACHINES, "more machine")]
    return listed(names)


def headline(cause: Cause, where: Where) -> str:
    if len(cause.findings) == 1:
        return cause.first.summary
    fixed = " This is fixed now." * cause.first.cured
    return f"On {_machines(cause.findings, where)}: {cause.title}.{fixed}"


def cause_card(
    cause: Cause, where: Where = lambda found: found.machine, actions: Actions = lambda _: ()
) -> Card:
    """The cause, then what was seen, then what to do on each machine."""
    cause = Cause(tuple(with_short_paths(f) if f.excerpts else f for f in cause.findings))
    first = cause.first
    parts: list[Part] = [Text(headline(cause, where), bold=True).selectable()]
    if first.location:
        parts.append(Text(first.location, "ink-info", mono=True, scale=0.95).selectable())
    parts += _evidence(cause)
    if first.excerpts:
        parts.append(_Code(first.excerpts))
    parts += (Text(line).selectable() for line in first.possible_causes)
    by_fix: dict[Fix, list[Finding]] = {}
    for finding in cause.findings:
        by_fix.setdefault(finding.fix, []).append(finding)
    show_fix = partial(_fix, where=where, actions=actions)
    parts += folded(list(by_fix.values()), OPEN_FIXES, "more machine", show_fix)
    made = Card(beside(Glyph(mark_of(first)), column(*parts, None, gap=6)))
    made.setAccessibleName(f"{'fixed' if first.cured else first.severity}: {first.code}")
    return made


class _Code(Panel):
    """Side by side, unless the window is narrow."""

    def __init__(self, excerpts: Sequence[Excerpt]) -> None:
        super().__init__()
        height, self._box = max(len(excerpt.lines) for excerpt in excerpts) + 1, row(gap=GAP)
        for excerpt in excerpts:
            listing = Listing(excerpt.heading, "\n".join(excerpt.numbered), height)
            listing.setLineWrapMode(listing.LineWrapMode.NoWrap)
            self._box.addLayout(
                column(Line(excerpt.heading, "muted", scale=0.92), listing, gap=3), 1
            )
        self.setLayout(self._box)

    def resizeEvent(self, event: QResizeEvent) -> None:
        way = self._box.Direction
        self._box.setDirection(way.TopToBottom if is_narrow(self) else way.LeftToRight)


def _evidence(cause: Cause) -> Iterator[Part]:
    lines = [found.summary for found in cause.findings] if cause.findings[1:] else []
    for found in cause.findings:
        lines += [*found.evidence, *(f"As a result: {symptom}" for symptom in found.symptoms)]
    lines = list(dict.fromkeys(lines))
    brief = [line for line in lines if len(line.partition("\n")[0]) <= BRIEF] or lines[:1]
    shown = brief if len(lines) <= OPEN_EVIDENCE + 1 else brief[:OPEN_EVIDENCE]
    shown = shown[:1] if cause.findings[1:] else shown  # One machine serves as the example.
    yield from map(_bullet, shown)
    if rest := [line for line in lines if line not in shown]:
        yield Fold(counted(len(rest), "more observation"), lambda: map(_bullet, rest))


def _fix(findings: Sequence[Finding], where: Where, actions: Actions) -> Part:
    """The fix that these findings share, under the names of their machines."""
    first, fix, machines = findings[0], findings[0].fix, _machines(findings, where)
    parts: list[Part] = []
    if fix.summary or fix.commands:
        to_do = "Nothing more to do" if first.cured else "What to do"
        title = Text(f"{to_do} on {machines}" if machines else to_do, bold=True, scale=0.95)
        code = Text(first.code, "muted", mono=True, scale=0.85, wrap=False).selectable()
        parts += [
            rule(),
            row(title, code, grow=title),
            Text(_OF_A_FLAG.sub("", fix.summary)).selectable(),
        ]
    if fix.commands:
        parts.append(Command("\n".join(fix.commands), "the fix"))
    if buttons := actions(first):
        parts.append(row(*buttons))
    if undo := "\n".join(fix.undo):
        parts.append(Fold("How to undo it", lambda: [Command(undo, "the undo commands")]))
    return column(*parts, gap=6)


class FindingList(Panel):
    """Each card has its own slot, so one that has not changed is left as it is."""

    def __init__(self, card: Callable[[Cause], Card] = cause_card) -> None:
        super().__init__()
        self._card, self._rest = card, Slot()
        self._slots = [Slot() for _ in range(OPEN_CARDS)]
        self.setLayout(column(*self._slots, self._rest, gap=GAP))
        self.hide()

    def present(self, findings: Sequence[Finding], key: object = None) -> None:
        """`key` is whatever else the cards depend on."""
        found = causes(findings)
        self.setVisible(bool(found))
        for place, slot in enumerate(self._slots):
            one = found[place : place + 1]
            slot.fill((one, key), partial(map, self._card, one))
        rest = found[OPEN_CARDS:]
        self._rest.fill((rest, key), lambda: self._fold(rest))

    def _fold(self, rest: Sequence[Cause]) -> Iterator[Part]:
        if rest:
            cards = partial(folded, rest, OPEN_CARDS, "more finding", self._card)
            yield Fold(counted(len(rest), "more finding"), cards)


def _bullet(line: str) -> Part:
    title, _, listing = line.partition(":\n")
    if listing and len(title) <= 60 and "\n" not in title:  # Such as a stack.
        height = min(12, listing.count("\n") + 2)
        return Fold(title, lambda: [Listing(title, listing, height)])
    dot = Text("•", "muted", wrap=False)
    dot.setAlignment(Qt.AlignmentFlag.AlignTop)
    return beside(dot, Text(line, "muted").selectable(), gap=6)
