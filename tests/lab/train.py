"""An ordinary DDP script, which knows nothing of unhang."""

import json
import os
import sys

import torch
import torch.distributed as dist

print("imported", flush=True)
backend = os.environ.get("TRAIN_BACKEND", "gloo")
if backend == "nccl":
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
device = "cuda" if backend == "nccl" else "cpu"
dist.init_process_group(backend)
values = torch.ones(50_000, device=device)
dist.all_reduce(values)
print("connected", values[0].item(), flush=True)

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(5):
    optimizer.zero_grad()
    model(torch.randn(8, 64, device=device)).square().mean().backward()
    optimizer.step()

rank, world = dist.get_rank(), dist.get_world_size()
print(f"rank {rank} trained in a world of {world} with {json.dumps(sys.argv[1:])}", flush=True)
dist.barrier()
dist.destroy_process_group()
