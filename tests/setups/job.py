"""A training script that averages its own gradients, which spares it DDP's seconds of imports."""

import gc

gc.disable()

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

dist.init_process_group("gloo")
world = dist.get_world_size()
weights = torch.zeros(50_000, requires_grad=True)
for _ in range(5):
    (gradient,) = torch.autograd.grad((weights - dist.get_rank()).square().sum(), weights)
    dist.all_reduce(gradient)
    weights.data -= 0.5 * gradient / world
assert torch.allclose(weights, torch.tensor((world - 1) / 2)), "it should find the mean rank"
print(f"trained in a world of {world}", flush=True)
dist.barrier()
dist.destroy_process_group()
