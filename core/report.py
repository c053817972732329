"""The saved result of any command."""

from pathlib import Path
from typing import Literal

import msgspec

from .errors import BadInput
from .evidence import Check, Evidence
from .files import read_text
from .findings import Finding
from .job.timeline import Timeline
from .launch.model import Plan
from .values import Value

SCHEMA = 1
MAX_REPORT_BYTES = 32 * 2**20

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

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class _Header(Value, frozen=True):
    schema: int


def parse_report(data: bytes | str) -> Report:
    if len(data) > MAX_REPORT_BYTES:
        raise BadInput(f"This is larger than {MAX_REPORT_BYTES >> 20} MB, the limit for a report.")
    try:
        schema = msgspec.json.decode(data, type=_Header).schema
        if schema != SCHEMA:
            raise BadInput(f"This report has format {schema}, and this unhang reads {SCHEMA}.")
        return msgspec.json.decode(data, type=Report)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"This is not an unhang report: {error}.") from None


def load_report(path: Path) -> Report:
    return parse_report(read_text(path, MAX_REPORT_BYTES))
