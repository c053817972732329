import pytest

from unhang.core.base.errors import BadInput
from unhang.core.project import variables
from unhang.core.project.variables import choose, named_variables

TOKEN = "hf_" + "Ab1" * 11


@pytest.fixture(autouse=True)
def _shell(monkeypatch):
    monkeypatch.setattr(variables, "_before_the_shell", lambda: {"OLD": "1", "HF_HUB_OFFLINE": "1"})


@pytest.mark.parametrize(
    "assignment",
    [
        *("LR=3e-5", "HF_HUB_OFFLINE=1", "WANDB_MODE=offline", "LORA_RANK=8", "MAX_TOKENS=9"),
        *("DATA_PATH=data/a", "CONFIG_PATH=a.yaml", "PYTHONPATH=.:src", "EMPTY=", "PROMPT=a b"),
        *(
            "TOKENIZERS_PARALLELISM=false",
            "NAME=run1",
            "NCCL_DEBUG=INFO",
            "PYTORCH_CUDA_ALLOC_CONF=a:True",
        ),
    ],
)
def test_what_the_user_set_travels(assignment):
    name, value = assignment.split("=")
    read = ["PROMPT", "NAME"]
    assert choose({name: value}, {}, read, "/p") == {name: value}


@pytest.mark.parametrize(
    "assignment",
    [
        *("OLD=1", "CUDA_VISIBLE_DEVICES=1", "NCCL_SOCKET_IFNAME=eth0", "PATH=bin", "HF_HOME=/hf"),
        *("DATA=/mnt/data", "DATA=~/data", r"DATA=D:\data", "PYTHONPATH=src:/opt/x", "RANK=0"),
        *("DISPLAY=:0", "SSH_CONNECTION=a b", "CONDA_DEFAULT_ENV=dl", "https_proxy=http://proxy"),
        *(f"HF_TOKEN={TOKEN}", f"ANY={TOKEN}", "WANDB_API_KEY=abc", "DB=postgres://me:pw@db/x"),
        *("AWS_SECRET_ACCESS_KEY=abc", "VLLM_HOST_IP=10.0.0.1", "LD_PRELOAD=libtcmalloc.so"),
    ],
)
def test_what_belongs_to_a_machine_and_secrets_stay(assignment):
    name, value = assignment.split("=")
    assert choose({name: value}, {}, [], "/p") == {}


def test_a_path_in_the_project_travels_and_follows_the_project():
    environment = {"PYTHONPATH": "/p/src:/p", "OLD": "1", "DATA": "/data"}
    choice = choose(environment, {"HF_TOKEN": TOKEN}, ["OLD", "DATA"], "/p")
    assert choice == {"PYTHONPATH": "/p/src:/p", "OLD": "1", "HF_TOKEN": TOKEN}
    texts = ["/p/src:/p", "--data=/p/a", "/pp", "/a/p", "s3://p/a"]
    moved = [variables.moved(text, {"/p": "/q"}) for text in texts]
    assert moved == ["/q/src:/q", "--data=/q/a", *texts[2:]]


@pytest.mark.parametrize("front", [[], ["env"], ["/usr/bin/env"]])
def test_assignments_in_front_of_the_command(front, monkeypatch):
    monkeypatch.setenv("SET", "here")
    command = [*front, "LR=1", "B=a=b c", "python", "x.py", "lr=2"]
    named = {"SET": "here", "A": "", "LR": "1", "B": "a=b c"}
    assert named_variables(["SET", "A="], command) == (named, ("python", "x.py", "lr=2"))


@pytest.mark.parametrize("typed", ["NOT_SET_ANYWHERE", f"a b={TOKEN}", "=1", "A=\udce9"])
def test_a_bad_name_is_refused_without_its_value(typed):
    with pytest.raises(BadInput) as error:
        named_variables([typed], ["x.py"])
    assert TOKEN not in str(error.value)
