"""The saved result of any command."""

import json
import os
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
"""resources/report.schema.json describes it."""
REPORT_FILE = "report.json"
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
        try:
            data = msgspec.json.encode(self)
        except UnicodeEncodeError:  # a file name that is not valid Unicode
            data = json.dumps(msgspec.to_builtins(self), ensure_ascii=False).encode(
                errors="replace"
            )
        return msgspec.json.format(data) + b"\n"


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


def load_report(path: str | os.PathLike[str]) -> Report:
    """Reads a saved report, or the `report.json` in a folder. Raises BadInput."""
    file = Path(path, REPORT_FILE) if os.path.isdir(path) else Path(path)
    text = read_text(file, MAX_REPORT_BYTES)
    try:
        return parse_report(text)
    except BadInput as error:
        raise BadInput(f"{file}: {error}") from None
