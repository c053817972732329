"""A job whose steps take as long as its one argument says, in JSON."""

import itertools
import json
import random
import statistics
import sys
import time

import torch
import torch.distributed as dist


class Batches(torch.utils.data.Dataset):
    def __init__(self, count, seconds):
        self.count, self.seconds = count, seconds

    def __len__(self):
        return self.count

    def __getitem__(self, _):
        time.sleep(self.seconds)
        return torch.randn(64)


def train(work, steps, kind="ddp", loading=(0, 0), jitter=0, width=64, warm_up=0, checkpoints=0):
    """`work` and `loading` are each rank's seconds. Returns the median time of a step."""
    rank, ends = dist.get_rank(), []
    torch.set_num_threads(1)

    def compute(share):
        time.sleep(share * work[rank] * random.lognormvariate(0, jitter))

    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, width))
    trained = torch.nn.parallel.DistributedDataParallel(model) if kind == "ddp" else model
    model[1].weight.register_hook(lambda _: compute(0.6))
    for step, batch in enumerate(torch.utils.data.DataLoader(Batches(steps, loading[rank]))):
        compute(1 if kind == "calls" else 0.4)
        dist.all_reduce(batch) if kind == "calls" else trained(batch).sum().backward()
        for parameter in model.parameters() if kind == "by hand" else ():
            dist.all_reduce(parameter.grad)
        if rank == 1 and step < warm_up:
            compute(4)
        if rank == 0 and checkpoints and step % checkpoints == 0:
            compute(10)
        ends.append(time.monotonic())
    return statistics.median(b - a for a, b in itertools.pairwise(ends))


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train(**json.loads(sys.argv[1]))
    dist.destroy_process_group()
