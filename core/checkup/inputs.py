"""A checkup's options, checked before anything starts."""

import os
import reprlib
import socket
from dataclasses import dataclass
from pathlib import Path
from types import UnionType

from ..backends import BACKENDS
from ..base.errors import BadInput
from ..base.files import ensure_writable
from ..base.values import MAX_MACHINES, MAX_PROCS
from ..machine.adapters import read_adapters
from ..machine.containers import Inside, look_inside, parse_name
from ..machine.interpreters import choose_interpreter, with_torch
from ..machine.variables import collect_all, procs_in
from ..model.machine import C10d, Lookup, Machine, Preferences, WindowsLineEnds
from ..model.options import Options
from ..pairing.code import Code, new_code, parse_code
from ..pairing.peers import Peer, parse_peer
from ..pairing.ssh import parse_destination
from ..plan.adapter_names import named_adapter
from ..systems.local import SYSTEM, require_supported_system
from ..systems.workers import Python

MAX_WAIT = 24 * 3600

_KINDS: tuple[tuple[str, type | UnionType, str], ...] = (
    ("code interface container", str | None, "a string"),
    ("peers ssh ssh_folders ssh_containers", tuple, "a list of strings"),
    ("machines", int, "a whole number"),
    ("port procs", int | None, "a whole number"),
    ("wait", int | float, "a number of seconds"),
    ("out env_file", Path | None, "a path"),
    ("python", str | os.PathLike | None, "a path"),
    ("fix ssh_install sweep", bool, "True or False"),
)


@dataclass(frozen=True)
class Inputs:
    options: Options
    python: Python
    inside: Inside | None
    variables: dict[str, str]
    preferences: Preferences
    code: Code
    peers: list[Peer]
    ssh: list[str]
    machines: int
    line_ends: WindowsLineEnds | None = None
    c10d: C10d | None = None

    @property
    def own_network(self) -> bool:
        """Whether the training interpreter is in a container that has one."""
        return bool(self.inside and self.inside.container.own_network)

    @classmethod
    def read(cls, options: Options) -> "Inputs":
        check_options(options)
        python = os.fspath(options.python or "")
        inside = None
        if options.container is not None:
            inside = look_inside(options.container, python, options.env_file)
        variables, line_ends, c10d = inside.settings if inside else collect_all(options.env_file)
        procs = options.procs or (procs_in(variables) if options.env_file else None)
        inputs = cls(
            options=options,
            python=inside.python if inside else _python(python, options),
            inside=inside,
            variables=variables,
            preferences=Preferences(
                options.backend, _adapter(options.interface), options.port, procs
            ),
            code=new_code() if options.code is None else parse_code(options.code),
            peers=[parse_peer(text) for text in options.peers],
            ssh=[parse_destination(text) for text in options.ssh],
            machines=max(options.machines, len(options.ssh) + 1),
            line_ends=line_ends,
            c10d=c10d,
        )
        if options.out:
            ensure_writable(options.out)
        return inputs


def _python(typed: str, options: Options) -> Python:
    return Python(choose_interpreter(typed or (with_torch() if options.carried else None)))


def check_options(options: Options) -> None:
    require_supported_system()
    _check_kinds(options)
    _in_range("The port", options.port, 1, 65535)
    _in_range("The number of processes", options.procs, 1, MAX_PROCS)
    _in_range("The number of machines", options.machines, 2, MAX_MACHINES)
    _in_range("The wait in seconds", options.wait, 0, MAX_WAIT)
    _in_range("The number of SSH peers", len(options.ssh), 0, MAX_MACHINES - 1)
    _in_range("The number of SSH folders", len(options.ssh_folders), 0, len(options.ssh))
    _in_range("The number of SSH containers", len(options.ssh_containers), 0, len(options.ssh))
    for name in options.ssh_containers:
        parse_name(name)
    if options.backend not in (None, *BACKENDS):
        raise BadInput(f"The backend is {' or '.join(BACKENDS)}.")
    if options.role not in ("check", "host", "join"):
        raise BadInput("The role is check, host or join.")
    if options.role == "join" and options.code is None:
        raise BadInput("Joining needs the code that the other machine shows.")


def _check_kinds(options: Options) -> None:
    """For callers in Python, where `fix="no"` would otherwise count as consent."""
    if not isinstance(options, Options):
        raise BadInput(f"A checkup takes Options, not {reprlib.repr(options)}.")
    for names, kind, wanted in _KINDS:
        for name in names.split():
            value = getattr(options, name)
            fits = isinstance(value, kind) and isinstance(value, bool) == (kind is bool)
            if isinstance(value, tuple):
                fits = fits and all(isinstance(item, str) for item in value)
            if not fits or (isinstance(value, str | Path) and "\0" in str(value)):
                raise BadInput(f"The option {name} must be {wanted}, not {reprlib.repr(value)}.")


def _in_range(what: str, value: float | None, low: int, high: int) -> None:
    if value is not None and not low <= value <= high:
        shown = reprlib.repr(value).removesuffix(".0")
        raise BadInput(f"{what} must be from {low} to {high}, not {shown}.")


def _adapter(typed: str | None) -> str | None:
    if typed is None:
        return None
    name = socket.gethostname()
    machine = Machine(name, name, SYSTEM.name, read_adapters(), Lookup(name, ()), (1, 1), "")
    return named_adapter(machine, typed).name
