"""ZeRO stage 2: rank 0 writes the model, and each rank its part of the optimizer."""

import deepspeed
import torch
from weights import show

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # or it compiles for minutes
deepspeed.init_distributed("gloo")
model = torch.nn.Linear(4, 4)
settings = {"train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": 2}}
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
engine = deepspeed.initialize(model=model, optimizer=optimizer, config=settings)[0]
engine.load_checkpoint("checkpoints")
print("resumes at", engine.global_steps)
for _ in range(2):
    engine.backward(engine(torch.randn(2, 4)).square().sum())
    engine.step()
engine.save_checkpoint("checkpoints")
show(engine.global_rank, engine.world_size, model)
torch.distributed.barrier()
