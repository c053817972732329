"""From the command that the user typed to what `unhang run` starts on every machine."""

import contextlib
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...agent.masking import masked_words
from ...base.errors import BadInput
from ...base.values import Value
from ...launch import scripts
from ...machine.adapters import read_adapters
from ...model.machine import reachable_addresses
from ...model.plan import Node, Plan
from ...reports.loading import load_report
from ...systems.local import SYSTEM
from . import words

ORDER_FILE = "order.json"
_SCRIPT_NAMES = ("launch.sh", "launch.cmd", "launch.ps1")
_IN_EVERY_SCRIPT = b"UNHANG_NODE"
_SHELL_SCRIPTS = (".sh", ".bat", ".cmd", ".ps1")
_MODES = ("--each-rank", "--once")
_SAME_RANK_EVERYWHERE = re.compile(r"--(?:node|machine)[-_]rank|--standalone")


class Order(Value, frozen=True):
    """It reaches another machine through the user's SSH only, and never over a channel."""

    command: tuple[str, ...]
    script: str = ""
    """The name of the launch script that takes `command` as its arguments, if one does."""
    plan: Plan | None = None

    def started_with(self, folder: Path) -> list[str]:
        """For a machine that has the script in this folder."""
        if not self.script:
            return list(self.command)
        return scripts.command(folder / self.script, self.command)

    @property
    def job(self) -> tuple[str, ...]:
        """The command without the launch script's own options."""
        rest = self.command
        while self.script and rest and rest[0].startswith("--"):
            rest = rest[2 if rest[0] == "--master" else 1 :]
        return rest


@dataclass(frozen=True)
class LaunchScript:
    path: Path
    content: bytes
    plan: Plan | None
    """From the report beside it, if that is of the same checkup."""


def read_script(path: Path) -> LaunchScript | None:
    """None unless unhang wrote it. A project may have a launch.sh of its own."""
    with contextlib.suppress(OSError):
        if path.name in _SCRIPT_NAMES and _IN_EVERY_SCRIPT in (content := path.read_bytes()):
            plan = None
            with contextlib.suppress(BadInput):
                plan = load_report(path.parent).plan
            return LaunchScript(path, content, plan if plan and _is_of(plan, content) else None)
    return None


def _is_of(plan: Plan, script: bytes) -> bool:
    return plan.digest.encode() in script and _MODES[0].encode() in script


def validated_script(folders: Sequence[Path]) -> LaunchScript | None:
    """The first that a checkup of several machines has left."""
    found = (read_script(folder / scripts.script_to_validate(SYSTEM.name)) for folder in folders)
    return next((s for s in found if s and s.plan and len(s.plan.nodes) > 1), None)


def refuse_mistakes(command: Sequence[str]) -> None:
    """Before any machine is logged in to, or checked."""
    first = command[0]
    if first.startswith("--"):
        raise BadInput(f"Put {first} before the --. After it comes only your job's own command.")
    if " " in first.strip() and not os.path.exists(first):
        raise BadInput(f"There is no program called {first!r}. Leave out the quotes around it.")
    script = command[1] if words.is_python(first) and command[1:] else first
    if script.endswith(".py") and not os.path.exists(script):
        raise BadInput(f"There is no script {script} in {Path.cwd()}.")
    for word in command[: words.script_place(command)] if words.has_launcher(command) else ():
        if _SAME_RANK_EVERYWHERE.fullmatch(option := word.partition("=")[0]):
            raise BadInput(
                f"Leave out {option}. Every machine runs this same command, and the launch script "
                "tells the launcher its place in the job. For example: -- torchrun train.py"
            )


def script_arguments(command: Sequence[str], options: Sequence[str] = ()) -> tuple[str, ...]:
    """How the launch script must be called to start this command, unless `options` say how."""
    if any(option in _MODES for option in options):
        return (*options, *command)
    flat = words.flattened(command)
    runs_python = words.script_place(flat) is not None or any(map(words.is_python, flat))
    is_shell_script = any(
        word.endswith(_SHELL_SCRIPTS) for word in flat[: words.script_place(flat)]
    )
    if words.has_launcher(flat) or is_shell_script or not runs_python:
        return (*options, "--once", *command)
    # A plain "python" would be a different one in the shell that SSH gives the other machines.
    plain = words.is_python(command[0]) and Path(command[0]).name == command[0]
    rest = command[1:] if plain else command
    if words.script_place(rest) == (1 if rest and rest[0] == "-m" else 0):
        return (*options, *rest)
    return (*options, "--each-rank", *command)


def shown(arguments: Sequence[str]) -> list[str]:
    return [w if re.fullmatch(r"[\w=.:/*-]+", w) else repr(w) for w in masked_words(arguments)]


def moved_master(plan: Plan) -> str | None:
    """The address that the launch script will take, if this machine has rank 0 and has moved."""
    node = own_node(plan)
    if not node or node.node_rank:
        return None
    planned = node.endpoint.address
    found = reachable_addresses(a for a in read_adapters() if a.name == node.endpoint.interface)
    alike = (
        ip for ip in found if (":" in ip) == (":" in planned) and not ip.startswith("169.254.")
    )
    return None if planned in found else next(alike, None)


def own_node(plan: Plan) -> Node | None:
    addresses, name = reachable_addresses(read_adapters()), socket.gethostname()
    by_address = (node for node in plan.nodes if node.endpoint.address in addresses)
    return next(by_address, None) or next((n for n in plan.nodes if n.hostname == name), None)
