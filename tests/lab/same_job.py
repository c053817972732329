"""Two hosts that share no disk, for runs that must compare and copy."""

import re
import shutil
from pathlib import Path

from tests.lab import sshd
from tests.lab.firewalls import require
from tests.lab.hosts import PYTHON

PROJECTS = Path(__file__).with_name("projects")
MAKE_MODEL = """
import pathlib, transformers as t
entry = pathlib.Path.home() / ".cache/huggingface/hub/models--lab--tiny"
sizes = dict(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
model = t.BertForSequenceClassification(t.BertConfig(vocab_size=16, **sizes))
model.save_pretrained(entry / "snapshots" / ("a" * 40))
(entry / "refs").mkdir()
(entry / "refs/main").write_text("a" * 40)
"""


def apart(lab, greets=False):
    """alpha has a checkup's script, and a folder `project`. beta sees nothing of alpha's home."""
    require("rsync")
    alpha, beta = sshd.pair(lab, greets=greets)
    key = (alpha.home / "key.pub").read_text()
    beta.sh(f"mount -t tmpfs tmpfs {alpha.home}; echo '{key}' > {alpha.home}/key.pub")
    sshd.give_script(alpha, folder="project/unhang-out")
    return alpha, beta


def give(host, name):
    shutil.copytree(PROJECTS / name, host.home / "project", dirs_exist_ok=True)
    shutil.copy(PROJECTS / "weights.py", host.home / "project")


def give_resuming(host, script):
    """With its data and its model. Returns the variables to start it with."""
    give(host, "resuming")
    host.sh("cd project; mkdir conf data; echo 0.1 > conf/small.txt; seq 99 > data/train.bin")
    if script == "with_trainer":
        assert host.run(PYTHON, "-c", MAKE_MODEL).returncode == 0
    return {"HF_HUB_OFFLINE": "1"}


def run(alpha, *arguments, **options):
    return alpha.unhang(
        "run", "--ssh", "trainer", *arguments, cwd=alpha.home / "project", **options
    )


def trained_from(job):
    """The step at which both ranks began, having ended with equal weights."""
    assert job.wait().returncode == 0, job.output
    weights = re.findall(r"rank \d of 2 has weights (\w+)", job.stdout)
    assert len(weights) == 2 and len(set(weights)) == 1, job.output
    steps = re.findall(r"resumes at (\d+)", job.stdout)
    assert len(steps) == 2 and len(set(steps)) == 1, job.output
    return int(steps[0])
