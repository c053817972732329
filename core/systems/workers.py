"""Starting the `*_worker.py` programs in the training interpreter."""

import asyncio
import contextlib
import subprocess
from asyncio.subprocess import Process
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from ..agent.relay import PASSED_ON
from ..base.tasks import within
from ..model.variables import KNOWN
from .processes import child_options, kill_tree, tie

IMPORT_PATIENCE = 180.0
"""A CUDA build on a cold or network disk can take minutes to import."""
_EXIT_PATIENCE = 3.0


@dataclass(frozen=True)
class Python:
    """The training interpreter, wherever it is."""

    path: str
    relay: tuple[str, ...] = ()
    """For one in a container: what runs it there, with a copy of the worker's folder."""

    def command(self, *arguments: str) -> list[str]:
        return [*self.relay, self.path, *arguments]


def place_worker(package: str | None, name: str, folder: Path) -> None:
    """Copied out, so that unhang's own modules are not beside it on the interpreter's path."""
    (folder / name).write_bytes(resources.files(str(package)).joinpath(name).read_bytes())


def place_all_workers(folder: Path) -> None:
    """As the package `_unhang`, laid out like `core`, for workers that import each other."""
    core = Path(str(resources.files("unhang.core")))
    for source in (*core.rglob("*_worker.py"), *core.glob("recorder/*.py")):
        target = folder / "_unhang" / source.relative_to(core)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source.read_bytes())


async def start(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], log: Path, *, talk: bool
) -> Process:
    """With `talk`, standard input and output are pipes. All other output goes to `log`."""
    with log.open("ab") as output:
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=folder,
            env={**environment, PASSED_ON: " ".join([*KNOWN, "PYTHONIOENCODING"])},
            stdin=subprocess.PIPE if talk else subprocess.DEVNULL,
            stdout=subprocess.PIPE if talk else output,
            stderr=output,
            limit=2**20,
            **child_options(),
        )
    tie(process.pid)
    return process


async def stop(process: Process) -> None:
    if process.returncode is None:
        kill_tree(process.pid)
    if process.stdin:
        process.stdin.close()
    with contextlib.suppress(TimeoutError):
        await within(_EXIT_PATIENCE, process.wait())


def tail(log: Path, characters: int = 3500) -> str:
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - characters))
        return file.read(characters).decode(errors="replace").strip()
    return ""
