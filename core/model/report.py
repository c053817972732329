"""The saved result of any command."""

import functools
from collections.abc import Callable
from typing import Literal

import msgspec

from ..agent.masking import masked_text
from ..base.values import Value
from .evidence import Check, Evidence
from .findings import Finding
from .plan import Plan
from .run import Run
from .timeline import Timeline

SCHEMA = 1
"""resources/report.schema.json describes it."""
REPORT_FILE = "report.json"

Verdict = Literal["works", "fixed", "blocked", "unfinished"]


class MachineSummary(Value, frozen=True):
    name: str
    system: str = ""
    torch: str = ""


class Report(Value, frozen=True, kw_only=True):
    schema: int = SCHEMA
    command: str
    verdict: Verdict | None = None
    """None for the commands that are not checkups."""
    summary: str = ""
    machines: tuple[MachineSummary, ...] = ()
    findings: tuple[Finding, ...] = ()
    scripts: tuple[str, ...] = ()
    """Paths of the exported scripts."""
    validated: str | None = None
    """The name of the script that was run."""
    checks: tuple[Check, ...] = ()
    plan: Plan | None = None
    evidence: Evidence | None = None
    timeline: Timeline | None = None
    run: Run | None = None

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    def to_json(self) -> bytes:
        """With passwords, tokens and keys masked."""
        masked = _with_texts(msgspec.to_builtins(self), functools.cache(_fit_to_save))
        return msgspec.json.format(msgspec.json.encode(masked)) + b"\n"


def _fit_to_save(text: str) -> str:
    return masked_text(text).encode(errors="replace").decode()  # A file's name may not be Unicode.


def _with_texts(value: object, change: Callable[[str], str]) -> object:
    if isinstance(value, dict):
        return {_with_texts(k, change): _with_texts(v, change) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
