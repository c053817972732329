"""Which of this machine's variables the job gets on every machine."""

import contextlib
import functools
import io
import os
import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import psutil

from ..agent.masking import MASK, masked_words
from ..base.errors import BadInput
from ..base.files import read_text
from ..base.quoting import checked
from ..model.variables import FROM_LAUNCHER

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)
_OF_A_MACHINE = re.compile(
    # Its place in the job, its adapters and its devices.
    r"(LOCAL|GLOBAL|NODE|GROUP|MACHINE|WORLD|CROSS)_(RANK|SIZE|WORLD_SIZE)|MASTER_\w+|\w+_IFNAME"
    r"|\w+_HOST_IP|\w*VISIBLE_DEVICES|CUDA_VERSION|TORCH_CUDA_ARCH_LIST|\w+_PROXY"
    r"|(DOCKER|PODMAN|CONTAINERS?)_\w+"
    r"|(UNHANG|TORCHELASTIC|PET|ROLE|SLURM|PBS|OMPI|PMIX?|UCX|FI|NVIDIA|HSA|NCCL_P2P)_\w+"
    r"|NCCL_(IB_HCA|IB_GID_INDEX|HOSTID|COMM_ID)|CUDA_DEVICE_ORDER"
    # Its folders and environments.
    r"|PATH(EXT)?|\w*HOME(DRIVE|PATH)?|(HF|TRANSFORMERS)_\w*CACHE|TMP(DIR)?|TEMP|(OLD)?PWD"
    r"|LD_\w+|\w*(CONDA|MAMBA)_\w+|(VIRTUAL_ENV|UV|PIP|PIXI|PYENV|NVM)(_\w+)?"
    # Its user, shell, terminal and desktop.
    r"|_\w*|USER(NAME|DOMAIN\w*)?|LOG(NAME|ONSERVER)|HOSTNAME|COMPUTERNAME|SHELL|SHLVL|PS\d"
    r"|BASH\w*|ZSH\w*|LANG|LC_\w+|TZ|(COLOR)?TERM(_\w+)?|TMUX\w*|STY|COLUMNS|LINES|\w*DISPLAY"
    r"|(SSH|SUDO|GPG|GIT|XDG|DBUS|GNOME|GTK|KDE|QT|VTE|VSCODE|WSL\w*|WT|PROCESSOR)_\w+"
    r"|NUMBER_OF_PROCESSORS|PYSIDE6_\w+",
    re.IGNORECASE,
)
_OF_A_SHELL = re.compile(
    r"NAME|MAIL|PROMPT\w*|HIST\w+|LANGUAGE|WINDOW(ID)?|LS_?COLORS|LESS\w*|\w*(PAGER|EDITOR)|VISUAL"
    r"|BROWSER|\w*SESSION\w*|(MOTD|SYSTEMD|DEBUGINFOD)_\w+|OS|SYSTEMDRIVE|WSLENV|HOSTTYPE"
)
"""These travel only if the job's own code reads them."""
_OF_A_LIBRARY = re.compile(
    r"(HF|TRANSFORMERS|TOKENIZERS|DATASETS|DIFFUSERS|ACCELERATE|FSDP|DS|DEEPSPEED|PL|WANDB|MLFLOW"
    r"|PYTORCH|TORCH\w*|CUDA|CUBLAS|CUDNN|NCCL|GLOO|OMP|MKL|VLLM|SGLANG|HYDRA)_\w+|PYTHON\w+"
)
_PATH = re.compile(r"~?[/\\]|[A-Za-z]:[/\\]")
_PLAIN = re.compile(r"-?\d{0,5}(\.\d+)?(e-?\d+)?|true|false", re.IGNORECASE)
MAX_VALUE = 32_000
A_PATH = "a path"


@functools.lru_cache(4096)  # a watcher asks again whenever a rank has opened a file
def is_secret(name: str, value: str) -> bool:
    return masked_words([f"{name}={value}"]) != [f"{name}={value}"]


def belongs_to_a_machine(name: str) -> bool:
    return name in FROM_LAUNCHER or bool(_OF_A_MACHINE.fullmatch(name))


def shown(name: str, value: str) -> str:
    """What may be sent and compared of a value. Paths may differ, and secrets stay."""
    if is_secret(name, value):
        return MASK
    return A_PATH if _PATH.match(value) else repr(value)[:1000]


def settings_in(file: str) -> dict[str, str]:
    """What may be sent and compared of a .env file. Its texts can be secrets under any name."""
    from dotenv import dotenv_values  # which few jobs need

    found = {}
    with contextlib.suppress(BadInput):
        text = io.StringIO(read_text(Path(file), MAX_VALUE))
        for name, value in dotenv_values(stream=text, interpolate=False).items():
            if value is not None and not belongs_to_a_machine(name):
                found[name] = shown(name, value)
                if found[name] not in (MASK, A_PATH) and not _PLAIN.fullmatch(value):
                    found[name] = f"a text with the checksum {checksum(value)}"
    return found


def checksum(text: str) -> str:
    """Too short to tell what the text was."""
    return f"{zlib.crc32(text.encode(errors='replace')) % 2**16:04x}"


def named_variables(
    typed: Sequence[str], command: Sequence[str]
) -> tuple[dict[str, str], tuple[str, ...]]:
    """Those of `--env` and those at the start of the command, and the rest of the command."""
    named, rest = {}, tuple(command)
    if rest[1:] and Path(rest[0]).name == "env" and _ASSIGNMENT.fullmatch(rest[1]):
        rest = rest[1:]
    while rest and _ASSIGNMENT.fullmatch(rest[0]):
        typed, rest = [*typed, rest[0]], rest[1:]
    for word in typed:
        name, equals, value = word.partition("=")
        if not _ASSIGNMENT.fullmatch(f"{name}="):
            raise BadInput("Give --env the name of a variable, as in --env LR or --env LR=3e-5.")
        if not equals and name not in os.environ:
            raise BadInput(f"{name} is not set here. Set it, or write --env {name}=VALUE.")
        named[name] = checked(value if equals else os.environ[name])
    return named, rest


def choose(
    environment: Mapping[str, str], named: Mapping[str, str], read: Collection[str], project: str
) -> dict[str, str]:
    """`read` are those that the job's own code is known to read."""
    inherited = _before_the_shell()
    travelling = {}
    for name, value in sorted(environment.items()):
        is_wanted = name in read or bool(_OF_A_LIBRARY.fullmatch(name))
        if name in named or not _ASSIGNMENT.fullmatch(f"{name}=") or len(value) > MAX_VALUE:
            continue
        is_set_by_user = inherited.get(name) != value and not _OF_A_SHELL.fullmatch(name)
        if belongs_to_a_machine(name) or not (is_wanted or is_set_by_user):
            continue
        parts = value.split(os.pathsep) if name == "PYTHONPATH" else [value]
        leads_out = any(_PATH.match(p) and not Path(p).is_relative_to(project) for p in parts)
        if value.isprintable() and not (leads_out or is_secret(name, value)):
            travelling[name] = value
    return {**travelling, **named}


def moved(text: str, folders: Mapping[str, str]) -> str:
    """With other folders at the start of the paths in it. The first that fits counts."""
    olds = "|".join(map(re.escape, folders))
    path = rf"(?<![^={os.pathsep},])({olds})(?![^/\\{os.pathsep},])"
    return re.sub(path, lambda found: folders[found[1]], text)


def _before_the_shell() -> dict[str, str]:
    """What the user's shell was started with. The user has set the rest."""
    with contextlib.suppress(psutil.Error, OSError):
        if shell := psutil.Process().parent():
            return shell.environ()
    return {}
