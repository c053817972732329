"""A job whose steps take as long as its one argument says, in JSON. Rank 0 prints their median."""

import itertools
import json
import random
import statistics
import sys
import time

import torch
import torch.distributed as dist

told = json.loads(sys.argv[1])
dist.init_process_group("gloo")
rank, kind = dist.get_rank(), told.get("kind", "ddp")
torch.set_num_threads(1)


def work(share, seconds=told["work"][rank]):
    time.sleep(share * seconds * random.lognormvariate(0, told.get("jitter", 0)))


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return told["steps"]

    def __getitem__(self, _):
        work(1, told.get("loading", (0, 0))[rank])
        return torch.randn(64)


model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, told.get("width", 64)))
trained = torch.nn.parallel.DistributedDataParallel(model) if kind == "ddp" else model
model[1].weight.register_hook(lambda _: work(0.6))
ends = []
for step, batch in enumerate(torch.utils.data.DataLoader(Batches())):
    work(1 if kind == "calls" else 0.4)
    if kind == "calls":
        dist.all_reduce(batch)
    else:
        trained(batch).sum().backward()
    for parameter in model.parameters() if kind == "by hand" else ():
        dist.all_reduce(parameter.grad)
    if rank == 1 and step < told.get("warm_up", 0):
        work(4)
    if rank == 0 and told.get("checkpoints") and step % told["checkpoints"] == 0:
        work(10)
    ends.append(time.monotonic())
if rank == 0:
    print("median step", statistics.median(b - a for a, b in itertools.pairwise(ends)))
dist.destroy_process_group()
