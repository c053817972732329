"""An ordinary DDP script, which knows nothing of unhang."""

import json
import sys

import torch
import torch.distributed as dist

print("imported", flush=True)
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(50_000))
print("connected", flush=True)

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(5):
    optimizer.zero_grad()
    model(torch.randn(8, 64)).square().mean().backward()
    optimizer.step()

rank, world = dist.get_rank(), dist.get_world_size()
print(f"rank {rank} trained in a world of {world} with {json.dumps(sys.argv[1:])}", flush=True)
dist.barrier()
dist.destroy_process_group()
