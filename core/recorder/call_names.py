"""The calls in which a rank can wait for others. Reports store these names, so they are fixed."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

DDP_SETUP = "DDP set-up"
DDP_BROADCAST = "DDP broadcast"
DDP_FORWARD = "DDP forward"
DDP_BACKWARD = "DDP backward"
TIMED_STEPS = 200
"""After so many, DDP's passes are left to the flight recorder, and cost nothing."""
NEW_GROUP = "new_group"
MONITORED_BARRIER = "monitored_barrier"
BARRIERS = ("barrier", "monitored_barrier")


class Collective(NamedTuple):
    parameters: str = ""
    """Those of the function in torch.distributed, in order, as far as the group."""
    equal: str = ""
    """The tensors that must have one size and type on all ranks: "input", "output" or none."""
    also: tuple[str, ...] = ()
    """Its other names: in other releases, in the flight recorder and in NCCL's watchdog."""


TABLE = {
    "all_gather": Collective("output input group", "input"),
    "all_gather_coalesced": Collective("output input group"),
    "all_gather_into_tensor": Collective(
        "output input group", "input", ("_all_gather_base", "all_gather_single")
    ),
    "all_gather_object": Collective("output input group"),
    "all_reduce": Collective("tensor op group", "input"),
    "all_reduce_coalesced": Collective("input op group", "input"),
    "all_to_all": Collective("output input group"),
    "all_to_all_single": Collective("output input output_sizes input_sizes group"),
    "barrier": Collective("group", "", ("all_reduce_barrier",)),
    "broadcast": Collective("tensor src group", "input"),
    "broadcast_object_list": Collective("objects src group"),
    "gather": Collective("tensor output dst group", "input"),
    "gather_object": Collective("object output dst group"),
    "monitored_barrier": Collective("group"),
    "reduce": Collective("tensor dst op group", "input"),
    "reduce_scatter": Collective("output input op group", "input"),
    "reduce_scatter_tensor": Collective(
        "output input op group", "input", ("_reduce_scatter_base", "reduce_scatter_single")
    ),
    "scatter": Collective("tensor input src group", "output"),
    "scatter_object_list": Collective("output input src group"),
}
COLLECTIVES = tuple(name for usual, row in TABLE.items() for name in (usual, *row.also))
POINT_TO_POINT = ("send", "isend", "send_object_list", "recv", "irecv", "recv_object_list")

_USUAL = {n.replace("_", ""): usual for usual, row in TABLE.items() for n in (usual, *row.also)}
_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Short": 2}
_BYTES.update(Byte=1, Char=1, Bool=1)


def usual_name(name: str) -> str:
    """The same for every spelling of a call, such as the watchdog's ALLREDUCE."""
    return _USUAL.get(name.lower().replace("_", ""), name)


def equal_side(name: str) -> str:
    return TABLE.get(usual_name(name), Collective()).equal


def size_and_type(name: str, entry: dict[str, Any]) -> tuple[str, str]:
    """What the ranks must agree on in an entry of the flight recorder. Empty if it is not known."""
    side = equal_side(name)
    shapes, types = entry.get(f"{side}_sizes", ()), entry.get(f"{side}_dtypes", ())
    size = sum(math.prod(shape) * _BYTES.get(kind, 0) for shape, kind in zip(shapes, types))
    return (f"{size} bytes", types[0]) if size else ("", "")
