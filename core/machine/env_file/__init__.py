"""The settings that a job gets from a .env file, or a sh, cmd or PowerShell script.

Nothing is run. Import this only when a file is read, since it loads the parsers.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ...base.errors import BadInput
from ...model.machine import WindowsLineEnds
from . import cmd, plain, powershell, sh
from .jobs import Settings, settings_of
from .launchers import c10d_in
from .line_ends import effect_of_line_ends
from .scope import Scope, load, with_plain_ends

__all__ = ["c10d_in", "read_env_file"]

_BY_SUFFIX: dict[str, Callable[[str, Scope], object]] = {
    **dict.fromkeys((".sh", ".bash", ".slurm", ".sbatch"), sh.read),
    **dict.fromkeys((".cmd", ".bat"), cmd.read),
    ".ps1": powershell.read,
}
_BY_CONTENT: tuple[tuple[str, Callable[[str, Scope], object]], ...] = (
    (r"\A#!.*sh\b(?<!pwsh)", sh.read),
    (r"^[^#\n]*\$\{?env:\w+\}?\s*=|^[ \t]*\$\w+\s*=", powershell.read),
    (r'^[ \t]*@?(set[ \t]+(/a )?"?\w+=|echo off\b)', cmd.read),
)


def read_env_file(path: Path) -> tuple[Settings, WindowsLineEnds | None]:
    """What the file is meant to change in the environment, and what its line ends do to that.

    None stands for a variable that it unsets.
    """
    saved, scope = load(path), Scope(path, os.environ)
    read = _reader(path, text := with_plain_ends(saved))
    is_for_sh = read is sh.read or (read is plain.read and plain.is_for_sh(text))
    try:
        read(scope.lines_of(saved) if is_for_sh else text, scope)
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply to be read.") from None
    if read is plain.read and not is_for_sh and "\r\n" in saved:
        return settings_of(scope), WindowsLineEnds((str(path.absolute()),))
    return settings_of(scope), effect_of_line_ends(path, saved, scope)


def _reader(path: Path, text: str) -> Callable[[str, Scope], object]:
    shown = (read for sign, read in _BY_CONTENT if re.search(sign, text, re.I | re.M))
    otherwise = plain.read if plain.is_plain(text) else sh.read
    return _BY_SUFFIX.get(path.suffix.lower()) or next(shown, otherwise)
