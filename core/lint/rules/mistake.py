"""What a rule finds."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...model.codes import FindingCode
from ...model.findings import Finding, Fix
from ..source.script import Line


@dataclass(frozen=True)
class Mistake:
    code: FindingCode
    line: Line
    summary: str
    fix: str
    certain: bool = False
    also: Sequence[Line | None] = ()
    """Further lines to quote."""
    only_if: str = ""
    """The name of the setting without which it is harmless."""

    def finding(self) -> Finding:
        lines = sorted(
            filter(None, {self.line, *self.also}),
            key=lambda line: (line.script is not self.line.script, line.script.name, line.number),
        )
        return Finding(
            code=self.code,
            severity="error" if self.certain else "warning",
            machine=None,
            summary=self.summary,
            evidence=tuple(f"{line.location}: {line.text[:200]}" for line in lines),
            fix=Fix(self.fix),
            location=self.line.location,
        )
