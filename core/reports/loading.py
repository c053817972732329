"""Reading a saved report."""

import os
import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..base.errors import BadInput
from ..base.files import read_text
from ..base.values import Value
from ..model.report import REPORT_FILE, SCHEMA, Report

MAX_REPORT_BYTES = 32 * 2**20
_RENAMED = {
    "dials": "probes",
    "dialling": "connecting",
    "stations": "snapshots",
    "wishes": "preferences",
}
"""Fields of the evidence, as releases before 0.4 saved them."""
_OLD_NAME = rf'"({"|".join(_RENAMED)})"(?=\s*:)'


class _Header(Value, frozen=True):
    schema: int


class _TwoCodes(Value, frozen=True):
    exact_code: str | None = None
    """Release 0.3 saved the cause here, and a wider code in `code`."""


class _Codes(Value, frozen=True):
    findings: tuple[_TwoCodes, ...] = ()


def parse_report(data: bytes | str) -> Report:
    if len(data) > MAX_REPORT_BYTES:
        raise BadInput(f"This is larger than {MAX_REPORT_BYTES >> 20} MB, the limit for a report.")
    try:
        schema = msgspec.json.decode(data, type=_Header).schema
        if schema != SCHEMA:
            raise BadInput(f"This report has format {schema}, and this unhang reads {SCHEMA}.")
        return _migrated(data if isinstance(data, str) else data.decode())
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"This is not an unhang report: {error}.") from None


def _migrated(text: str) -> Report:
    # Only a field's name can match, since a quote inside a string has a backslash before it.
    text = re.sub(_OLD_NAME, lambda m: f'"{_RENAMED[m[1]]}"', text)
    report = msgspec.json.decode(text, type=Report)
    pairs = zip(report.findings, msgspec.json.decode(text, type=_Codes).findings, strict=True)
    findings = (replace(finding, code=old.exact_code or finding.code) for finding, old in pairs)
    return replace(report, findings=tuple(findings))


def load_report(path: str | os.PathLike[str]) -> Report:
    """Reads a saved report, or the `report.json` in a folder. Raises BadInput."""
    file = Path(path, REPORT_FILE) if os.path.isdir(path) else Path(path)
    text = read_text(file, MAX_REPORT_BYTES)
    try:
        return parse_report(text)
    except BadInput as error:
        raise BadInput(f"{file}: {error}") from None
