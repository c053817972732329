"""What the words of a user's command say. Pure."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PureWindowsPath

from ...agent.masking import masked_words

_PYTHON = re.compile(r"(?:python|py)[\d.]*")
_LAUNCHERS = ("torchrun", "torch.distributed.run", "torch.distributed.launch", "deepspeed")
_OWN_TO_A_MACHINE = re.compile(r"-*(?:(?:node|machine|local|global)[-_])?rank", re.IGNORECASE)


def program(word: str) -> str:
    """Without its folder, on either system."""
    return PureWindowsPath(word).name.lower().removesuffix(".exe")


def is_python(word: str) -> bool:
    return bool(_PYTHON.fullmatch(program(word)))


def flattened(command: Sequence[str]) -> list[str]:
    """The line that `sh -c` is given counts as its words."""
    if len(command) > 2 and program(command[0]).endswith("sh") and command[1].endswith("c"):
        try:
            return shlex.split(command[2])
        except ValueError:
            return command[2].split()
    return list(command)


def script_place(words: Sequence[str]) -> int | None:
    """Where the Python script or module is named."""
    for place, word in enumerate(words):
        is_module = place > 0 and words[place - 1] == "-m" and word not in _LAUNCHERS
        if is_module or (word.endswith(".py") and not word.startswith("-")):
            return place
    return None


def has_launcher(words: Sequence[str]) -> bool:
    """Whether something in front of the script starts the ranks."""
    names = [program(word) for word in words[: script_place(words)]]
    return any(name in _LAUNCHERS for name in names) or {"accelerate", "launch"} <= {*names}


def shared_arguments(words: Sequence[str]) -> list[str]:
    """Those that should be the same on every machine: the script's own, without a rank."""
    arguments = masked_words(words)[(script_place(words) or 0) + 1 :]
    return [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if not _OWN_TO_A_MACHINE.fullmatch(word.partition("=")[0])
        if not _OWN_TO_A_MACHINE.fullmatch(before)
    ]
