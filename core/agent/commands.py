"""What the words of a launch command say. Pure, but for the current folder."""

from __future__ import annotations

import os
import re
import shlex
from typing import Sequence

from .engines import ENGINES, Engine
from .masking import masked_words

LAUNCHERS = {
    "torchrun": ("torchrun", "-m torch.distributed.run", "-m torch.distributed.launch"),
    "accelerate": ("accelerate launch", "accelerate-launch", "-m accelerate.commands.launch"),
    "deepspeed": ("deepspeed", "ds", "-m deepspeed.launcher.runner"),
    "fabric": ("fabric run", "lightning run"),
    "mpirun": ("mpirun", "mpiexec", "mpiexec.hydra", "orterun", "horovodrun"),
    "srun": ("srun",),
    "colossalai": ("colossalai run",),
    "composer": ("composer",),
    "torchtune": ("tune run",),
    **{engine.package: engine.serve.commands for engine in ENGINES if engine.serve},
}
"""The programs that start ranks themselves, each with the ways to call it."""

_WITH_VALUE = ("--master", "--max-restarts", "--max_restarts")
_PYTHON = re.compile(r"(?:python|py)[\d.]*")
_RANK_OPTION = re.compile(r"-*(?:(?:node|machine|local|global)[-_]?)?rank", re.IGNORECASE)


def program(word: str) -> str:
    """Without its folder, on either system."""
    return re.sub(r"\.exe$", "", re.split(r"[/\\]", word)[-1].lower())


def is_python(word: str) -> bool:
    return bool(_PYTHON.fullmatch(program(word)))


def is_shell_script(word: str) -> bool:
    return word.lower().endswith((".sh", ".bat", ".cmd", ".ps1"))


def flattened(command: Sequence[str]) -> list[str]:
    """The line that `sh -c` is given counts as its words."""
    if len(command) > 2 and program(command[0]).endswith("sh") and command[1].endswith("c"):
        try:
            return [*shlex.split(command[2]), *command[3:]]
        except ValueError:
            return [*command[2].split(), *command[3:]]
    return list(command)


def launcher_at(words: Sequence[str], place: int) -> tuple[str, int] | None:
    """The launcher that is named there, and the place of its first argument."""
    found = [program(words[place]), *words[place + 1 : place + 2]]
    for name, ways in LAUNCHERS.items():
        for way in map(str.split, ways):
            if found[: len(way)] == way:
                return name, place + len(way)
    return None


def script_place(words: Sequence[str]) -> int | None:
    """Where the Python script or module is named."""
    for place, word in enumerate(words):
        is_module = place > 0 and words[place - 1] == "-m" and not launcher_at(words, place - 1)
        if is_module or (word.endswith(".py") and not word.startswith("-")):
            return place
    return None


def launcher_in(words: Sequence[str]) -> tuple[str, int] | None:
    """One in front of the script. The value of an option, as in `conda run -n ds`, is none."""
    for place, before in enumerate(["", *words][: len(words[: script_place(words)])]):
        found = launcher_at(words, place)
        if found and before not in ("-n", "--name", "-p", "--prefix", "-e", "--with", "--extra"):
            return found
    return None


def leaves_environment(words: Sequence[str], python: str) -> bool:
    """Whether it may use another one than this interpreter's, as `conda run -n other` does."""
    flat = flattened(words)
    before = flat[: script_place(flat)]
    own = os.path.dirname(os.path.abspath(python))
    if "run" not in before:
        folders = (os.path.dirname(word) for word in before if is_python(word))
        return any(folder and os.path.abspath(folder) != own for folder in folders)
    if program(before[0]) in ("uv", "pixi"):
        return not own.startswith(os.path.join(os.getcwd(), ""))
    return program(os.path.dirname(own)) not in (program(w.rpartition("=")[2]) for w in before)


def server_in(words: Sequence[str]) -> tuple[Engine, int] | None:
    """The model server that this command starts, and the place of its first argument."""
    name, place = launcher_in(words) or ("", 0)
    return next(((engine, place) for engine in ENGINES if engine.package == name), None)


def split_options(arguments: list[str]) -> tuple[list[str], list[str]]:
    """A launch script's own, and the job's command."""
    place = 0
    while arguments[place:] and arguments[place].startswith("--") and arguments[place] != "--":
        place += 2 if arguments[place] in _WITH_VALUE else 1
    return arguments[:place], arguments[place + (arguments[place : place + 1] == ["--"]) :]


def script_arguments(command: Sequence[str]) -> list[str]:
    """How a launch script must be called to start this command."""
    flat = flattened(command)
    place = script_place(flat)
    runs_python = place is not None or any(map(is_python, flat))
    if launcher_in(flat) or any(map(is_shell_script, flat[:place])) or not runs_python:
        return ["--once", *command]
    # A plain "python" would be a different one in the shell that SSH gives the other machines.
    plain = is_python(command[0]) and not re.search(r"[/\\]", command[0])
    rest = list(command[1:] if plain else command)
    if script_place(rest) == (1 if rest[:1] == ["-m"] else 0):
        return rest
    return ["--each-rank", *command]


def shared_words(command: Sequence[str]) -> list[str]:
    """Those that must be the same on every machine: the script and its arguments, but no rank."""
    words = masked_words(flattened(command))
    server = server_in(words)
    script, *arguments = words[server[1] - 1 if server else script_place(words) or 0 :] or [""]
    script = os.path.relpath(script) if script.startswith(os.getcwd()) else os.path.normpath(script)
    home = re.compile(f"(?:^|(?<==)){re.escape(os.path.join(os.path.expanduser('~'), ''))}")
    arguments = [home.sub("~/", word) for word in arguments]
    kept = [
        word
        for before, word in zip(["", *arguments], arguments)
        if not _RANK_OPTION.fullmatch(word.partition("=")[0])
        if not _RANK_OPTION.fullmatch(before)
    ]
    return [os.path.basename(script) if os.path.isabs(script) else script, *kept]


def shown(words: Sequence[str]) -> str:
    return " ".join(w if re.fullmatch(r"[\w=.:/*~-]+", w) else repr(w) for w in masked_words(words))
