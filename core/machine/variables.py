"""The distributed settings that this machine has now."""

import os
from collections.abc import Mapping
from pathlib import Path

from ..base.errors import BadInput
from ..base.values import MAX_PROCS
from ..model.machine import WindowsLineEnds
from ..model.variables import KNOWN, MAX_VALUE_LENGTH, SET_WHEN_EMPTY
from ..systems.local import SYSTEM
from ..systems.traits import TRAITS


def collect(env_file: Path | None = None) -> dict[str, str]:
    """The settings in the environment, overlaid with the file's. Most empty ones count as unset."""
    return collect_with_line_ends(env_file)[0]


def collect_with_line_ends(
    env_file: Path | None, environment: Mapping[str, str] = os.environ
) -> tuple[dict[str, str], WindowsLineEnds | None]:
    line_ends = None
    found: dict[str, str | None] = dict(environment)
    if env_file:
        from .env_file import read_env_file  # It loads the parsers, which most runs do not need.

        own, line_ends = read_env_file(env_file)
        found.update(own)
    settings = {
        name: value.encode(errors="replace").decode()
        for name in KNOWN
        if (value := found.get(name)) is not None
    }
    for name, value in settings.items():
        if len(value) > MAX_VALUE_LENGTH:
            raise BadInput(f"{name} is longer than the limit of {MAX_VALUE_LENGTH} characters.")
    kept = {name: v for name, v in settings.items() if v or name in SET_WHEN_EMPTY}
    return kept, line_ends if TRAITS[SYSTEM.name].sh_keeps_returns else None


def procs_in(variables: Mapping[str, str]) -> int | None:
    """The number of ranks that a launcher starts on this machine, as --nproc-per-node gives it."""
    return next(
        (n for n in range(1, MAX_PROCS + 1) if str(n) == variables.get("LOCAL_WORLD_SIZE")), None
    )
