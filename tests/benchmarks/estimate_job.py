"""The job of the estimate's benchmark: times each model's step without DDP, and with it."""

import copy
import json
import statistics
import sys
import time

import torch
import torch.distributed as dist

WARM_UP_STEPS, STEPS = 2, 3
"""DDP settles its buckets in the second step."""


def compare(layers, width, batch):
    """The two kinds of step take turns, so that a change in the machine's load hits both."""
    blocks = [(torch.nn.Linear(width, width), torch.nn.Tanh()) for _ in range(layers)]
    plain = torch.nn.Sequential(*(part for block in blocks for part in block))
    twin = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(plain))
    inputs = torch.randn(batch, width)
    times = {plain: [], twin: []}
    optimizers = {model: torch.optim.SGD(model.parameters(), lr=0.01) for model in times}
    for _ in range(WARM_UP_STEPS + STEPS):
        for model, optimizer in optimizers.items():
            dist.barrier()
            began = time.perf_counter()
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
            times[model].append(time.perf_counter() - began)
    medians = torch.tensor([statistics.median(each[WARM_UP_STEPS:]) for each in times.values()])
    dist.all_reduce(medians, dist.ReduceOp.MAX)
    parameters = sum(parameter.numel() for parameter in plain.parameters())
    return {"parameters": parameters, "alone": medians[0].item(), "across": medians[1].item()}


if __name__ == "__main__":
    dist.init_process_group("gloo")
    for name, shape in json.loads(sys.argv[1]).items():
        print(json.dumps({"name": name, **compare(*shape)}), flush=True)
    dist.destroy_process_group()
