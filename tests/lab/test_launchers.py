"""Each export is used exactly as its own heading says, with the real launcher."""

import re
import textwrap

import pytest

from tests.core.launch import examples
from tests.lab.hosts import TRAIN
from unhang.core.launch.launchers import render_launchers

STALE = {"RANK": "7", "LOCAL_RANK": "3", "MASTER_ADDR": "localhost", "GLOO_SOCKET_IFNAME": "lo"}

ACCELERATE = """
import torch
from accelerate import Accelerator

accelerator = Accelerator()
model = accelerator.prepare(torch.nn.Linear(4, 4))
assert isinstance(model, torch.nn.parallel.DistributedDataParallel)
accelerator.backward(model(torch.randn(2, 4)).sum())
print(f"rank {accelerator.process_index} trained in a world of {accelerator.num_processes}")
accelerator.wait_for_everyone()
accelerator.end_training()
"""

LIGHTNING = """
import lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def training_step(self, batch):
        self.trainer.should_stop = True
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

HEADING
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(8, 4)))
print(f"rank {trainer.global_rank} trained in a world of {torch.distributed.get_world_size()}")
"""

SPAWN = """
import torch

def train(index):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    model(torch.randn(2, 4)).sum().backward()
    print(f"rank {dist.get_rank()} trained in a world of {dist.get_world_size()}", flush=True)
    dist.barrier()
    dist.destroy_process_group()

HEADING
"""


def examples_in(content):
    """The indented passages of a file's comments."""
    passages = re.findall(r"^#     .*\n(?:(?:#\n)?#     .*\n)*", content.decode(), re.MULTILINE)
    return [textwrap.dedent(re.sub("(?m)^#", "", passage)) for passage in passages]


def train(lab, procs, suffix, source, line=slice(None)):
    """The ranks that trained on each host, and the sizes of their worlds."""
    files = render_launchers(examples.pair(procs))
    jobs = []
    for host in lab.pair():
        host.set_hosts(f"127.0.1.1 {host.name}")
        for name, content in files.items():
            (host.home / name).write_bytes(content)
        commands, *code = examples_in(files[host.name + suffix])
        (host.home / "train.py").write_text(source.replace("HEADING", "".join(code)))
        jobs.append(host.start("bash", "-ec", "\n".join(commands.splitlines()[line]), env=STALE))
    for job in jobs:
        assert job.wait(280).returncode == 0, job.output
    return [sorted(re.findall(r"rank (\d) trained in a world of (\d)", j.stdout)) for j in jobs]


@pytest.mark.long
def test_accelerate_trains_with_unequal_machines(lab):
    ranks = train(lab, (1, 2), "-accelerate.yaml", ACCELERATE)
    assert ranks == [[("0", "3")], [("1", "3"), ("2", "3")]]


@pytest.mark.long
def test_lightning_trains(lab):
    ranks = train(lab, (2, 3), "-lightning.sh", LIGHTNING)
    assert ranks == [[("0", "4"), ("1", "4")], [("2", "4"), ("3", "4")]]


@pytest.mark.long
def test_a_script_that_spawns_trains(lab):
    ranks = train(lab, (2, 1), "-spawn.sh", SPAWN)
    assert ranks == [[("0", "3"), ("1", "3")], [("2", "3")]]


@pytest.mark.parametrize(
    "line", [slice(0, 1), pytest.param(slice(1, 2), marks=pytest.mark.long)], ids=["sh", "dotenv"]
)
def test_the_env_file_trains(lab, line):
    ranks = train(lab, (1, 1), ".env", f"exec(open({TRAIN!r}).read())", line)
    assert ranks == [[("0", "2")], [("1", "2")]]
