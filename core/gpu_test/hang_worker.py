"""A job whose two ranks share a GPU, and hang on purpose: each waits in another group."""

import os
import signal

import torch
import torch.distributed as dist

if __name__ == "__main__":
    signal.alarm(600)  # in case unhang is killed
    os.environ["NCCL_HOSTID"] = f"unhang-{os.environ['LOCAL_RANK']}"
    torch.cuda.set_device(0)
    dist.init_process_group("nccl")
    groups = [dist.group.WORLD, dist.new_group()]
    values = torch.ones(1024, device="cuda")
    for group in groups:
        dist.all_reduce(values, group=group)
        values.sum().item()
    open("connected", "w").close()
    dist.all_reduce(values, group=groups[dist.get_rank()])
    values.sum().item()
