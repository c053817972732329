"""From the command that the user typed to what `unhang run` starts on every machine."""

import contextlib
import os
import re
import socket
from collections.abc import Sequence
from pathlib import Path

from ...agent import commands
from ...agent.commands import split_options
from ...agent.job_start import RUN_VARIABLE
from ...base.errors import BadInput
from ...base.files import save
from ...base.values import Value
from ...launch import scripts
from ...machine.adapters import read_adapters
from ...model.machine import reachable_addresses
from ...model.plan import Node, Plan
from ...reports.loading import load_report
from ...systems.local import SYSTEM
from ...systems.processes import find_program
from .client import RunOptions

ORDER_FILE = "order.json"
_SCRIPT_NAMES = ("launch.sh", "launch.cmd", "launch.ps1")
_IN_EVERY_SCRIPT = b"UNHANG_NODE"
_SAME_RANK_EVERYWHERE = re.compile(r"--(?:node|machine)[-_]rank|--standalone")


class LaunchScript(Value, frozen=True):
    path: str
    content: bytes
    plan: Plan | None
    """From the report beside it, if that is of the same checkup."""


class Order(Value, frozen=True):
    """It reaches another machine through the user's SSH only, and never over a channel."""

    command: tuple[str, ...]
    script: LaunchScript | None = None
    """It takes `command` as its arguments."""

    @property
    def plan(self) -> Plan | None:
        return self.script.plan if self.script else None

    @property
    def in_container(self) -> bool:
        """On this machine."""
        return bool(self.plan and (node := own_node(self.plan)) and node.container)

    @property
    def has_agent(self) -> bool:
        return bool(self.script and RUN_VARIABLE.encode() + b'"' in self.script.content)

    @property
    def job(self) -> list[str]:
        """The command without the launch script's own options."""
        return split_options([*self.command])[1] if self.script else [*self.command]

    def started_in(self, run_folder: Path) -> list[str]:
        """A machine that lacks this very script gets a copy in the run's folder."""
        if not self.script:
            return list(self.command)
        path = Path(self.script.path)
        if not (os.path.isfile(path) and path.read_bytes() == self.script.content):
            save(path := run_folder / path.name, self.script.content)
        return scripts.command(path, self.command)


class Errand(Value, frozen=True):
    """What a login is for: to start an order, or else to come back to a run."""

    order: Order | None = None
    out: str = ""
    run: str = ""
    label: str = ""
    folders: tuple[str, ...] = ()
    """The project is the first of these that exists, or else is to be made at the first."""


def read_script(path: Path) -> LaunchScript | None:
    """None unless unhang wrote it. A project may have a launch.sh of its own."""
    with contextlib.suppress(OSError):
        if path.name in _SCRIPT_NAMES and _IN_EVERY_SCRIPT in (content := path.read_bytes()):
            plan = None
            with contextlib.suppress(BadInput):
                plan = load_report(path.parent).plan
            return LaunchScript(
                str(path.absolute()), content, plan if plan and _is_of(plan, content) else None
            )
    return None


def typed_order(command: Sequence[str], folder: Path) -> Order:
    """For a command that runs exactly as it was typed."""
    find_program(command, folder)
    script = read_script(folder / command[0])
    return Order(tuple(command[bool(script) :]), script)


def _is_of(plan: Plan, script: bytes) -> bool:
    return plan.digest.encode() in script and b"--each-rank" in script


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
    script = command[1] if commands.is_python(first) and command[1:] else first
    if script.endswith(".py") and not os.path.exists(script):
        raise BadInput(f"There is no script {script} in {Path.cwd()}.")
    for word in command[: commands.script_place(command)] if commands.launcher_in(command) else ():
        if _SAME_RANK_EVERYWHERE.fullmatch(option := word.partition("=")[0]):
            raise BadInput(
                f"Leave out {option}. Every machine runs this same command, and the launch script "
                "tells the launcher its place in the job. For example: -- torchrun train.py"
            )


def script_flags(options: RunOptions) -> list[str]:
    """Those of the options that are for the launch script."""
    if not options.command or not options.command[0].strip():
        raise BadInput("Give the command that starts the job. For example: -- train.py")
    switches = {
        "--each-rank": options.each_rank,
        "--once": options.once,
        "--any-world": options.any_world,
    }
    if options.container and options.no_script:
        raise BadInput("Only the launch script starts a job in a container. Leave out --no-script.")
    flags = [flag for flag, given in switches.items() if given]
    for flag, value in ("--master", options.master), ("--max-restarts", options.max_restarts):
        flags += [flag, str(value)] if value else []
    if options.each_rank and options.once:
        raise BadInput("Give --each-rank or --once, not both.")
    if flags and options.no_script:
        raise BadInput(f"{flags[0]} is for the launch script, and --no-script leaves that out.")
    return flags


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
