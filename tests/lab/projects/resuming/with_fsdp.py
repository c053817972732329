"""Each rank writes its own shard of the checkpoint."""

import os

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from weights import show

dist.init_process_group("gloo")
torch.manual_seed(0)
model = fully_shard(torch.nn.Linear(4, 4), mesh=dist.init_device_mesh("cpu", (2,)))
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)


def state():
    return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))


first = max(map(int, os.listdir("shards"))) if os.path.isdir("shards") else 0
if first:
    dcp.load(saved := state(), checkpoint_id=f"shards/{first}")
    set_state_dict(
        model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
    )
print("resumes at", first)
for _ in range(2):
    optimizer.zero_grad()
    model(torch.randn(2, 4) + dist.get_rank()).square().sum().backward()
    optimizer.step()
dcp.save(state(), checkpoint_id=f"shards/{first + 2}")
model.unshard()
show(dist.get_rank(), dist.get_world_size(), model)
dist.barrier()
dist.destroy_process_group()
