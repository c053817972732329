"""Makes the frameworks' calls on two ranks, and notes which of them used the process group."""

import json
from pathlib import Path

import accelerate
import lightning
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torchmetrics
import transformers
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

waited, values = {}, {}


def note(name, call, *args, **named):
    before = dist.group.WORLD._get_sequence_number_for_group()
    result = call(*args, **named)
    if hasattr(result, "__enter__"):
        with result:
            pass
    waited[name] = dist.group.WORLD._get_sequence_number_for_group() > before
    return result


def method(kind, owner, name, *args, **named):
    return note(f"{kind}.{name}", getattr(owner, name), *args, **named)


def read(kind, owner, names):
    for name in names.split():
        value = getattr(owner, name)
        values[f"{kind}.{name}"] = value() if callable(value) else value


class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, _):
        method("lightning_module", self, "all_gather", batch)
        self.log("loss", 1.0, sync_dist=True, on_step=False, on_epoch=True)
        return self.layer(batch).sum()

    def on_train_epoch_end(self):
        note("lightning_trainer.callback_metrics", getattr, self.trainer, "callback_metrics")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Model(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": super().forward(x).sum()}


x = torch.ones(2, 4)
acc = accelerate.Accelerator(cpu=True)
read("accelerator", acc, "is_main_process is_local_main_process is_last_process process_index")
read("accelerator", acc, "local_process_index num_processes")
for name in (
    "wait_for_everyone",
    "main_process_first",
    "local_main_process_first",
    "check_trigger",
):
    method("accelerator", acc, name)
for name in ("gather", "gather_for_metrics", "reduce", "pad_across_processes"):
    method("accelerator", acc, name, x)
for name in ("gather", "reduce", "broadcast", "pad_across_processes"):
    method("accelerate", accelerate.utils, name, x)
for name in ("gather_object", "broadcast_object_list"):
    method("accelerate", accelerate.utils, name, [1])
net = method("accelerator", acc, "prepare", torch.nn.BatchNorm1d(4))
method("accelerator", acc, "backward", note("prepared.forward", net, x).sum())
method("accelerator", acc, "unwrap_model", net)
method("accelerator", acc, "split_between_processes", [1, 2, 3])

net = note("torch.DistributedDataParallel", DistributedDataParallel, torch.nn.BatchNorm1d(4))
note("ddp.forward", net, x)
net = note(
    "torch_distributed.fully_shard", fully_shard, Model(4, 4), mesh=init_device_mesh("cpu", (2,))
)
method("any", net.weight, "full_tensor")
whole = StateDictOptions(full_state_dict=True)
note("torch_distributed.get_model_state_dict", get_model_state_dict, net, options=whole)
for name in ("save", "load"):
    method("checkpoint", dcp, name, net.state_dict(), checkpoint_id="sharded")
note("fsdp2.forward", net, x, None)

metric = torchmetrics.SumMetric()
metric.update(1.0)
method("metric", metric, "compute")

settings = transformers.TrainingArguments("out", use_cpu=True, max_steps=1, report_to=[])
read("training_arguments", settings, "should_save should_log process_index world_size")
method("training_arguments", settings, "main_process_first")
rows = [{"x": x[0], "labels": x[0]}] * 16
trainer = transformers.Trainer(Model(4, 4), settings, train_dataset=rows, eval_dataset=rows)
read("trainer", trainer, "is_world_process_zero is_local_process_zero")
for name in ("train", "evaluate", "store_flos"):
    method("trainer", trainer, name)
method("trainer", trainer, "predict", rows)

fabric = lightning.Fabric(accelerator="cpu", strategy="ddp", devices=2)
fabric.launch()
read("fabric", fabric, "is_global_zero global_rank local_rank world_size")
method("fabric", fabric, "barrier")
for name in ("broadcast", "all_gather", "all_reduce"):
    method("fabric", fabric, name, x)
method("fabric", fabric, "setup", torch.nn.Linear(4, 1))
method("fabric", fabric, "save", "fabric.ckpt", {"x": 1})
method("fabric", fabric, "load", "fabric.ckpt")

trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=2,
    max_steps=1,
    logger=False,
    enable_progress_bar=False,
)
method("lightning_trainer", trainer, "fit", Net(), DataLoader(x))
read("lightning_trainer", trainer, "is_global_zero global_rank local_rank world_size")
method("lightning_trainer", trainer, "save_checkpoint", "trainer.ckpt")
note("lightning_trainer.log_dir", getattr, trainer, "log_dir")
method("strategy", trainer.strategy, "barrier")
method("strategy", trainer.strategy, "reduce_boolean_decision", True)

Path(f"{dist.get_rank()}.json").write_text(json.dumps([waited, values]))
dist.barrier()
dist.destroy_process_group()
