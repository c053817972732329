"""The errors that no signature knows: exceptions, NCCL's warnings, and logged errors."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from ..model import codes
from ..model.codes import UNEXPLAINED_FAILURE, FindingCode
from ..signatures import FAILURES, Role, failures_in, signatures_in
from .clues import Clue
from .lines import machine_of, shorten
from .progress import is_ordinary
from .records import Hit, Line, Log
from .run import Run
from .tracebacks import Crash

_STORE_FRAMES = {"_create_c10d_store", "_env_rendezvous_handler", "_tcp_rendezvous_handler"}
_BARE_ERROR = re.compile(r"(?:[a-z0-9.-]+: )?(?:\[\w+\]: ?)*((?:\w+\.)*[A-Z]\w*Error): ")
_EMPTY = re.compile(r"(?:\[\w+\]: ?)*(?:$|nothing$|Exception raised from|Traceback)")
"""What follows "Last error:" when NCCL has none."""
_MISUSE = ("ValueError", "TypeError", "AssertionError", "AttributeError", "NotImplementedError")
"""Even from inside torch.distributed, these say that it was called in the wrong way."""
_KNOWN: tuple[Role, ...] = ("cause", "unreached", "waiting")
_OF_THE_NETWORK = re.compile(
    r"Connection|Timeout|timed out|[sS]ocket|gaierror|ZMQ|NCCL|Gloo|RPC|Rpc|unreachable|No route"
)
_ALARMING = re.compile(
    r"\b(?:error|fatal|failed|failure|abort|panicked|cannot|unable to|assertion)\b", re.IGNORECASE
)
_JUST_ABOVE = 5
"""In lines."""
_CASCADE = 100
"""Lines after a worker's death in which the errors of its parents are results of it."""
_CONTINUED = "The job continued, so this may not matter."
_UNKNOWN = (
    "unhang does not know this error, and it may come from the network or the set-up. Search for "
    "its text, and test the machines with `unhang host` and `unhang join`."
)


def from_unknown_errors(run: Run) -> Iterator[Clue]:
    failed = any(h.signature.role in FAILURES for log in run.logs for h in log.hits)
    summaries: dict[str, str] = {}
    for log in run.logs:
        last: dict[int | None, str] = {}
        for crash, line in log.crashes.items():
            if not (failures_in(" ".join([*crash.lines[-3:-1], crash.message])) or crash.relayed):
                # One error on several ranks is one finding.
                own = _from_crash(log, crash, line)
                summary = summaries.setdefault(crash.text, own.summary)
                # A second error, raised while the first was handled, is no second cause.
                if not (crash.chained and last.get(crash.rank) == own.code):
                    yield replace(own, summary=summary)
                last[crash.rank] = own.code
        yield from _from_logged_errors(log)
        for hit in log.hits:
            if clue := _from_line(log, hit):
                ended = failed or (clue.crash and clue.crash.rank is not None)
                yield clue if ended else replace(clue, role="suspect", code=UNEXPLAINED_FAILURE)


def _from_logged_errors(log: Log) -> Iterator[Clue]:
    """Jobs that work log errors too, so one counts only just above a failure, or at the end."""
    failures = [*(hit.line for hit in log.failures_after(0)), *log.crashes.values()]
    end = min(failures, default=log.tail.first_line + log.tail.text.rstrip().count("\n") + 1)
    lines: list[Line] = [hit for hit in log.hits if hit.signature.name == "logged-error"]
    if any(hit.line == end and hit.signature.status for hit in log.hits):
        # A process that died with no traceback has often said why, in words of its own.
        lines += (x for x in log.tail.lines() if _ALARMING.search(x.quote) and is_ordinary(x.quote))
    if any(crash.aside and line == end for crash, line in log.crashes.items()):
        return  # the line above that traceback is its title
    for line in (line for line in lines if 0 < end - line.line <= _JUST_ABOVE):
        known = any(sign.role != "fact" for sign in signatures_in(line.quote))
        if not (known or log.progress_after(line.line, "step", "served", "finished", "done")):
            yield Clue(
                "unreached" if failures else "suspect",
                UNEXPLAINED_FAILURE,
                f"This error comes just before {'the failure' if failures else 'the log ends'}: "
                f"{line.quote}",
                "Fix this error first. unhang does not know it, so search for its text.",
                (line,),
                kind="logged-error",
                last_resort=bool(failures),
                passing=True,
            )
            return


