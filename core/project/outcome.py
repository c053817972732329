"""What a client learns of the comparing and copying. It is quick to import."""

from dataclasses import dataclass

from ..base.values import Value
from ..model.evidence import Check
from ..model.findings import Finding


@dataclass(frozen=True)
class Progress:
    machine: str
    """To which the files go."""
    done: int
    total: int


class Alignment(Value, frozen=True):
    findings: tuple[Finding, ...] = ()
    checks: tuple[Check, ...] = ()
    """What could not be compared."""

    @property
    def may_start(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)
