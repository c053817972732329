import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from weights import show


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def on_train_start(self):
        print("resumes at", self.global_step)
        self.last_step = self.global_step + 2

    def training_step(self, batch):
        self.trainer.should_stop = self.global_step + 1 >= self.last_step
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.1)


model = Model()
saving = ModelCheckpoint("checkpoints", save_last=True)
trainer = lightning.Trainer(num_nodes=2, max_epochs=9, callbacks=saving, enable_progress_bar=False)
trainer.fit(model, torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=2), ckpt_path="last")
show(trainer.global_rank, trainer.world_size, model)
trainer.strategy.barrier()
