"""What a checkup is asked to do."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .machine import Backend

Role = Literal["check", "host", "join"]

DEFAULT_WAIT = 300.0
DEFAULT_OUT = Path("unhang-out")
"""Of the terminal commands."""
CODE_VARIABLE = "UNHANG_CODE"
"""Holds a pairing code that must not be in a command line or a log."""

AnyPath = str | os.PathLike[str]


class _PathField:
    """Takes a path in any form, and holds a `Path`. `Inputs` refuses whatever else it gets."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, options: object, owner: type) -> Path | None:
        return None if options is None else vars(options).get(self._name)

    def __set__(self, options: object, value: AnyPath | None) -> None:
        if isinstance(value, str | os.PathLike):
            value = Path(os.path.expanduser(value)) if value else None
        vars(options)[self._name] = value


@dataclass(frozen=True, kw_only=True)
class Options:
    """The fields mirror the flags of `unhang check`, `host` and `join`."""

    role: Role = "check"
    code: str | None = None
    peers: Sequence[str] = ()
    ssh: Sequence[str] = ()
    ssh_folders: Sequence[str] = ()
    """The project's folder on each of those machines. By default, the same as here."""
    ssh_install: bool = False
    """Consent to set up a private copy of unhang where SSH finds none."""
    machines: int = 2
    wait: float = DEFAULT_WAIT
    out: _PathField = _PathField()
    """Where the scripts and the report go. With None, nothing is kept."""
    python: AnyPath | None = None
    container: str | None = None
    """A running one, in which the job is tested. `python` is then a path in it."""
    ssh_containers: Sequence[str] = ()
    """Its name on each of the `ssh` machines. By default, the same as here."""
    backend: Backend | None = None
    interface: str | None = None
    port: int | None = None
    procs: int | None = None
    env_file: _PathField = _PathField()
    fix: bool = False
    """Consent to open this machine's firewall as the findings propose."""
    keep_fix: bool = False
    """The same."""
    sweep: bool = False
    """Time all-reduce over a range of sizes, after the verdict."""
    carried: bool = False
    """This joiner was started over SSH, and pairs on its standard streams."""
    interactive: bool = False
    """Stay paired after the verdict, and take requests until `Finish`."""

    def __post_init__(self) -> None:
        for name in ("peers", "ssh", "ssh_folders", "ssh_containers"):
            if isinstance(value := getattr(self, name), str | list):
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
