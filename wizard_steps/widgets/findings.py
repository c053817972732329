"""A finding as a card."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from PySide6.QtCore import Qt

from ...core.findings import Finding, Severity
from ...core.text import counted
from .code import Command
from .controls import Fold
from .icons import Glyph
from .layout import Card, Part, beside, column, row, rule
from .text import Line, Text
from .theme import Mark

SEVERITY_MARKS: dict[Severity, Mark] = {"error": "failed", "warning": "warning", "info": "info"}

OPEN_EVIDENCE = 3
"""Lines of evidence that are shown before the rest is folded away."""

CARDS_AT_ONCE = 6
"""Building more finding cards than this in one go would be felt as a pause."""


def worst(findings: Iterable[Finding]) -> Mark:
    severities = {finding.severity for finding in findings}
    return "failed" if "error" in severities else "warning" if "warning" in severities else "passed"


def finding_card(finding: Finding, where: str | None, actions: Sequence[Part] = ()) -> Card:
    """The cause, then what was seen, then what to do and on which machine."""
    lines = [*finding.evidence, *(f"As a result: {symptom}" for symptom in finding.symptoms)]
    shown = len(lines) if len(lines) <= OPEN_EVIDENCE + 1 else OPEN_EVIDENCE
    parts: list[Part] = [Text(finding.summary, bold=True).selectable()]
    if finding.location:
        parts.append(Text(finding.location, "ink-info", mono=True, scale=0.95).selectable())
    parts += _bullets(lines[:shown])
    if rest := lines[shown:]:
        parts.append(Fold(f"{len(rest)} more observations", lambda: _bullets(rest)))
    fix = finding.fix
    if fix.summary or fix.commands:
        title = Line(f"What to do on {where}" if where else "What to do", bold=True, scale=0.95)
        code = Text(finding.code, "muted", mono=True, scale=0.85, wrap=False).selectable()
        parts += [rule(), row(title, None, code), Text(fix.summary).selectable()]
    if fix.commands:
        parts.append(Command("\n".join(fix.commands), "the fix"))
    if actions:
        parts.append(row(*actions))
    if fix.undo:
        undo = "\n".join(fix.undo)
        parts.append(Fold("How to undo it", lambda: [Command(undo, "the undo commands")]))
    made = Card(beside(Glyph(SEVERITY_MARKS[finding.severity]), column(*parts, None, gap=6)))
    made.setAccessibleName(f"{finding.severity}: {finding.code}")
    return made


def finding_cards(
    findings: Sequence[Finding],
    card: Callable[[Finding], Card] = lambda finding: finding_card(finding, finding.machine),
) -> Iterator[Part]:
    yield from map(card, findings[:CARDS_AT_ONCE])
    if rest := findings[CARDS_AT_ONCE:]:
        yield Fold(counted(len(rest), "more finding"), lambda: finding_cards(rest, card))


def _bullets(lines: Iterable[str]) -> Iterator[Part]:
    for line in lines:
        dot = Text("•", "muted", wrap=False)
        dot.setAlignment(Qt.AlignmentFlag.AlignTop)
        yield beside(dot, Text(line, "muted").selectable(), gap=6)
