"""The distributed settings that this machine has now."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..base.errors import BadInput
from ..base.values import MAX_PROCS
from ..model.machine import C10d, WindowsLineEnds
from ..model.variables import KNOWN, MAX_VALUE_LENGTH, SET_WHEN_EMPTY
from ..systems.local import SYSTEM
from ..systems.traits import TRAITS


class Collected(NamedTuple):
    variables: dict[str, str]
    line_ends: WindowsLineEnds | None
    c10d: C10d | None


def collect(env_file: Path | None = None) -> dict[str, str]:
    """The settings in the environment, overlaid with the file's. Most empty ones count as unset."""
    return collect_all(env_file).variables


def collect_all(env_file: Path | None, environment: Mapping[str, str] = os.environ) -> Collected:
    line_ends = c10d = None
    found: dict[str, str | None] = dict(environment)
    if env_file:
        # It loads the parsers, which most runs do not need.
        from .env_file import c10d_in, read_env_file

        own, line_ends = read_env_file(env_file)
        found.update(own)
        c10d = c10d_in(own)
    settings = {
        name: value.encode(errors="replace").decode()
        for name in KNOWN
        if (value := found.get(name)) is not None
    }
    for name, value in settings.items():
        if len(value) > MAX_VALUE_LENGTH:
            raise BadInput(f"{name} is longer than the limit of {MAX_VALUE_LENGTH} characters.")
    kept = {name: v for name, v in settings.items() if v or name in SET_WHEN_EMPTY}
    return Collected(kept, line_ends if TRAITS[SYSTEM.name].sh_keeps_returns else None, c10d)


def procs_in(variables: Mapping[str, str]) -> int | None:
    """The number of ranks that a launcher starts on this machine, as --nproc-per-node gives it."""
    return next(
        (n for n in range(1, MAX_PROCS + 1) if str(n) == variables.get("LOCAL_WORLD_SIZE")), None
    )
