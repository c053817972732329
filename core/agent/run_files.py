"""One machine's files in a run's folder: its state, what is asked of it, and its output."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import time
from dataclasses import asdict, dataclass, field

from .log import Log, open_private
from .stopping import Request

ROOM = 2**13
"""A file is written in place, so that this still works when the disk has become full."""


@dataclass
class State:
    label: str
    host: str = ""
    command: list[str] = field(default_factory=list)
    """Masked."""
    commit: str = ""
    started: float = 0.0
    ended: float | None = None
    processes: list[tuple[int, int]] = field(default_factory=list)
    """The id and the birth of the agent, and then of what it has started."""
    ending: str = ""
    """Of this machine's ranks: finished, failed or stopped. Empty while they run."""
    status: int = 0
    reason: str = ""
    failed_at: float | None = None
    restarts: int = 0
    stage: str = ""
    """Of a model server. While that runs, `reason` says what keeps it from serving."""
    request: Request = field(default_factory=Request)
    """The stop that was asked for all machines."""
    asked: bool = False
    """It is stopping because of a request or a signal."""
    stopping_since: float | None = None
    deadline: float | None = None
    others: dict[str, str] = field(default_factory=dict)
    """What the agent has heard of each other machine's ending. That can also be unknown."""


def new_folder(out: str, name: str = "") -> str:
    """Without a name, it gets one that no other run has. Machines may share `out`."""
    runs = os.path.join(out, "runs")
    os.makedirs(runs, exist_ok=True)
    first = folder = os.path.join(runs, name or time.strftime("%Y%m%d-%H%M%S"))
    for number in itertools.count(2):
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, 0o700)
            break
        if name:
            break
        folder = f"{first}-{number}"
    return folder


class RunFiles:
    def __init__(self, folder: str, label: str) -> None:
        self.folder, self.label = folder, label
        self.log = Log(self.path("log"))

    def path(self, kind: str) -> str:
        return os.path.join(self.folder, re.sub(r"[^\w.-]", "_", self.label)[:100] + "." + kind)

    def read(self, kind: str) -> bytes:
        with contextlib.suppress(OSError), open(self.path(kind), "rb") as file:
            return file.read()
        return b""

    def write(self, kind: str, value: State | Request) -> None:
        with contextlib.suppress(OSError), open_private(self.path(kind)) as file:
            size = max(ROOM, os.fstat(file.fileno()).st_size)
            file.write(json.dumps(asdict(value)).encode().ljust(size))

    def request(self) -> Request:
        with contextlib.suppress(ValueError, TypeError):
            return as_request(json.loads(self.read("request")))
        return Request()

    def ask(self, request: Request) -> None:
        self.write("request", self.request().plus(request))


def as_request(told: object) -> Request:
    """Raises ValueError or TypeError for anything else."""
    found = Request(**told)  # type: ignore[arg-type]
    number = found.signal if found.signal in (0, 2) else 15  # the same on every system
    return Request(number, float(found.wait), bool(found.now), tuple(map(int, found.gone)))
