"""Which machine's failure came first, and what it printed. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...agent.masking import masked_text
from ...base.values import TEXT_LIMIT
from ...logs.lines import rank_of
from ...logs.reader import read_log
from ...signatures.matching import blames_peer
from .client import MAX_FAILURE_LINES, Failure

LINES_WITHOUT_TRACEBACK = 8
LINES_AFTER_TRACEBACK = 300
"""One from longer before a machine's last line was handled, and the job went on."""


@dataclass(frozen=True)
class Ended:
    label: str
    status: int
    failed_at: float
    output: Sequence[str]


def first_failure(machines: Sequence[Ended], blamed: str | None = None) -> Failure | None:
    """The others fail too, with status 1 or an error that only says that a rank has gone.

    The machine of the rank that the findings have seen fail comes before any guess from output.
    """
    machines = [machine for machine in machines if machine.label == blamed] or machines
    candidates = []
    for machine in machines:
        found = [(blames_peer(lines[-1]), lines) for lines in _tracebacks(machine.output)]
        last = list(machine.output[-LINES_WITHOUT_TRACEBACK:])
        follows, lines = min(found, key=lambda each: each[0], default=(False, last))
        key = follows, not found and machine.status == 1, machine.failed_at
        candidates.append((key, machine, lines))
    if not candidates:
        return None
    key, machine, lines = min(candidates, key=lambda candidate: candidate[0])
    sure = [other for other, _, _ in candidates].count(key) == 1
    shown = tuple(masked_text(line)[:TEXT_LIMIT] for line in lines[-MAX_FAILURE_LINES:])
    return Failure(machine.label, machine.status, shown, sure)


def _tracebacks(output: Sequence[str]) -> list[list[str]]:
    """Of a chain of exceptions, the last. The lines of other ranks may lie between its own."""
    found, log = [], read_log("", ["\n".join([*output, ""])])
    for crash, line in log.crashes.items():
        own = [(n, text) for n, text in enumerate(output, 1) if crash.rank in (None, rank_of(text))]
        end = next((n for n, text in own if n >= line and crash.lines[-1].strip() in text), None)
        if end and not log.trained_after(line) and len(output) - end < LINES_AFTER_TRACEBACK:
            found.append([text for n, text in own if line <= n <= end])
    return found
