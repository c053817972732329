"""Most hangs print no error. The stage at which a log stops, or repeats itself, is evidence."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ..model import codes
from ..model.codes import FindingCode
from ..signatures import signatures, signatures_in
from .clues import Clue
from .progress import PREPARING, is_ordinary
from .records import Hit, Log
from .run import Run

_WAITS = re.compile(r"\b(?:wait|retry|trying|connecting)", re.IGNORECASE)
_REPEATS = 3
_CHATTER = 3
_INSPECT = "While the job hangs, run `unhang inspect` on each machine."


def from_stops(run: Run) -> Iterator[Clue]:
    """Only rank 0 may print that a job works, and the other logs may then end anywhere."""
    logs = [log for log in run.logs if log.progress] or run.logs
    stops = [hit for log in logs if (hit := _last_stage(log))]
    if not stops:
        yield from filter(None, map(_repeated, run.logs))
        return
    # The machine that has come the shortest way is the one for which the others wait.
    order = [sign.name for sign in signatures()]
    stops.sort(key=lambda hit: order.index(hit.signature.name))
    sign = stops[0].signature
    clue = Clue("suspect", FindingCode(""), sign.summary, _INSPECT, tuple(stops), kind=sign.name)
    stalled = sign.retry and run.shows("worked")
    foreseen = sign.name in ("at-nccl", "at-queue") and run.shows("queue-is-elsewhere")
    if stalled or foreseen or run.shows("store-wait") or any(map(_was_interrupted, run.logs)):
        yield replace(clue, role="waiting", last_resort=True, passing=True)
    else:
        unsure = f"{sign.summary} If the job does not continue, it hangs there."
        yield replace(clue, summary=unsure, last_resort=True)


def _was_interrupted(log: Log) -> bool:
    interrupted = any(crash.kind == "KeyboardInterrupt" for crash in log.crashes)
    return interrupted or log.has("scheduler")


def _last_stage(log: Log) -> Hit | None:
    """If little followed it but noise, other waits, and the way in which the job was ended."""
    stages = [h for h in log.hits if h.signature.stage and h.line >= log.tail.first_line]
    stages = [h for h in stages if h.signature.name != "at-first-step" or h is stages[-1]]
    if stages and stages[-1].signature.name == "at-first-step" and not _is_at_zero(log, stages[-1]):
        stages.pop()
    # A process that says again and again that it waits, waits for one that stopped earlier.
    steps = [hit for hit in stages if not hit.signature.retry]
    # A worker's log may end with the model. An engine that waits for a block has heard from all.
    loaded = steps and steps[-1].signature.name == "at-loaded"
    if loaded and not (log.has("queue-address") and steps[-1] is stages[-1]):
        steps, stages = [], stages[stages.index(steps[-1]) + 1 :]
    last = next((hit for hit in steps[-1:] + stages[-1:] if _ends_at(log, hit)), None)
    if last and last.signature.name == "at-nccl" and log.has("nccl-unfinished"):
        return last if log.has("nccl-ready") else None  # NCCL's own lines say more
    if last and last.signature.name == "at-store" and _has_left_the_store(log, last):
        following = next(sign for sign in signatures() if sign.name == "at-nccl")
        return replace(last, signature=following) if log.has("engine") else None
    return last


def _is_at_zero(log: Log, bar: Hit) -> bool:
    """Every bar begins at zero, also one for loading, and moves on within its line."""
    states = [line.quote for line in log.tail.lines() if line.line == bar.line]
    return not log.progress and "?it/s" in "".join(states[-1:]) and not PREPARING.search(bar.quote)


def _ends_at(log: Log, stage: Hit) -> bool:
    if log.progress_after(stage.line, "step", "ready", "served", "finished", "done"):
        return False
    if 'File "' in stage.quote:
        return True  # it is in the traceback of an interrupt
    passed = any(h.signature.name == "stage-passed" and h.line > stage.line for h in log.hits)
    # A server says when it has passed a stage, and its releases differ in what they say before.
    return not passed and len(_news(log, stage)) <= _CHATTER * log.has("engine")


def _has_left_the_store(log: Log, stage: Hit) -> bool:
    connected = any(h.signature.name == "gloo-ready" and h.line > stage.line for h in log.hits)
    return connected or ('File "' not in stage.quote and bool(_news(log, stage)))


def _news(log: Log, stage: Hit) -> set[str]:
    """The different things that were said after it, up to any failure."""
    troubles = [*(hit.line for hit in log.failures_after(0)), *log.crashes.values()]
    end = min((line for line in troubles if line > stage.line), default=float("inf"))
    after = [line.quote for line in log.tail.lines() if stage.line < line.line < end]
    return {re.sub(r"[0-9]+", "", line) for line in after if _is_news(line)}


def _is_news(line: str) -> bool:
    """A person's remark under a pasted log has no numbers, and an idle server only has zeros."""
    idle = "throughput: 0.0" in line or "GET /" in line
    if idle or not (is_ordinary(line) and re.search(r"[0-9]", line)):
        return False
    return not any(sign.stage or sign.role == "harmless" for sign in signatures_in(line))


def _repeated(log: Log) -> Clue | None:
    last = list(log.tail.lines())[-_REPEATS:]
    forms = {re.sub(r"[0-9]+", "", line.quote) for line in last}
    if len(last) < _REPEATS or len(forms) > 1 or not _WAITS.search(last[-1].quote):
        return None
    if any(sign.role != "fact" for sign in signatures_in(last[-1].quote)):
        return None
    summary = "The log ends with a process that waits, and says so again and again."
    return Clue(
        "suspect", codes.UNEXPLAINED_FAILURE, summary, _INSPECT, (last[-1],), last_resort=True
    )
