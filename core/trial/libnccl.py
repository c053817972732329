"""Asks the libnccl that the training torch loads, in processes that can be killed."""

import asyncio
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base.tasks import within
from ..model.variables import OF_NCCL, without_settings
from ..systems import workers
from ..systems.processes import child_environment

_WORKER = "nccl_worker.py"
_PATIENCE = 15.0
"""It answers at once, unless NCCL_COMM_ID has a name that is slow to look up."""


async def ask_libnccl(
    python: workers.Python, library: str, variables: Mapping[str, str], folder: Path
) -> dict[str, Any]:
    """Fields of `Torch`. Those that the library did not give are left out."""

    async def ask(name: str, settings: Mapping[str, str]) -> dict[str, Any]:
        command = python.command(_WORKER, library, f"{name}.nccl", *OF_NCCL)
        environment = {**without_settings(child_environment()), **settings}
        process = await workers.start(command, folder, environment, folder / "nccl.log", talk=True)
        try:
            output, _ = await within(_PATIENCE, process.communicate())
            return dict(json.loads(output.splitlines()[-1]))
        except (TimeoutError, ValueError, IndexError):
            return {}
        finally:
            await workers.stop(process)

    workers.place_worker(__package__, _WORKER, folder)
    # A variable hides the line of a file, which would count again if the plan unset the variable.
    current, unset = await asyncio.gather(ask("current", variables), ask("unset", {}))
    current.pop("nccl_files", None)
    unset.pop("nccl_pick", None)
    return {**unset, **current}
