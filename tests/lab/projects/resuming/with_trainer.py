"""The model comes from the Hugging Face cache, and old checkpoints are removed."""

import os

import torch
from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint
from weights import show

arguments = TrainingArguments(
    "checkpoints",
    save_steps=2,
    save_total_limit=1,
    per_device_train_batch_size=2,
    report_to=[],
    disable_tqdm=True,
)
model = AutoModelForSequenceClassification.from_pretrained("lab/tiny")
data = [{"input_ids": torch.tensor([n % 16] * 4), "labels": n % 2} for n in range(32)]
trainer = Trainer(model, arguments, train_dataset=data)
last = get_last_checkpoint("checkpoints") if os.path.isdir("checkpoints") else None
first = int(last.rpartition("-")[2]) if last else 0
print("resumes at", first)
trainer.args.max_steps = first + 2
trainer.train(resume_from_checkpoint=last)
show(arguments.process_index, arguments.world_size, model)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
