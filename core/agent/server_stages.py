"""How far a model server has come on one machine, in the words that the agents share."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, replace
from typing import Iterable

from .links import Message, printable
from .server_line import ServerLine
from .server_probe import PATIENCE, Probe

STARTING, SERVING = "starting", "serving"


@dataclass
class News:
    stage: str
    trouble: str = ""
    """A cause that was seen on this machine."""
    symptom: str = ""
    """That it gives no token, for when no machine has seen a cause."""
    attempt: int = 0
    answers: bool = False
    serves: bool = False

    @classmethod
    def of(cls, told: Message) -> News:
        stage, trouble, symptom = (
            printable(told.get(n, "")) for n in ("stage", "trouble", "symptom")
        )
        attempt = told["attempt"] if isinstance(told.get("attempt"), int) else 0
        return cls(
            stage, trouble, symptom, attempt, *(bool(told.get(n)) for n in ("answers", "serves"))
        )


def of_processes(line: ServerLine, pids: Iterable[int], label: str) -> News:
    """A server gives its processes new titles as they get on."""
    news, titles = News(STARTING), []
    for pid in sorted(pids):
        with contextlib.suppress(OSError, IndexError):
            titles.append(title := _read(pid, "cmdline").partition("\0")[0].strip())
            if _read(pid, "stat").rpartition(")")[2].split()[0] == "T":
                who = f"{printable(title.rpartition('/')[2])[:80]} on {label}"
                news.trouble = f"A signal has stopped {who}. Let it continue: kill -CONT {pid}"
    for pattern, stage in line.serve.stages.items():
        if any(re.fullmatch(pattern, title) for title in titles):
            news.stage = stage
    return news


def _read(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", errors="replace") as file:
        return file.read(4096)


def with_answer(news: News, probe: Probe, title: str) -> News:
    if not (answer := probe.latest):
        return news
    news = replace(news, answers=True)
    if answer.outcome == "token" or (probe.has_served and answer.outcome in ("busy", "rejected")):
        return replace(news, stage=f"{SERVING} at {probe.url}", serves=True)
    if answer.outcome == "rejected":
        refused = f"it refused the test request with status {answer.status}"
        return replace(news, stage=f"listening at {probe.url}, but not tested: {refused}")
    if not probe.has_served and (answer.outcome != "failed" or answer.status == 503):
        return replace(news, stage="working on its first token")
    symptom = {
        "closed": f"{title} no longer takes requests at {probe.url}.",
        "failed": f"{title} answers a test request with the error {answer.status}. See its log.",
        "silent": f"{title} has given no token for {PATIENCE:g} s. Unless it is compiling or "
        "overloaded, a rank is stuck: run `unhang inspect` on each machine.",
    }[answer.outcome]
    return replace(news, stage="not serving", symptom=symptom)
