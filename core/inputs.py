"""A checkup's options, checked before anything starts."""

import socket
from dataclasses import dataclass

from .errors import BadInput
from .files import ensure_writable
from .machine.adapters import read_adapters
from .machine.interpreters import choose_interpreter, with_torch
from .machine.model import Lookup, Machine, Wishes
from .machine.spelling import named_adapter
from .machine.system import SYSTEM
from .machine.variables import collect
from .options import Options
from .pairing.code import Code, new_code, parse_code
from .pairing.peers import Peer, parse_peer
from .pairing.ssh import parse_destination
from .values import MAX_MACHINES, MAX_PROCS

MAX_WAIT = 24 * 3600


@dataclass(frozen=True)
class Inputs:
    python: str
    variables: dict[str, str]
    wishes: Wishes
    code: Code
    peers: list[Peer]
    ssh: list[str]
    machines: int

    @classmethod
    def read(cls, options: Options) -> "Inputs":
        _in_range("The port", options.port, 1, 65535)
        _in_range("The number of processes", options.procs, 1, MAX_PROCS)
        _in_range("The number of machines", options.machines, 2, MAX_MACHINES)
        _in_range("The wait in seconds", options.wait, 0, MAX_WAIT)
        _in_range("The number of SSH peers", len(options.ssh), 0, MAX_MACHINES - 1)
        if options.backend not in (None, "gloo", "nccl"):
            raise BadInput("The backend is gloo or nccl.")
        if options.role == "join" and options.code is None:
            raise BadInput("Joining needs the code that the other machine shows.")
        inputs = cls(
            python=choose_interpreter(
                options.python or (with_torch() if options.carried else None)
            ),
            variables=collect(options.env_file),
            wishes=Wishes(
                options.backend, _adapter(options.interface), options.port, options.procs
            ),
            code=new_code() if options.code is None else parse_code(options.code),
            peers=[parse_peer(text) for text in options.peers],
            ssh=[parse_destination(text) for text in options.ssh],
            machines=max(options.machines, len(options.ssh) + 1),
        )
        if options.out:
            ensure_writable(options.out)
        return inputs


def _in_range(what: str, value: float | None, low: int, high: int) -> None:
    if value is not None and not low <= value <= high:
        raise BadInput(f"{what} must be from {low} to {high}, not {value:g}.")


def _adapter(typed: str | None) -> str | None:
    if typed is None:
        return None
    name = socket.gethostname()
    machine = Machine(name, name, SYSTEM.name, read_adapters(), Lookup(name, ()), (1, 1), "")
    return named_adapter(machine, typed).name
