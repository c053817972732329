"""Runs as `sitecustomize` in every Python process of a job.

It waits for torch to be imported, and hands over to the `sitecustomize` that it hides.
"""

from __future__ import annotations

import contextlib
import os
import sys

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any, Callable

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_ADAPTERS = {
    "torch.distributed.distributed_c10d": ("in_rank", "adapt_c10d"),
    "torch.distributed.rendezvous": ("in_rank", "adapt_rendezvous"),
    "torch.distributed.rpc": ("in_rank", "adapt_rpc"),
    "accelerate.state": ("in_rank", "adapt_accelerate"),
    "lightning.fabric": ("in_rank", "note_lightning"),
    "lightning_fabric": ("in_rank", "note_lightning"),
    "pytorch_lightning.trainer": ("in_rank", "note_lightning"),
    "torch.distributed.elastic.multiprocessing.api": ("in_torchrun", "adapt_ranks"),
    "torch.distributed.elastic.agent.server.api": ("in_torchrun", "adapt_waits"),
}


class _Loader:
    def __init__(self, loader: Any, callbacks: list[Callable[[Any], None]]) -> None:
        self._loader, self._callbacks = loader, callbacks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in self._callbacks:
            with contextlib.suppress(Exception):  # an unknown torch runs as it is
                callback(module)


class _Finder:
    def __init__(self) -> None:
        self._callbacks: dict[str, list[Callable[[Any], None]]] = {}

    def after_import(self, name: str, callback: Callable[[Any], None]) -> None:
        self._callbacks.setdefault(name, []).append(callback)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._callbacks:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                spec.loader = _Loader(spec.loader, self._callbacks[name])
                return spec
        return None


def _load(folder: str, name: str) -> Any:
    sys.path.append(folder)
    try:
        return __import__(name, fromlist=["*"])
    finally:
        sys.path.remove(folder)


def _adapt(module: Any) -> None:
    file, function = _ADAPTERS[module.__name__]
    getattr(_load(_FOLDER, f"_job_agent.{file}"), function)(module)


def _start() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    for name in _ADAPTERS:
        finder.after_import(name, _adapt)
    with contextlib.suppress(OSError):  # `notes` would import typing
        open(os.path.join(_FOLDER, f"note_hooked_{int('RANK' in os.environ)}"), "w").close()
    with contextlib.suppress(Exception):
        if os.name == "nt":
            _load(_FOLDER, "_job_agent.windows_signals").listen(_FOLDER)
        _load(os.environ["UNHANG_RECORDS"], "_unhang.recorder.startup").start(finder.after_import)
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
