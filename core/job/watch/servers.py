"""The model server or the Ray that a watched command has started, as `inspect` sees it."""

import asyncio
import contextlib
import math

import psutil
from msgspec.structs import replace

from ...model.engines import EngineProcess
from ...model.job import MAX_MEMBERS
from ..inspect.engines import engine_processes
from ..inspect.processes import engine_titled, list_processes
from ..inspect.sampling import sample
from ..inspect.stacks import find_py_spy

EAGER_SECONDS, CALM_SECONDS = 5.0, 20.0
"""Between two looks, each of which reads stacks."""
_SETTLED_SECONDS = 60.0
"""With the same processes and connections, and nothing wrong."""
_LONG_SECONDS = 120.0
"""One machine often waits for less than this while another loads or compiles."""


class ServerObserver:
    def __init__(self, root: int) -> None:
        self._root = root
        self._latest: tuple[EngineProcess, ...] = ()
        self._looked = self._changed = -math.inf
        self._since: dict[tuple[int, tuple[str, ...]], float] = {}

    def observe(self, now: float) -> tuple[EngineProcess, ...]:
        is_calm = now - self._changed > _SETTLED_SECONDS
        if now - self._looked >= (CALM_SECONDS if is_calm and self._latest else EAGER_SECONDS):
            before, self._latest, self._looked = self._latest, self._look(), now
            if _shape(before) != _shape(self._latest) or any(p.wait for p in self._latest):
                self._changed = now
            waits = {(p.pid, p.stack) for p in self._latest if p.wait in ("call", "answer")}
            self._since = {wait: self._since.get(wait, now) for wait in waits}
        brief = {pid for (pid, _), since in self._since.items() if now - since < _LONG_SECONDS}
        return tuple(replace(p, wait="") if p.pid in brief else p for p in self._latest)

    def _look(self) -> tuple[EngineProcess, ...]:
        with contextlib.suppress(psutil.Error, OSError):
            root = psutil.Process(self._root)
            tree = [root, *root.children(recursive=True)]
            if any(engine_titled(process.name()) for process in tree):
                processes, _ = list_processes(tree)
                asyncio.run(sample([s for s in processes if s.engine and s.torch], find_py_spy()))
                return tuple(engine_processes(processes))[:MAX_MEMBERS]
        return ()


def _shape(processes: tuple[EngineProcess, ...]) -> object:
    return [(process.pid, process.title, process.connections) for process in processes]
