"""Notes how a process enters its process group, and how it leaves."""

from __future__ import annotations

import atexit
import contextlib
import functools
import inspect
import multiprocessing.process
import os
import sys
from typing import Any
from urllib.parse import parse_qsl, urlparse

from . import alone, calls
from .rank import Rank, now

SPAWNED = "UNHANG_SPAWNED"
"""Tells the children of `mp.spawn` their parent's id and their number."""


def _number(*candidates: Any) -> int | None:
    for candidate in candidates:
        with contextlib.suppress(TypeError, ValueError):
            if int(candidate) != -1 and abs(int(candidate)) < 2**31:
                return int(candidate)
    return None


def _spawned() -> int:
    parent = multiprocessing.parent_process()
    spawner, _, count = os.environ.get(SPAWNED, "").partition(" ")
    return int(count) if parent and str(parent.pid) == spawner else 0


def _meeting(arguments: dict[str, Any]) -> dict[str, Any]:
    """The settings that torch will use: arguments first, then variables."""
    store = arguments.get("store")
    url = urlparse(arguments.get("init_method") or "env://")
    query = dict(parse_qsl(url.query))
    variables = os.environ if url.scheme == "env" and store is None else {}
    found: dict[str, Any] = {
        name: _number(arguments.get(name), query.get(name), variables.get(name.upper()))
        for name in ("rank", "world_size")
    }
    if store is not None:
        return {**found, "meeting": "the script's own store"}
    if url.scheme == "env":
        address, port = variables.get("MASTER_ADDR", ""), _number(variables.get("MASTER_PORT"))
        return {**found, "address": address[:256], "port": port}
    if url.scheme == "tcp":
        return {**found, "address": (url.hostname or "")[:256], "port": url.port}
    return {**found, "meeting": f"{url.scheme}://{url.path}"[:1000]}


def _buffered() -> bool:
    return not any(getattr(sys.stdout, n, True) for n in ("line_buffering", "write_through"))


def _join(rank: Rank, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        result = function(*args, **kwargs)
    except BaseException as error:
        rank.end(error)
        raise
    rank.note(stage="ready", ready=now())
    return result


def recorded_init(c10d: Any, at_start: Any) -> Any:
    function = c10d.init_process_group
    parameters = tuple(inspect.signature(function).parameters)

    @functools.wraps(function)
    def init_process_group(*args: Any, **kwargs: Any) -> Any:
        rank = None
        with contextlib.suppress(Exception):
            arguments = dict(zip(parameters, args), **kwargs)
            backend = str(arguments.get("backend") or "").lower()[:64]
            if not c10d.is_initialized() and backend != "fake":
                alone.withdraw()
                timeout = getattr(arguments.get("timeout"), "total_seconds", float)()
                settings = dict(_meeting(arguments), backend=backend, timeout=timeout)
                rank = calls.current = Rank(at_start, spawned=_spawned(), **settings)
                rank.start_sampling()
        if rank is None:
            return function(*args, **kwargs)
        result = _join(rank, function, *args, **kwargs)
        rank.note(buffered=_buffered())
        with contextlib.suppress(Exception):
            rank.note(rank=c10d.get_rank(), world_size=c10d.get_world_size())
        return result

    return init_process_group


def recorded_backend(function: Any) -> Any:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        rank = calls.active()
        if rank and "ready" not in rank.state:
            rank.note(stage="backend")
        return function(*args, **kwargs)

    return wrapper


def recorded_destroy(c10d: Any) -> Any:
    function = c10d.destroy_process_group

    @functools.wraps(function)
    def destroy_process_group(group: Any = None) -> Any:
        rank = calls.active()
        if rank and (group is None or group is c10d.GroupMember.WORLD):
            rank.note(handled=True)
            rank.end(_failure(sys.exc_info()[1]))
        return function(group)

    return destroy_process_group


def recorded_rendezvous(function: Any, at_start: Any) -> Any:
    """torchrun's meeting with the other machines, before it starts any rank."""

    @functools.wraps(function)
    def wrapper(agent: Any, workers: Any) -> Any:
        try:
            handler = workers.spec.rdzv_handler
            if handler.get_backend() == "static":
                place = {"address": handler.master_addr, "port": handler.master_port}
                place.update(rank=handler.rank, world_size=handler.world_size)
            else:
                place = {"meeting": f"torchrun's {handler.get_backend()} rendezvous"}
                place.update(world_size=handler._settings.min_nodes)
            rank = Rank(at_start, launcher=True, **place)
        except Exception:
            return function(agent, workers)
        rank.note(location="")
        result = _join(rank, function, agent, workers)
        rank.end()
        return result

    return wrapper


def _failure(error: BaseException | None) -> BaseException | None:
    if isinstance(error, SystemExit):  # mp.spawn turns an exception into an exit
        return (error.__context__ or error) if error.code else None
    return error


def note_exits(at_start: Any) -> None:
    def ended(error: BaseException | None) -> None:
        with contextlib.suppress(Exception):
            rank = calls.current
            if rank and rank.pid == os.getpid():
                if "ended" not in rank.state:
                    rank.end(error)
                elif error and not rank.state.get("error"):
                    rank.note_error(error)
                if error:
                    rank.note(handled=False)
            elif error and not rank and (_spawned() or "LOCAL_RANK" in at_start[0]):
                Rank(at_start, stage="before", rank=_number(at_start[0].get("RANK"))).end(error)

    # A forked process skips atexit, and multiprocessing keeps exceptions to itself.
    run = multiprocessing.process.BaseProcess.run

    @functools.wraps(run)
    def recorded_run(process: Any) -> None:
        try:
            run(process)
        except BaseException as error:
            ended(_failure(error))
            raise
        ended(None)

    multiprocessing.process.BaseProcess.run = recorded_run  # type: ignore[method-assign,assignment]
    atexit.register(lambda: ended(getattr(sys, "last_value", None)))
