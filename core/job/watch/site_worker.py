"""Runs as `sitecustomize` in every Python process of a watched job.

It only waits for torch to be imported, and hands over to the `sitecustomize` that it hides.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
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


class _Loader:
    def __init__(self, loader: Any, finder: _Finder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        with contextlib.suppress(Exception):  # an unknown torch runs unwatched
            hooks = __import__("_unhang.recorder.hooks", fromlist=["*"])
            getattr(hooks, _HOOKED[module.__name__])(module, self._finder.at_start)


class _Finder:
    def __init__(self) -> None:
        self.at_start = (dict(os.environ), time.perf_counter())

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _HOOKED:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                spec.loader = _Loader(spec.loader, self)
                return spec
        return None


def _start() -> None:
    if "_unhang" not in sys.modules:  # of nested watches, the innermost records
        __import__("_unhang")  # while its folder is still on the path
        sys.meta_path.insert(0, _Finder())
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    _start()
