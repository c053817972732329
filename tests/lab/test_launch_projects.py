"""Real projects through launch.sh, each started as docs/recipes.md says."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.conftest import cannot_run, one_in_ci
from tests.core.launch import examples
from tests.lab import cache, projects
from tests.lab.hosts import PYTHON, SYSTEM_PATH
from tests.lab.launching import STALE, write

long = pytest.mark.long


def launch(hosts, *words, plan=None, env=None):
    """With no environment active, as after logging in."""
    for host in hosts:
        write(host, plan or examples.pair())
    env = {**STALE, "PATH": SYSTEM_PATH, **(env or {})}
    return [job.wait(280) for job in [h.start("./launch.sh", *words, env=env) for h in hosts]]


def assert_trained(hosts, jobs, world=2):
    output = "".join(job.output for job in jobs)
    assert [job.returncode for job in jobs] == [0] * len(jobs), output
    projects.assert_one_model(output, world)
    for host in hosts:
        host.assert_nothing_left()


def pair_with(lab, project):
    hosts = lab.pair()
    projects.install(project, *hosts)
    return hosts


@pytest.mark.parametrize("project", one_in_ci(projects.NAMES, "lightning"))
def test_trains_one_model(lab, project):
    hosts = pair_with(lab, project)
    assert_trained(hosts, launch(hosts, "train.py"))


@long
def test_lightning_without_num_nodes_is_told_what_to_write(lab):
    for job in launch(pair_with(lab, "lightning"), "train.py", "--num-nodes", "1"):
        assert "rank 0 of 1 has weights" in job.stdout
        assert (
            "they trained alone. In Lightning, write Trainer(num_nodes=2, devices=1)" in job.stderr
        )
        assert job.returncode == 1


@long
def test_trainer_resumes_once_the_checkpoint_is_on_each_machine(lab):
    hosts = pair_with(lab, "trainer")
    assert_trained(hosts, launch(hosts, "train.py"))
    alpha, beta = launch(hosts, "train.py", "--resume", "--steps=4")
    assert "checkpoint" in beta.stderr.split("Traceback")[-1]
    assert "Rank 1 on beta failed" in alpha.stderr
    first, second = (host.home / "checkpoints" for host in hosts)
    shutil.copytree(first, second, dirs_exist_ok=True)
    assert_trained(hosts, launch(hosts, "train.py", "--resume", "--steps=4"))


@pytest.mark.parametrize(
    ("project", "procs", "command"),
    [
        ("accelerate", (1, 1), "accelerate launch train.py"),
        ("ddp", (1, 1), "./run.sh"),
        pytest.param("ddp", (1, 2), "torchrun train.py", marks=long),
        pytest.param("lightning", (1, 1), "python train.py", marks=long),
        pytest.param(
            "accelerate",
            (2, 2),
            "accelerate launch --multi_gpu --num_processes 2 train.py",
            marks=long,
        ),
    ],
)
def test_a_launcher_is_started_once(lab, project, procs, command):
    hosts = pair_with(lab, project)
    for host in hosts:
        host.sh("printf '#!/bin/sh\\ntorchrun train.py\\n' > run.sh; chmod +x run.sh")
    plan = replace(examples.pair(procs), port=29611)
    hosts[0].firewall("tcp dport != 29500")
    assert_trained(hosts, launch(hosts, "--once", *command.split(), plan=plan), sum(procs))


@long
def test_another_backend_than_the_tested_one_is_named(lab):
    hosts = pair_with(lab, "ddp")
    jobs = launch(hosts, "train.py", plan=replace(examples.pair(), backend="nccl"))
    assert_trained(hosts, jobs)
    assert "The job uses gloo, but the checkup tested nccl" in jobs[0].stderr


@long
def test_accelerate_is_left_alone_where_torch_has_a_gpu(lab):
    """No lab host has one, so the job says that it does."""
    source = (
        "import os, torch; torch.accelerator.device_count = lambda: 1; "
        "import accelerate; print(os.environ.get('ACCELERATE_USE_CPU'))"
    )
    jobs = launch(lab.pair(), "--any-world", "--each-rank", "python", "-c", source)
    assert [job.stdout for job in jobs] == ["None\n"] * 2


def test_uv_run(lab):
    hosts = pair_with(lab, "ddp")
    for host in hosts:
        (host.home / "pyproject.toml").write_text('[project]\nname = "mine"\nversion = "1"\n')
    # The lab has no index, so the project's environment is this one, as it stands.
    env = {"UV_PROJECT_ENVIRONMENT": str(Path(PYTHON).parents[1]), "UV_OFFLINE": "1"}
    assert_trained(
        hosts, launch(hosts, "--each-rank", "uv", "run", "--no-sync", "train.py", env=env)
    )


@long
def test_conda_run_with_torch_1_10(lab):
    """The job's environment is not the one that runs the script."""
    if not shutil.which("micromamba"):
        cannot_run("micromamba is not installed")
    conda = cache.install("conda", lambda folder: cache.from_conda_forge(folder, "conda"))
    hosts, prefix = pair_with(lab, "ddp"), Path(cache.old_python()).parents[1]
    run = [conda / "bin/conda", "run", "--no-capture-output", "-p", prefix]
    version = "import torch; print(torch.__version__); import train"
    jobs = launch(hosts, "--each-rank", *run, "python", "-c", version)
    assert_trained(hosts, jobs)
    assert jobs[0].stdout.startswith("1.10")
