"""Notes a process that trains outside the world that its launcher planned."""

from __future__ import annotations

import os
import sys
from typing import Any

from .rank import Rank, caller

_outsider: Rank | None = None


def note_first_backward_pass(rank: Rank | None, at_start: Any) -> None:
    global _outsider
    launched = at_start[0]
    planned = int(launched.get("WORLD_SIZE", 1))
    if _uses_rpc():
        return
    if rank is None and planned > 1:
        number = int(launched["RANK"]) if "RANK" in launched else None
        _outsider = Rank(at_start, stage="before", rank=number, trains_alone=caller())
    elif rank and planned > 1:
        # A WORLD_SIZE that no launcher has set may be left over from another job.
        by_launcher = "LOCAL_RANK" in launched or "LOCAL_WORLD_SIZE" in launched
        size = rank.state["world_size"]
        if (by_launcher and size < planned) or (size > 1 and _accelerate_processes() == 1):
            rank.note(trains_alone=caller())


def _uses_rpc() -> bool:
    """`init_rpc` joins a world without a process group."""
    rpc = sys.modules.get("torch.distributed.rpc")
    return bool(getattr(rpc, "_is_current_rpc_agent_set", bool)())


def _accelerate_processes() -> Any:
    """With no GPU, Accelerate joins the world and then does not use it. So does Trainer."""
    module = sys.modules.get("accelerate.state")
    return module and module.PartialState._shared_state.get("num_processes")


def withdraw() -> None:
    """The process calls init after all."""
    if _outsider and _outsider.pid == os.getpid():
        _outsider.note(trains_alone="")
        _outsider.end()
