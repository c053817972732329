"""The model servers, and Ray, in the training interpreter."""

import contextlib
from pathlib import Path

import msgspec

from ..agent.engines import ENGINES, FALLBACK_VARIABLES
from ..base.tasks import in_thread, within
from ..model.machine import Engines
from ..systems import workers
from ..systems.processes import child_environment
from .ports import services_among

_WORKER = "engines_worker.py"
_PATIENCE = 20.0


async def read_engines(python: workers.Python, folder: Path) -> Engines:
    """An interpreter that does not run has none, and is reported elsewhere."""
    with contextlib.suppress(OSError, TimeoutError, msgspec.DecodeError):
        found = msgspec.json.decode(await _ask(python, folder), type=Engines)
        return msgspec.structs.replace(found, services=await in_thread(lambda: _services(found)))
    return Engines()


async def _ask(python: workers.Python, folder: Path) -> bytes:
    workers.place_worker(__package__, _WORKER, folder)
    names = ",".join(engine.package for engine in ENGINES), ",".join(FALLBACK_VARIABLES)
    command, log = python.command(_WORKER, *names), folder / "engines.log"
    process = await workers.start(command, folder, child_environment(), log, talk=True)
    try:
        output, _ = await within(_PATIENCE, process.communicate())
    finally:
        await workers.stop(process)
    return output.strip().rpartition(b"\n")[2]


def _services(found: Engines) -> tuple[int, ...]:
    return tuple(
        port
        for engine in ENGINES
        if engine.package in found.versions
        for port in services_among([(p.first, p.last) for p in engine.ports], engine.package)
    )[:64]
