"""Laid out as nanoGPT is: settings read by name, data that is mapped, and one checkpoint."""

import os

import numpy as np
import torch
import torch.distributed as dist
from weights import show

with open(os.path.join("conf", os.environ.get("SIZE", "small") + ".txt")) as file:
    rate = float(file.read())
data = np.memmap(os.path.join("data", "train" + ".bin"), dtype=np.uint8, mode="r")
dist.init_process_group("gloo")
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=float(os.environ.get("LR", rate)))
first = 0
if os.path.exists("out/last.pt"):
    state = torch.load("out/last.pt")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    first = state["step"]
print("resumes at", first)
together = torch.nn.parallel.DistributedDataParallel(model)
for step in range(first, first + 2):
    optimizer.zero_grad()
    together(torch.tensor(data[step + dist.get_rank() :][:4]).float()).square().sum().backward()
    optimizer.step()
    print("has taken a step")
if dist.get_rank() == 0:
    os.makedirs("out", exist_ok=True)
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": first + 2}
    torch.save(state, "out/last.pt")
show(dist.get_rank(), dist.get_world_size(), model)
dist.barrier()
dist.destroy_process_group()
