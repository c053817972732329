"""An error that only one machine has points to what differs there: a file, a package, a version."""

import re
from dataclasses import replace

from ..model import codes
from ..model.findings import Candidate
from ..signatures import blames_peer
from .clues import Clue
from .records import Line, Log
from .run import Run, is_later_machine

_COMPARE = "`unhang run` compares the machines before it starts a job."
_FILE = (
    "The file or folder may be only on another machine, such as the one whose rank 0 made it.",
    "Look for the same path on each machine. Copy it, or put it on a shared disk.",
)
_PACKAGE = (
    "The module may be installed, or on the path, only on another machine.",
    f"Import it with the job's Python on each machine. {_COMPARE}",
)
_VERSION = (
    "This machine may have another version of the code, or of a package.",
    f"Compare the code and the output of `pip list` on each machine. {_COMPARE}",
)
_KINDS = {
    r"FileNotFoundError|No such file|does not exist|can't open file|NotADirectoryError"
    r"|PermissionError|Repo id must be|does not appear to have a file|Can't load|no file named"
    r"|Unable to (?:find|open)|Invalid repository ID|EntryNotFound"
    r"|Cannot find any model weights": _FILE,
    r"ModuleNotFoundError|No module named|cannot open shared object|DLL load failed": _PACKAGE,
    r"ImportError|unexpected keyword|module '.*' has no attribute|unrecognized arguments"
    r"|required positional argument|undefined symbol|SyntaxError": _VERSION,
}
_NAMED = re.compile(r"'([^']{6,300})'")


def on_one_machine(clue: Clue, run: Run) -> Clue:
    quote = clue.lines[0].quote
    kind = next((kind for pattern, kind in _KINDS.items() if re.search(pattern, quote)), None)
    if clue.code != codes.SCRIPT_ERROR or kind is None or run.one_machine:
        return clue
    log = next(log for log in run.logs if log.name == clue.lines[0].log)
    error = clue.crash.text if clue.crash else quote[-60:]
    alike = sum(_has(other, error) for other in run.logs)
    spared = any(not other.blank and not _has(other, error) for other in run.logs)
    if (alike > 1 and not spared) or len(_machines_with(log, error)) > 1:
        return clue
    differs = Candidate(codes.JOB_DIFFERS, *kind)
    everywhere = "The path, the name or the call is wrong on every machine."
    own = Candidate(clue.code, everywhere, "Run the same command on one machine alone.")
    # The ranks of one machine share their packages, but may each read files of their own.
    later_rank = bool(clue.lines[0].rank)
    apart = run.several_machines or (later_rank and kind is not _FILE)
    if not (apart and (spared or _has_others_without_it(log))):
        return replace(clue, candidates=(own, differs)) if spared or apart or later_rank else clue
    summary = f"{clue.summary.rstrip('.')}. No other machine in these logs has this error."
    clue = replace(clue, code=codes.JOB_DIFFERS, summary=summary, fix=differs.step)
    if used := _used_elsewhere(log, clue):
        summary += " Another machine used the same path, so the file is only on that one's disk."
        return replace(clue, summary=summary, lines=(*clue.lines, used))
    return replace(clue, candidates=(differs, own))


def _has_others_without_it(log: Log) -> bool:
    """The log has other machines, or a rank that only lost this one. Or the job began elsewhere."""
    noticed = any(blames_peer(hit.quote) for hit in log.failures_after(0))
    by_ssh = log.machines and log.has("pdsh")
    return bool(noticed or by_ssh) or len(log.machines) > 1 or is_later_machine(log)


def _has(log: Log, error: str) -> bool:
    return error in log.tail.text or any(crash.text == error for crash in log.crashes)


def _machines_with(log: Log, error: str) -> set[object]:
    """A rank stands for its machine where no line names that. Rank 0's is the first."""
    crashes = [crash for crash in log.crashes if crash.text == error]
    if crashes and all(crash.machine for crash in crashes):
        return {crash.machine for crash in crashes}
    ranks = {crash.rank for crash in crashes}
    return set(ranks) if 0 in ranks and is_later_machine(log) else set()


def _used_elsewhere(log: Log, clue: Clue) -> Line | None:
    """Another machine's line that has the error's path, and is no error itself."""
    if not ((named := _NAMED.search(clue.lines[0].quote)) and clue.machine in log.machines):
        return None
    others = tuple(machine + end for machine in log.machines - {clue.machine} for end in ": ")
    lines = (line for line in log.tail.lines() if line.quote.startswith(others))
    return next((x for x in lines if named[1] in x.quote and "Error" not in x.quote), None)