def _from_crash(log: Log, crash: Crash, line: int) -> Clue:
    role, code, summary, fix = _describe(crash)
    if role == "cause" and _was_only_logged(log, crash, line):
        role, code, fix = "suspect", UNEXPLAINED_FAILURE, _CONTINUED
    deaths = (h.line for h in log.hits if h.signature.name == "worker-died")
    if not crash.own_frame and any(0 < line - death < _CASCADE for death in deaths):
        role, code = "consequence", FindingCode("")
    frames = dict.fromkeys(filter(None, [*crash.frames[-1:], crash.own_frame]))
    return Clue(
        role,
        code,
        summary,
        fix,
        (Line(log.name, line, shorten("", crash.message)),),
        kind=role,
        machine=crash.machine or log.host,
        details=tuple(f"in {f.function} at {f.file}:{f.line}" for f in frames),
        last_resort=code == UNEXPLAINED_FAILURE and role != "suspect",
        after=FAILURES if crash.chained else _KNOWN,
        passing=not crash.kind,
        crash=crash,
    )


def _was_only_logged(log: Log, crash: Crash, line: int) -> bool:
    """The same process went on to look for the store."""
    later = [hit for hit in log.hits if hit.line > line]
    # Torch puts the rank only before a traceback that ends the process.
    alive = itertools.takewhile(lambda hit: not hit.signature.launcher, later)
    return crash.rank is None and any(h.signature.code == codes.STORE_UNREACHABLE for h in alive)


def _describe(crash: Crash) -> tuple[Role, FindingCode, str, str]:
    who = "A process" if crash.rank is None else f"Rank {crash.rank}"
    at = f" at {frame.file}:{frame.line}" if (frame := crash.own_frame) else ""
    if crash.kind == "KeyboardInterrupt":
        summary = f"{who} was interrupted{at}."
        if any(frame.function in _STORE_FRAMES for frame in crash.frames):
            summary += " It was waiting for the others at the store."
        elif crash.in_distributed:
            summary += f" It was in {crash.frames[-1].function}."
        fix = "The log does not say why it waited. Run `unhang inspect` while the job hangs."
        return "consequence", UNEXPLAINED_FAILURE, summary, fix
    summary = f"{who} stopped{at} with {crash.text}"
    if not crash.kind:
        return "waiting", UNEXPLAINED_FAILURE, summary, "Give the log up to its end."
    if crash.kind == "MemoryError":
        return "cause", codes.OUT_OF_MEMORY, summary, "Load less at once, or add main memory."
    if crash.in_unpickling:
        fix = (
            "A collective on Python objects received other data, so a rank probably called a "
            "different collective. `unhang watch` shows each rank's call."
        )
        return "cause", codes.COLLECTIVE_MISMATCH, summary, fix
    by_a_library = crash.native or crash.in_distributed or _OF_THE_NETWORK.search(crash.text)
    if by_a_library and crash.kind not in _MISUSE:
        return "unreached", UNEXPLAINED_FAILURE, summary, _UNKNOWN
    fix = "Fix this error first. The other ranks' errors and waits follow from it."
    return "cause", codes.SCRIPT_ERROR, summary, fix


def _from_line(log: Log, hit: Hit) -> Clue | None:
    name, message = hit.signature.name, hit.fields["rest"]
    if name not in ("bare-error", "nccl-warning", "nccl-last-error") or _EMPTY.match(message):
        return None
    if any(sign.role != "fact" for sign in signatures_in(hit.quote + message)):
        return None
    if name == "bare-error":
        is_alone = not log.first_traceback or hit.line < min(_JUST_ABOVE, log.first_traceback)
        bare = _BARE_ERROR.match(hit.quote) if is_alone and 1 not in log.crashes.values() else None
        return bare and _from_crash(
            log, Crash(bare[1], hit.quote, hit.rank, (), machine=machine_of(hit.quote)), hit.line
        )
    if name == "nccl-last-error" and "nccl-warning" in (h.signature.name for h in log.hits):
        return None
    survived = any(h.signature.name == "nccl-ready" and h.line > hit.line for h in log.hits)
    return Clue(
        "suspect" if survived else "unreached",
        UNEXPLAINED_FAILURE,
        f"NCCL reported: {message}",
        _CONTINUED if survived else _UNKNOWN,
        (replace(hit, quote=hit.quote if message in hit.quote else f"{hit.quote} {message}"),),
        kind=name,
        machine=hit.host or log.host,
        last_resort=not survived,
        after=FAILURES if name == "nccl-warning" else _KNOWN,
    )
