"""Commands that the host shows: to join from another machine, and to start a job on all."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..base.addresses import with_port
from ..model.machine import System
from ..model.options import CODE_VARIABLE, DEFAULT_OUT
from ..model.state import Invitation
from ..systems.local import SYSTEM
from ..systems.program import command_here, command_there
from ..systems.traits import TRAITS
from .code import Code
from .peers import PORTS


def invite(code: Code, system: System, address: str | None, port: int | None) -> Invitation:
    is_plain = code.nameplate and code.text.replace("-", "").isdecimal()
    word = code.text if is_plain else TRAITS[system].quote(code.text)
    is_hidden = code.text == os.environ.get(CODE_VARIABLE, "").strip()
    command = f"{command_there()} join" + ("" if is_hidden else f" {word}")
    if address:
        peer = with_port(address, port) if port and port != PORTS["host"] else address
        command += f" --peer {peer}"
    return Invitation(f"in {CODE_VARIABLE}" if is_hidden else code.text, command)


def run_command(out: Path, unknown: Sequence[str]) -> str:
    """For the script in `out`. `unknown` names the machines that SSH has not reached yet."""
    words = [command_here(), "run", *(f"--ssh USER@{name}" for name in unknown)]
    if out.absolute() not in (DEFAULT_OUT.absolute(), Path.cwd()):
        words += ["--out", TRAITS[SYSTEM.name].quote(str(out.absolute()))]
    return " ".join([*words, "-- train.py"])
