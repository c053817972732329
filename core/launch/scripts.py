"""The launch scripts. Every machine renders the same bytes from the same plan."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ..model.machine import Machine, System
from ..model.plan import Node, Plan
from ..systems.traits import TRAITS, assignment
from . import batch
from .templates import address, fill, known_by_name, torchrun, tuning

_SCRIPTS = (
    ("launch.sh", "linux", "\n", "utf-8"),
    ("launch.cmd", "windows", "\r\n", "utf-8"),  # cmd misreads labels without CRLF
    ("launch.ps1", "windows", "\r\n", "utf-8-sig"),  # PowerShell 5.1 misreads it without a BOM
)


def render(plan: Plan) -> dict[str, bytes]:
    """The scripts by file name. Raises BadInput for a plan that cannot be written safely."""
    nodes = sorted(plan.nodes, key=lambda node: node.node_rank)
    scripts = {}
    for name, system, newline, encoding in _SCRIPTS:
        if served := [node for node in nodes if node.system == system]:
            text = fill(
                name,
                plan,
                served=served,
                known_by_name=known_by_name(served),
                windows=name != "launch.sh",
            )
            scripts[name] = text.replace("\n", newline).encode(encoding)
    return scripts


def torchrun_line(plan: Plan, node: Node) -> str:
    """What the script amounts to on that machine, settings included, for its sh or PowerShell."""
    settings = (assignment(s.name, s.value, node.system) for s in tuning(node))
    return "; ".join([*settings, torchrun(plan, node)])


def script_to_validate(system: System) -> str:
    return TRAITS[system].script


def command(script: Path, arguments: Sequence[str]) -> list[str]:
    """What runs that very file, also from a folder where nothing may be executed."""
    path = str(script.absolute())
    if script.suffix == ".cmd":
        return batch.command(path, arguments)
    if script.suffix == ".ps1":
        shell = shutil.which("pwsh") or "powershell.exe"
        return [shell, "-NoProfile", "-ExecutionPolicy", "Bypass", "-File", path, *arguments]
    return ["/bin/sh", path, *arguments]


def claims(node: Node, machine: Machine) -> bool:
    """Whether a script could take `machine` for `node`, and so run that node's interpreter."""
    planned = address(node)
    return planned.is_loopback or machine.adapter_of(str(planned)) is not None
