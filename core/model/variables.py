"""The distributed settings: the only variables that are collected, shown or sent."""

from collections.abc import Mapping

from ..agent.engines import ADDRESS_VARIABLES

MAX_VALUE_LENGTH = 1000

RENDEZVOUS = ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "RANK")

FROM_LAUNCHER = (*RENDEZVOUS, "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK", "GROUP_RANK")
"""What a launcher sets for each rank."""

HIDING = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
"""Each lists the GPUs that a program sees. Only ROCm reads the first two."""

TUNING = (
    "GLOO_SOCKET_IFNAME",
    "GLOO_DEVICE_TRANSPORT",
    "USE_LIBUV",
    "TORCH_GLOO_LAZY_INIT",
    "TORCH_DISTRIBUTED_DEBUG",
    "TORCHELASTIC_USE_AGENT_STORE",
    *HIDING,
    "CUDA_DEVICE_ORDER",
    "NCCL_SOCKET_IFNAME",
    "NCCL_SOCKET_FAMILY",
    "NCCL_COMM_ID",
    "NCCL_HOSTID",
    "NCCL_NET",
    "NCCL_DEBUG",
    "NCCL_IB_DISABLE",
    "NCCL_IB_HCA",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_SHM_DISABLE",
    "NCCL_IB_GID_INDEX",
    "NCCL_CUMEM_ENABLE",
    "NCCL_CUMEM_HOST_ENABLE",
    "NCCL_NVLS_ENABLE",
    "NCCL_ALGO",
    "NCCL_PROTO",
    "NCCL_BUFFSIZE",
    *ADDRESS_VARIABLES,
)
"""What a plan may set or clear. None of these names a file or a program."""

DEBUG_LEVELS = ("OFF", "INFO", "DETAIL")

KNOWN = (*FROM_LAUNCHER, *TUNING)

OF_NCCL = tuple(name for name in TUNING if name.startswith("NCCL_"))
"""These can also come from NCCL's configuration files."""

SET_WHEN_EMPTY = (*HIDING, *OF_NCCL)
"""An empty list hides every GPU, and an empty variable of NCCL's overrides its files."""


def without_settings(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in KNOWN}
