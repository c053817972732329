"""Between a run's order and the project: its interpreter, its variables, and its command."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ...agent import commands
from ...base.text import listed
from ...machine.interpreters import project_python, python_beside
from ...model import codes
from ...model.findings import Finding, Fix
from ...project import variables
from ...project.findings import EVERYTHING
from ...project.local import LocalProject
from .client import Client
from .messages import Given, Hello
from .order import Order, own_node


def open_project(order: Order, folder: Path, given: Mapping[str, str]) -> LocalProject:
    command = commands.flattened(order.job)
    return LocalProject(folder, command, _interpreter(order, command), given)


def choose_variables(project: LocalProject, named: Mapping[str, str], client: Client) -> Given:
    """On the host. Values are never shown."""
    read, folder = project.description.needs.variables, project.folders.project
    if chosen := variables.choose(os.environ, named, read, folder):
        client.on_notice(f"Every machine gets {listed(chosen)} from this one.")
    return Given(chosen, folder, str(Path.home()))


def moved(order: Order, given: Given, project: Path) -> tuple[Order, dict[str, str]]:
    """With this machine's project in place of the host's, and its home if the host's is absent."""
    folders = {given.folder: str(project)}
    if not os.path.isdir(given.home):
        folders.setdefault(given.home, str(Path.home()))
    command = tuple(variables.moved(word, folders) for word in order.command)
    values = {name: variables.moved(value, folders) for name, value in given.variables.items()}
    return replace(order, command=command), values


def different_commands(hellos: Mapping[str, Hello], allowed: Sequence[str]) -> list[Finding]:
    (host, ours), *others = hellos.items()
    fix = Fix("Type the same command on every machine. If that is meant, add --allow-differences.")
    return [
        Finding(
            codes.JOB_DIFFERS,
            "warning" if EVERYTHING in allowed else "error",
            label,
            f"{label} and {host} were given different commands.",
            (f"{host}: {commands.shown(ours.words)}", f"{label}: {commands.shown(theirs.words)}"),
            fix,
            index,
        )
        for index, (label, theirs) in enumerate(others, 1)
        if theirs.words != ours.words
    ]


def _interpreter(order: Order, command: Sequence[str]) -> str | None:
    """None where another program chooses it, as conda run and docker do."""
    if order.in_container:
        return None
    first = command[0] if command else ""
    if commands.program(first) in ("uv", "pixi"):
        return project_python()
    starts_ranks = any(commands.launcher_at([first, word], 0) for word in ("launch", "serve"))
    is_python_program = commands.is_python(first) or starts_ranks
    is_script = first == "-m" or first.endswith(".py")
    if order.plan and (is_script or (is_python_program and Path(first).name == first)):
        node = own_node(order.plan)
        return node.python if node else None
    if is_python_program and (found := shutil.which(first)):
        return found if commands.is_python(first) else python_beside(found)
    return None
