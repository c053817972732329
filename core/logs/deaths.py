"""Reads a launcher's, scheduler's or shell's account of how a process ended."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..base.ntstatus import ACCESS_VIOLATION, ntstatus
from ..model import codes
from ..model.codes import FindingCode
from ..signatures import FAILURES, Role, signatures
from .clues import Clue
from .records import Hit
from .run import Run


class _Death(NamedTuple):
    role: Role
    code: FindingCode
    summary: str
    fix: str
    kind: str = "death"
    """Its name in candidates.toml, if it has several causes."""


def _crash(how: str, role: Role = "unreached", advice: str = "") -> _Death:
    fix = "Run the job with PYTHONFAULTHANDLER=1, which prints the Python stack of the crash."
    return _Death(role, codes.RANK_CRASHED, f"A rank crashed in native code, {how}.", fix + advice)


# The numbers are those of Linux, whichever system reads the log.
_BY_SIGNAL = {
    1: _Death(
        "unreached",
        codes.JOB_STOPPED,
        "The job got SIGHUP (signal 1), because its terminal or SSH connection closed. "
        "torchrun acts on that signal even under nohup.",
        "Start the job in tmux or screen, or with setsid.",
    ),
    4: _crash("on an instruction that this processor does not have (SIGILL, signal 4)"),
    6: _crash("and aborted (SIGABRT, signal 6)", "ended"),
    7: _Death(
        "cause",
        codes.SHARED_MEMORY_FULL,
        "A process ended with SIGBUS (signal 7): memory that it had mapped was not there.",
        "",
        "death-by-sigbus",
    ),
    8: _crash("on an arithmetic error (SIGFPE, signal 8)"),
    9: _Death(
        "cause",
        codes.OUT_OF_MEMORY,
        "A process was killed with SIGKILL (signal 9). The signal does not say who sent it.",
        "",
        "death-by-sigkill",
    ),
    11: _crash("with a segmentation fault (SIGSEGV, signal 11)"),
    15: _Death(
        "ended",
        codes.JOB_STOPPED,
        "The job was stopped from outside with SIGTERM (signal 15), and these logs have no error "
        "before it. A person, a scheduler or a container's manager sent it.",
        "Look in the scheduler's records for the reason. If the job has other machines, add their "
        "logs, since a failure there also stops this one.",
    ),
}
_NAMES = {
    name: status
    for status, names in {
        -1: ("sighup", "hangup"),
        -4: ("sigill", "illegal instruction"),
        -6: ("sigabrt", "aborted"),
        -7: ("sigbus", "bus error"),
        -8: ("sigfpe", "floating point exception", "floating-point exception"),
        -9: ("sigkill", "killed", "out of memory"),
        -11: ("sigsegv", "segmentation fault"),
        -15: ("sigterm", "terminated", "cancelled at"),
        ACCESS_VIOLATION.number: ("access violation",),
    }.items()
    for name in names
}
_NAME = re.compile("|".join(_NAMES))
_STATUS = re.compile(rf"(?:<?signals\.)?(?:(-?[0-9]{{1,10}})|({_NAME.pattern}))")
_RECEIVED = re.compile(r"received ([0-9]{1,2}) death signal")
_STAMP = re.compile(r"\b[EW]([0-9]{4} [0-9:.]{8,15}) ")
"""torchrun's month, day and time."""
_BY_THE_SHELL = re.compile(r"(?:^|\] ?)Killed$|(?:: |\] )[0-9]+ [Kk]illed ")


def from_deaths(run: Run) -> Iterator[Clue]:
    """Only the first death in a log counts, since the launcher then ends the other ranks."""
    order = [sign.name for sign in signatures() if sign.status]
    for log in run.logs:
        accounts = [hit for hit in log.hits if hit.signature.status and _is_account(hit)]
        best = min((order.index(hit.signature.name) for hit in accounts), default=0)
        own = [hit for hit in accounts if hit.signature.name == order[best]]
        # A log of several machines has the report of each one's launcher.
        if own and order[best] in ("exit-status", "root-cause-status"):
            deaths = [hit for hit in own if _death(_status(hit)) and "ssh" not in hit.quote]
            own = own if _death(_status(own[0])) else deaths
        stopped = _signalled_first(accounts)
        first = stopped or next(iter(own), None)
        if first and (death := _death(_status(first))):
            role, code, summary, fix, kind = death
            after = FAILURES if role == "ended" and not stopped else FAILURES[:3]
            yield Clue(role, code, summary, fix, (first,), kind, log.host, after=after)


def _signalled_first(accounts: list[Hit]) -> Hit | None:
    """One machine's torchrun got a signal before another's lost a rank, by their clocks."""
    stamped = {hit: match[1] for hit in accounts if (match := _STAMP.search(hit.quote))}
    if not any(hit.signature.name == "exit-status" and hit.number == 1 for hit in stamped):
        return None
    first = min(stamped, key=stamped.__getitem__)
    return first if first.signature.name == "death-signal" else None


def _is_account(hit: Hit) -> bool:
    return hit.signature.name != "shell-killed" or bool(_BY_THE_SHELL.search(hit.quote))


def _status(hit: Hit) -> int:
    """As Python gives it: a signal is negative. 0 if the line has none."""
    quote = hit.quote.lower()
    if received := _RECEIVED.search(quote):
        return -int(received[1])
    if match := _STATUS.match(hit.fields["rest"].lower()):
        if match[2]:
            return _NAMES[match[2]]
        is_signal = re.search(rf"signal:? ?{match[1]}", quote)
        return -int(match[1]) if is_signal else int(match[1])
    return _NAMES[name[0]] if (name := _NAME.search(quote)) else 0


def _death(status: int) -> _Death | None:
    if status in range(129, 160):  # from a shell
        status = 128 - status
    elif status in range(241, 255):  # a negative status, passed on as one byte
        status -= 256
    if (known := ntstatus(status)) and known.is_crash:
        gloo = " With gloo on Windows, some builds crash on CUDA tensors: try CPU tensors."
        advice = gloo if known == ACCESS_VIOLATION else ""
        return _crash(f"with the Windows status {known}", advice=advice)
    return _BY_SIGNAL.get(-status)
