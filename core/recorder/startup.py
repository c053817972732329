"""The hook calls this in every Python process of a watched job, so it imports little."""

from __future__ import annotations

import os
import time

from . import uses

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any, Callable

_HOOKED = {
    "torch.distributed.distributed_c10d": "hook_c10d",
    "torch.distributed": "hook_distributed",
    "torch.distributed.elastic.agent.server.api": "hook_agent",
    "torch.multiprocessing.spawn": "hook_spawn",
    "torch.nn.parallel.distributed": "hook_ddp",
    "torch.utils.data.dataloader": "hook_loader",
    "torch._dynamo.skipfiles": "hook_dynamo",
    "torch._dynamo.trace_rules": "hook_dynamo",
}
AT_START = dict(os.environ), time.perf_counter()


def start(after_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    for name in _HOOKED:
        after_import(name, _hook)
    if uses.start():
        after_import("torch.serialization", uses.hook_serialization)
        after_import("safetensors", uses.hook_safetensors)
        after_import("torch._dynamo.output_graph", uses.hook_tracing)


def _hook(module: Any) -> None:
    from . import hooks

    getattr(hooks, _HOOKED[module.__name__])(module, AT_START)
