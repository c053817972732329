"""One small training job in each framework, with places where a fault's lines go."""

import subprocess
from pathlib import Path

from tests.lab import cache
from tests.lab.hosts import PYTHON

PLACES = ("imports", "prepare", "build", "step", "finish")

# The ranks go on together once they have imported everything, so that the timeout can be short.
SCRIPT = """\
import datetime, logging, os, pathlib, time
import torch
import torch.distributed as dist
{libraries}
{imports}
TIMEOUT = datetime.timedelta(seconds=int(os.environ["TIMEOUT"]))
gate = pathlib.Path(os.environ["GATE"])
(gate / os.uname().nodename).touch()
while not (gate / "open").exists():
    time.sleep(0.05)
rank = int(os.environ.get("RANK") or os.environ["NODE_RANK"])


def prepare():
    rows = 24
    {prepare}
    return [{{"x": torch.randn(8)}} for _ in range(rows * 4)]


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.steps = torch.nn.Linear(8, 1), 0
        {build}

    def forward(self, x):
        self.steps += 1
        {step}
        return {{"loss": self.layer(x).pow(2).mean()}}


def main():
{main}
    {finish}


main()
"""
MAINS = {
    "torchrun": (
        "",
        """
    dist.init_process_group("gloo", timeout=TIMEOUT)
    data = prepare()
    model = torch.nn.parallel.DistributedDataParallel(Net())
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step, batch in enumerate(torch.utils.data.DataLoader(data, 4)):
        loss = model(**batch)["loss"]
        loss.backward()
        optimizer.step()
        print(f"[rank {rank}] iter {step}: loss {loss.item():.4f}")
    dist.barrier()""",
    ),
    "accelerate": (
        "import accelerate, tqdm",
        """
    group = accelerate.InitProcessGroupKwargs(backend="gloo", timeout=TIMEOUT)
    accelerator = accelerate.Accelerator(cpu=True, kwargs_handlers=[group])
    accelerator.print(accelerator.state)
    loader, model = torch.utils.data.DataLoader(prepare(), 2), Net()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    for batch in tqdm.tqdm(loader, "Steps", mininterval=0, disable=bool(rank)):
        accelerator.backward(model(**batch)["loss"])
        optimizer.step()
    accelerator.wait_for_everyone()""",
    ),
    "trainer": (
        "from transformers import Trainer, TrainingArguments",
        """
    arguments = TrainingArguments(
        "out", use_cpu=True, ddp_backend="gloo", ddp_timeout=TIMEOUT.seconds, num_train_epochs=1,
        per_device_train_batch_size=2, logging_steps=2, save_strategy="no", log_level="info",
        ddp_find_unused_parameters=False,
    )
    Trainer(args=arguments, train_dataset=prepare(), model=Net()).train()""",
    ),
    "lightning": (
        "import lightning",
        """
    class Module(lightning.LightningModule):
        def setup(self, stage):
            self.data, self.net = prepare(), Net()

        def train_dataloader(self):
            return torch.utils.data.DataLoader(self.data, 2)

        def training_step(self, batch):
            return self.net(**batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    strategy = lightning.pytorch.strategies.DDPStrategy(timeout=TIMEOUT)
    lightning.Trainer(
        accelerator="cpu", devices=1, num_nodes=2, strategy=strategy, max_epochs=1, logger=False
    ).fit(Module())""",
    ),
    "deepspeed": (
        'import deepspeed\ndeepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False',
        """
    deepspeed.init_distributed("gloo", timeout=TIMEOUT)
    data, model = prepare(), Net()
    config = {"train_batch_size": 8, "steps_per_print": 2, "zero_optimization": {"stage": 2}}
    optimizer = torch.optim.Adam(model.parameters())
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    for batch in torch.utils.data.DataLoader(data, 4):
        engine.backward(engine(**batch)["loss"])
        engine.step()
    dist.barrier()""",
    ),
}


def script(program, lines):
    """`lines` has the code for some of the `PLACES`."""
    indents = dict(zip(PLACES, (0, 4, 8, 8, 4), strict=True))
    code = {p: lines.get(p, "").replace("\n", "\n" + " " * indents[p]) for p in PLACES}
    libraries, main = MAINS[program]
    return SCRIPT.format(libraries=libraries, main=main.strip("\n"), **code)


def command(program, host):
    """It takes the master and the machine's rank from the host's variables."""
    address, port, rank = (host.env[name] for name in ("MASTER_ADDR", "MASTER_PORT", "RANK"))
    start = ["env", "-u", "RANK", "-u", "WORLD_SIZE", "PYTHONUNBUFFERED=1"]
    if program == "lightning":
        return [*start, f"NODE_RANK={rank}", PYTHON, "train.py"]
    if program == "accelerate":
        (host.home / "machines.yaml").write_text(
            "compute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_CPU\nuse_cpu: true\n"
            f"num_machines: 2\nnum_processes: 2\nmachine_rank: {rank}\n"
            f"main_process_ip: {address}\nmain_process_port: {port}\n"
        )
        launcher = [Path(PYTHON).with_name("accelerate"), "launch", "--config_file=machines.yaml"]
        return ["env", "LOCAL_RANK=0", "PYTHONUNBUFFERED=1", PYTHON, *launcher, "train.py"]
    master = [f"--node_rank={rank}", f"--master_addr={address}", f"--master_port={port}"]
    if program == "deepspeed":
        (host.home / "hostfile").write_text("alpha slots=1\nbeta slots=1\n")
        folder = _deepspeed()
        settings = [f"PYTHONPATH={folder}", "DS_ACCELERATOR=cpu", "TORCHDYNAMO_DISABLE=1"]
        launcher = [folder / "bin" / "deepspeed", "--hostfile=hostfile", "--no_ssh"]
        return [*start, *settings, PYTHON, *launcher, *master, "train.py"]
    launcher = ["-m", "torch.distributed.run", "--nnodes=2", *host.env.get("FLAGS", "").split()]
    return [*start, PYTHON, *launcher, *master, "train.py"]


def _deepspeed():
    def fill(folder):
        pip = [PYTHON, "-m", "pip", "install", "-q", "--target", folder]
        subprocess.run([*pip, "--no-deps", "deepspeed==0.19.8"], check=True)
        subprocess.run([*pip, "einops", "hjson", "msgpack", "py-cpuinfo", "pydantic"], check=True)

    return cache.install("deepspeed-0.19.8", fill)
