"""Wrappers that note the entry to and exit from each collective. They never change a result."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import threading
import weakref
from typing import Any, Callable, Optional, Tuple

from .groups import MAX_LISTED_RANKS, digest, group_of, groups_made
from .rank import Rank
from .record import Call

Described = Optional[Tuple[str, str, Tuple[int, ...], str, int]]
"""The kind, stream, ranks, detail and tag of a call; None for one that waits for nobody."""
Describe = Callable[[Rank, "dict[str, Any]"], Described]


class _Thread(threading.local):
    inside = False


current: Rank | None = None
_thread = _Thread()
_works: weakref.WeakKeyDictionary[Any, tuple[str, Any, int]] = weakref.WeakKeyDictionary()


def active() -> Rank | None:
    """This process's record."""
    rank = current
    return rank if rank and rank.is_active else None


def _leave_to_the_parent() -> None:
    if current:
        current.is_active = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_the_parent)


def collective(rank: Rank, arguments: dict[str, Any]) -> Described:
    stream, ranks = group_of(arguments.get("group"))
    return "async" if arguments.get("async_op") else "call", stream, ranks, "", 0


def sized_collective(rank: Rank, arguments: dict[str, Any]) -> Described:
    """For the collectives whose tensor must have the same size on every rank."""
    stream, ranks = group_of(arguments.get("group"))
    tensor = arguments["tensor"]
    rank.note_gpu(tensor)
    detail = "sparse" if tensor.is_sparse else f"{tensor.numel() * tensor.element_size()} bytes"
    if len(arguments) == 1:  # the usual call, for which there is no more to work out
        return "call", stream, ranks, detail, 0
    role = "src" if "src" in arguments or "group_src" in arguments else "dst"
    root = _peer(arguments, role, ranks)
    if root is not None:
        detail += f", root {root}"
    return "async" if arguments.get("async_op") else "call", stream, ranks, detail, 0


def gathering(rank: Rank, arguments: dict[str, Any]) -> Described:
    """NCCL lets the parts differ, but the ranks must still agree on the size of the whole."""
    stream, ranks = group_of(arguments.get("group"))
    outputs = (arguments.get(name) for name in ("output_tensor", "output"))
    parts = arguments.get("tensor_list") or [tensor for tensor in outputs if tensor is not None]
    detail = f"{sum(part.numel() * part.element_size() for part in parts)} bytes in all"
    return "async" if arguments.get("async_op") else "call", stream, ranks, detail, 0


def _peer(arguments: dict[str, Any], name: str, ranks: tuple[int, ...]) -> int | None:
    if arguments.get(name) is not None:
        return int(arguments[name])
    place = arguments.get("group_" + name)
    return None if place is None else ranks[place] if ranks else int(place)


def point_to_point(name: str) -> Describe:
    kind = "async" if name.startswith("i") else "call"
    sends = "send" in name

    def describe(rank: Rank, arguments: dict[str, Any]) -> Described:
        stream, ranks = group_of(arguments.get("group"))
        me, peer = rank.state["rank"], _peer(arguments, "dst" if sends else "src", ranks)
        tag = int(arguments.get("tag", 0))
        detail = f"tag {tag}" if tag else ""
        if peer is None:
            return kind, f"{stream} any>{me}", ranks, detail, tag
        pair = (me, peer) if sends else (peer, me)
        return kind, f"{stream} {pair[0]}>{pair[1]}", pair, detail, tag

    return describe


def new_group(rank: Rank, arguments: dict[str, Any]) -> Described:
    given = arguments.get("ranks")
    if given is not None and not isinstance(given, (list, tuple, range)):
        return None  # reading an iterator would use it up
    ranks = tuple(sorted(map(int, range(rank.state["world_size"]) if given is None else given)))
    number = 0 if arguments.get("use_local_synchronization") else groups_made()
    return "span", f"new {digest(ranks)}", ranks[:MAX_LISTED_RANKS], "", number


def recorded(function: Any, name: str, describe: Describe, parameters: Any = None) -> Any:
    parameters = parameters or tuple(inspect.signature(function).parameters)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        rank = current
        if rank is None or not rank.is_active or _thread.inside:
            return function(*args, **kwargs)
        try:
            named = {parameters[0]: args[0]} if len(args) == 1 else dict(zip(parameters, args))
            described = describe(rank, {**named, **kwargs} if kwargs else named)
        except Exception:  # not a member of the group, or arguments that torch will refuse
            described = None
        if described is None:
            return function(*args, **kwargs)
        kind, stream, _, _, tag = described
        turn = rank.next_turn((stream, tag) if tag and kind != "span" else stream)
        result = _run(rank, rank.enter(name, described, turn), kind, function, args, kwargs)
        if kind == "async":
            with contextlib.suppress(TypeError):
                _works[result] = name, described, turn
        return result

    return wrapper


def recorded_wait(function: Any) -> Any:
    @functools.wraps(function)
    def wait(work: Any, *args: Any, **kwargs: Any) -> Any:
        begun = None if _thread.inside else _works.pop(work, None)
        rank = begun and active()
        if not begun or not rank:
            return function(work, *args, **kwargs)
        name, described, turn = begun
        call = rank.enter(f"wait for {name}", ("wait", *described[1:]), turn)
        return _run(rank, call, "wait", function, (work, *args), kwargs)

    return wait


def _run(rank: Rank, call: Call, kind: str, function: Any, args: Any, kwargs: Any) -> Any:
    # A collective that is built from others counts once. Those inside a span count by themselves.
    _thread.inside = kind != "span"
    failed = True
    try:
        result = function(*args, **kwargs)
        failed = False
        return result
    finally:
        _thread.inside = False
        rank.leave(call, failed)
