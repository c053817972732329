"""A run shows which calls did not match. The source may show the condition that led there."""

import contextlib
import functools
from pathlib import Path

from msgspec.structs import replace

from ...model import codes
from ...model.findings import Finding
from ...model.job import MachineSnapshot

_MISMATCHES = (codes.COLLECTIVE_MISMATCH, codes.BARRIER_SKIPPED)
MAX_FILES = 4


def with_source_hint(finding: Finding, here: MachineSnapshot) -> Finding:
    """Adds what lint says of the same calls. No file is read whose name came from a peer."""
    if finding.code not in _MISMATCHES:
        return finding
    histories = [member.history for member in here.members]
    known = {call.location for calls in histories for call in calls}
    known |= {member.crash.location for member in here.members if member.crash}
    latest = [max(calls, key=lambda call: call.entered).location for calls in histories if calls]
    lines = [line for line in dict.fromkeys([finding.location, *latest]) if line and line in known]
    for line in lines[:MAX_FILES]:
        for hint in _mismatches_in(line.rpartition(":")[0]):
            if any(quoted.startswith(f"{line}:") for quoted in hint.evidence):
                said = f"The source suggests why, at {hint.location}. {hint.summary}"
                return replace(finding, evidence=(said, *finding.evidence))
    return finding


@functools.lru_cache(MAX_FILES)  # a watched job is judged again at every poll
def _mismatches_in(file: str) -> list[Finding]:
    from ...lint import lint_files  # slow to import, and a healthy job does not need it

    with contextlib.suppress(Exception):  # the finding stands without a hint
        if Path(file).is_file():
            return [f for f in lint_files([Path(file)]).findings if f.code in _MISMATCHES]
    return []
