"""The Python processes of this machine, and those of Ray, as the operating system shows them."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ...agent.engines import ENGINES, Engine
from ...model.variables import KNOWN
from ...systems.other_processes import Socket, file_of, libraries, thread_names
from ...systems.scratch import is_scratch
from .network import sockets_of
from .stacks import Stack

BUSY_SHARE = 0.1
"""Of a core. A process that waits in torch uses less."""
_HELPER = re.compile(
    r"\.resource_tracker |(?:^|[\\/.])(?:compile_worker|wandb|tensorboard|debugpy)(?:[\\/.-]|$)"
)


@dataclass
class SeenProcess:
    process: psutil.Process
    parent: int
    arguments: list[str]
    variables: dict[str, str]
    """As it was started. What it has set since cannot be seen."""
    age: float
    torch: str = ""
    threads: frozenset[str] = frozenset()
    sockets: list[Socket] = field(default_factory=list)
    stack: Stack | None = None
    steady: bool = False
    """Its stack was the same in two samples."""
    busy: bool = False
    suspended: bool = False
    engine: Engine | None = None

    @property
    def title(self) -> str:
        return _title(self.arguments)

    @property
    def pid(self) -> int:
        return self.process.pid


def is_python(process: psutil.Process) -> bool:
    """A process can rename itself, so its executable counts too."""
    called = Path("".join(process.cmdline()[:1])).name
    return "python" in called.lower() or "python" in Path(process.exe()).name.lower()


def _title(arguments: list[str]) -> str:
    return Path("".join(arguments[:1])).name.strip()


def engine_titled(title: str) -> Engine | None:
    return next((engine for engine in ENGINES if re.fullmatch(engine.processes, title)), None)


def is_helper(arguments: list[str]) -> bool:
    """A Python process that serves a job, and never becomes a rank."""
    pairs = itertools.pairwise(arguments)
    programs = (
        text for flag, text in pairs if not text.startswith("-") and flag not in ("-X", "-W")
    )
    return any(map(_HELPER.search, [next(programs, ""), *(Path(a).name for a in arguments[:1])]))


def list_processes(among: Iterable[psutil.Process] | None = None) -> tuple[list[SeenProcess], int]:
    """Also how many Python processes could not be read."""
    found, hidden, ours = [], 0, set()
    for process in psutil.process_iter() if among is None else among:
        try:
            if process.pid != os.getpid() and (engine_titled(process.name()) or is_python(process)):
                found.append(_read_process(process))
                # A running checkup has the job's variables, and is none of its ranks.
                if is_scratch(Path(process.cwd())):
                    ours |= {process.pid, process.ppid()}
        except (psutil.AccessDenied, PermissionError):
            with contextlib.suppress(psutil.Error, OSError):
                name = process.name()
                is_rank = name.lower().startswith(("python", "pt_", "torchrun"))
                hidden += is_rank or bool(engine_titled(name))
        except (psutil.Error, OSError):
            pass  # it has just ended
    return [s for s in found if s.pid not in ours and not is_helper(s.arguments)], hidden


def _read_process(process: psutil.Process) -> SeenProcess:
    environment = process.environ()
    variables = {name: environment[name][:200] for name in KNOWN if environment.get(name)}
    age = time.time() - process.create_time()
    seen = SeenProcess(process, process.ppid(), process.cmdline(), variables, age)
    loaded = libraries(process)
    by_library = (engine for engine in ENGINES if engine.library and engine.library in loaded)
    seen.engine = engine_titled(seen.title) or next(by_library, None)
    seen.torch = _torch_version(loaded, process.pid)
    if seen.torch or seen.engine:
        seen.sockets = sockets_of(process.pid)
        seen.suspended = process.status() == psutil.STATUS_STOPPED
        with contextlib.suppress(OSError):
            seen.threads = thread_names(process)
    return seen


def _torch_version(paths: str, pid: int) -> str:
    """Empty if torch is not loaded."""
    found = re.search(r"[\\/]torch[\\/](?:_C\.|lib[\\/](?:lib)?torch_python)", paths)
    if found is None:
        return ""
    line = paths[: found.start()].rpartition("\n")[2]
    folder = re.search(r"(?<= )(?:[A-Za-z]:)?[\\/].*", line)
    with contextlib.suppress(OSError):
        file = file_of(pid, str(Path(folder[0] if folder else "", "torch", "version.py")))
        if version := re.search(
            r"__version__ = '([\w.+]{1,64})'", file.read_text(errors="replace")
        ):
            return version[1]
    return "unknown"
