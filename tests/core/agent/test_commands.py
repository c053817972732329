import shlex

import pytest

from unhang.core.agent import commands


@pytest.mark.parametrize(
    ("typed", "given"),
    [
        ("train.py --launcher torchrun", "train.py --launcher torchrun"),
        ("python train.py", "train.py"),
        ("python3.11 -m pkg.train", "-m pkg.train"),
        ("python -X dev train.py", "--each-rank python -X dev train.py"),
        (".venv/bin/python train.py", "--each-rank .venv/bin/python train.py"),
        ("uv run train.py", "--each-rank uv run train.py"),
        ("conda run -n dl python -m train", "--each-rank conda run -n dl python -m train"),
        ("torchrun train.py", "--once torchrun train.py"),
        ("uv run torchrun -m train", "--once uv run torchrun -m train"),
        ("python -m torch.distributed.run t.py", "--once python -m torch.distributed.run t.py"),
        ("accelerate launch train.py", "--once accelerate launch train.py"),
        ("accelerate-launch train.py", "--once accelerate-launch train.py"),
        ("mpirun -np 2 python train.py", "--once mpirun -np 2 python train.py"),
        ("fabric run train.py", "--once fabric run train.py"),
        ("Deepspeed.exe train.py", "--once Deepspeed.exe train.py"),
        ("conda run -n ds python t.py", "--each-rank conda run -n ds python t.py"),
        ("./run.sh", "--once ./run.sh"),
        ("bash run.sh train.py", "--once bash run.sh train.py"),
        ("sh -c 'cd a && torchrun t.py'", "--once sh -c 'cd a && torchrun t.py'"),
    ],
)
def test_how_the_launch_script_is_called(typed, given):
    assert shlex.join(commands.script_arguments(shlex.split(typed))) == given


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("train.py --rank 0 --lr 1", "./train.py --rank 1 --lr 1", True),
        (
            "torchrun --node_rank=0 t.py --node-rank=0",
            "torchrun --node_rank=1 t.py --node-rank=1",
            True,
        ),
        ("python /srv/a/train.py", "python3 /data/b/train.py", True),
        ("train.py --hub_token one", "train.py --hub_token two", True),
        ("train.py --lr 1", "train.py --lr 2", False),
        ("train.py --lora_rank 8", "train.py --lora_rank 16", False),
        ("a/train.py", "b/train.py", False),
        ("-m train", "-m evaluate", False),
        ("sh -c 'python t.py --lr 1'", "sh -c 'python t.py --lr 2'", False),
    ],
)
def test_which_commands_are_the_same_job(one, other, same):
    words = [commands.shared_words(shlex.split(command)) for command in (one, other)]
    assert (words[0] == words[1]) == same


@pytest.mark.parametrize(
    ("typed", "python", "leaves"),
    [
        ("numactl -N0 python train.py run", "/envs/a/bin/python", False),
        ("/envs/a/bin/python3 train.py", "/envs/a/bin/python", False),
        ("sh -c '/envs/b/bin/python train.py'", "/envs/a/bin/python", True),
        ("conda run -n a python train.py", "/envs/a/bin/python", False),
        ("conda run --prefix=/envs/a python train.py", "/envs/a/bin/python", False),
        ("conda run -n b python train.py", "/envs/a/bin/python", True),
        ("uv run train.py", ".venv/bin/python", False),
        ("uv run train.py", "/envs/a/bin/python", True),
    ],
)
def test_a_command_may_leave_the_tested_environment(typed, python, leaves):
    assert commands.leaves_environment(shlex.split(typed), python) == leaves
