"""In a rank: notes which world it joins, and applies what the plan cannot say in a variable."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
from typing import Any, Iterator

from . import notes, waiting
from .notes import OWN

_PLANNED_WORLD, _PLANNED_PORT = os.environ.get("WORLD_SIZE"), os.environ.get("MASTER_PORT")
_AGENT_STORE = "TORCHELASTIC_USE_AGENT_STORE"


def _local_ranks() -> int:
    spawned = os.environ.get("UNHANG_SPAWNED", "").partition(" ")[2]
    with contextlib.suppress(ValueError):
        return max(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), int(spawned or 1))
    return 1


@contextlib.contextmanager
def _joining(world_size: object) -> Iterator[None]:
    """Only the world that the launcher has planned is sure to need every machine."""
    pid, ranks = os.getpid(), _local_ranks()
    OWN.add(notes.RANK, pid)
    if world_size in (None, -1):
        world_size = os.environ.get("WORLD_SIZE")
    fits_here = str(world_size) in map(str, range(1, ranks + 1))
    if not fits_here and _PLANNED_WORLD in (None, str(world_size)):
        OWN.add(notes.JOINING, pid, ranks)
    try:
        yield
    finally:
        OWN.remove(notes.JOINING, pid, ranks)


@functools.lru_cache(None)
def _follow(pid: int) -> None:
    """Once in each process that has joined a world."""

    def note_last_line() -> None:
        if not hasattr(sys, "last_value"):
            OWN.add(notes.LAST_LINE, os.getpid())

    atexit.register(note_last_line)
    waiting.start(_local_ranks())


def adapt_c10d(c10d: Any) -> None:
    OWN.add(notes.USES_TORCH)
    function = c10d.init_process_group

    @functools.wraps(function)
    def init_process_group(*args: Any, **kwargs: Any) -> Any:
        with _joining(kwargs.get("world_size", args[3] if args[3:] else None)):
            result = function(*args, **kwargs)
        with contextlib.suppress(Exception):
            OWN.add(notes.WORLD, c10d.get_world_size())
            _follow(os.getpid())
            _tell_of_backend(c10d.get_backend())
        return result

    c10d.init_process_group = init_process_group
    if "UNHANG_GLOO_ADDRESS" in os.environ:
        _pin(c10d.ProcessGroupGloo, os.environ["UNHANG_GLOO_ADDRESS"])


def adapt_rendezvous(rendezvous: Any) -> None:
    """At a port of the job's own choice torchrun has no store, and all ranks would wait for it."""
    function = rendezvous._create_c10d_store

    @functools.wraps(function)
    def create_store(hostname: str, port: int, *args: Any, **kwargs: Any) -> Any:
        if os.environ.get(_AGENT_STORE) != "True" or str(port) == _PLANNED_PORT:
            return function(hostname, port, *args, **kwargs)
        os.environ[_AGENT_STORE] = "False"
        try:
            return function(hostname, port, *args, **kwargs)
        finally:
            os.environ[_AGENT_STORE] = "True"

    if "UNHANG_BACKEND" in os.environ:  # under a launch script, and not where it is only watched
        rendezvous._create_c10d_store = create_store


def adapt_rpc(rpc: Any) -> None:
    function = rpc.init_rpc

    @functools.wraps(function)
    def init_rpc(*args: Any, **kwargs: Any) -> Any:
        with _joining(kwargs.get("world_size", args[3] if args[3:] else None)):
            result = function(*args, **kwargs)
        with contextlib.suppress(Exception):
            OWN.add(notes.WORLD, len(rpc.api._get_current_rpc_agent().get_worker_infos()))
        return result

    rpc.init_rpc = init_rpc


def _tell_of_backend(used: str) -> None:
    tested = os.environ.get("UNHANG_BACKEND", used)
    if used in ("gloo", "nccl") and used != tested and os.environ.get("LOCAL_RANK", "0") == "0":
        text = f"The job uses {used}, but the checkup tested {tested}."
        print("unhang:", text, "Every machine must use the same backend.", file=sys.stderr)


def _pin(gloo: Any, address: str) -> None:
    """No variable of torch gives gloo an address."""
    plain = gloo.__init__

    def pinned(
        group: Any, store: Any, rank: int, size: int, timeout: Any = None, options: Any = None
    ) -> None:
        if isinstance(timeout, gloo._Options):
            options = timeout
        elif options is None:
            options = gloo._Options()
            options._devices = [gloo.create_device(hostname=address)]
            options._timeout = timeout or options._timeout
        plain(group, store, rank, size, options)

    gloo.__init__ = pinned


def adapt_accelerate(_: Any) -> None:
    """With no GPU and without this variable, each rank would train alone."""
    torch = sys.modules["torch"]
    planned = os.environ.get("UNHANG_BACKEND") == "gloo" and os.environ["WORLD_SIZE"] != "1"
    if planned and not getattr(torch, "accelerator", torch.cuda).device_count():
        os.environ["ACCELERATE_USE_CPU"] = "true"


def note_lightning(_: Any) -> None:
    OWN.add(notes.USES_LIGHTNING)
