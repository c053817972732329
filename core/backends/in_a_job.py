"""How the backends behave in a user's job, which can give any text as the backend's name."""

THREADS = ("pt_gloo", "pt_nccl")
"""How the names start of the threads that a process has once its group has formed."""
SPINNING_THREADS = ("pt_nccl", "cuda-EvtHandlr")
"""A process with one of these uses the processor while it waits. From torch 2.15, NCCL's threads
have no names, so the second, which is CUDA's own, stands for them."""


def requires_gpu(backend: str) -> bool:
    return "nccl" in backend.lower()


def may_share_gpu(backend: str) -> bool:
    return backend == "gloo"
