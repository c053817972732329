"""Names for process groups that are the same on each of their ranks."""

from __future__ import annotations

import sys
import weakref
import zlib
from typing import Any, Tuple

MAX_LISTED_RANKS = 64

Group = Tuple[str, Tuple[int, ...]]
"""A stream's name, and the ranks. Those of the whole world are not listed."""

_known: weakref.WeakKeyDictionary[Any, Group] = weakref.WeakKeyDictionary()


def c10d() -> Any:
    return sys.modules["torch.distributed.distributed_c10d"]


def _table(name: str) -> Any:
    world = getattr(c10d(), "_world", None)
    return getattr(world, name) if world else getattr(c10d(), "_" + name)


def group_of(group: Any) -> Group:
    if group is None or group is c10d().GroupMember.WORLD:
        return "world", ()
    if group not in _known:
        ranks, name = tuple(_table("pg_group_ranks")[group]), _table("pg_names")[group]
        _known[group] = f"group {name[:64]} {digest(ranks)}", ranks[:MAX_LISTED_RANKS]
    return _known[group]


def groups_by_name() -> dict[str, Group]:
    return {name: group_of(group) for group, name in list(_table("pg_names").items())}


def groups_made() -> int:
    """Torch names a new group by this number, so it must be the same on all ranks."""
    return int(_table("group_count"))


def digest(ranks: tuple[int, ...]) -> int:
    return zlib.crc32(repr(sorted(ranks)).encode())
