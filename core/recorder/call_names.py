"""The calls in which a rank can wait for others. Reports store these names, so they are fixed."""

DDP_SETUP = "DDP set-up"
DDP_BROADCAST = "DDP broadcast"
DDP_FORWARD = "DDP forward"
DDP_BACKWARD = "DDP backward"
NEW_GROUP = "new_group"
MONITORED_BARRIER = "monitored_barrier"
BARRIERS = ("barrier", "monitored_barrier")

COLLECTIVES = (
    "_all_gather_base", "_reduce_scatter_base", "all_gather", "all_gather_coalesced",
    "all_gather_into_tensor", "all_gather_object", "all_gather_single", "all_reduce",
    "all_reduce_coalesced", "all_to_all", "all_to_all_single", "barrier", "broadcast",
    "broadcast_object_list", "gather", "gather_object", "monitored_barrier", "reduce",
    "reduce_scatter", "reduce_scatter_single", "reduce_scatter_tensor", "scatter",
    "scatter_object_list",
)  # fmt: skip
POINT_TO_POINT = ("send", "isend", "send_object_list", "recv", "irecv", "recv_object_list")
