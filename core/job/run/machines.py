"""Which machines `unhang run` logs in to, and which earlier checkup was of them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ...base.errors import BadInput
from ...base.text import counted, listed
from ...base.values import MAX_MACHINES
from ...machine.interpreters import choose_interpreter
from ...model.plan import Plan
from ...pairing.ssh import parse_destination
from ...pairing.targets import remembered_targets
from .folders import remembered_outs
from .order import LaunchScript, own_node, validated_script


@dataclass(frozen=True)
class Remote:
    destination: str
    folder: str | None = None
    """By default, the same as here."""


def of_another_project(typed: Sequence[str]) -> LaunchScript | None:
    """The latest checkup of the same machines, with the interpreter that one here would test."""
    known = {target.destination: target.hostname for target in remembered_targets()}
    wanted = sorted(known.get(d, "") for d in set(map(parse_destination, typed or [*known])))
    for out in remembered_outs() if wanted else ():
        script = validated_script([out])
        if script and script.plan and (own := own_node(script.plan)):
            others = sorted(node.hostname for node in script.plan.nodes if node is not own)
            if others == wanted and _same_program(own.python, choose_interpreter(None)):
                return script
    return None


def _same_program(one: str, other: str) -> bool:
    """A venv's python is a link to its base, so the folder counts too."""
    return all(
        os.path.realpath(part(one)) == os.path.realpath(part(other))
        for part in (os.path.dirname, str)
    )


def choose_remotes(typed: Sequence[str], folders: Sequence[str], plan: Plan | None) -> list[Remote]:
    """Those that were typed, or else the remembered ones that the plan is for."""
    own = plan and own_node(plan)
    others = [node for node in plan.nodes if node is not own] if plan else []
    names = {node.hostname for node in others}
    known = [t.destination for t in remembered_targets() if not plan or t.hostname in names]
    destinations = list(dict.fromkeys(map(parse_destination, typed or known)))
    if plan and not own:
        raise BadInput(
            f"The launch script is for {listed(node.label for node in others)}, and this machine "
            "is not one of them. Run the checkup again: unhang host --ssh USER@HOST"
        )
    if plan and len(destinations) != len(others):
        raise BadInput(
            f"The launch script is for this machine and {listed(node.label for node in others)}. "
            f"Give --ssh USER@HOST for {'each of those' if others[1:] else 'that machine'}, or run "
            "the checkup again: unhang host --ssh USER@HOST"
        )
    if not 0 < len(destinations) < MAX_MACHINES:
        raise BadInput(
            f"Name each other machine, up to {MAX_MACHINES - 1}: "
            "unhang run --ssh USER@HOST -- train.py"
        )
    if len(folders) not in (0, 1, len(destinations)):
        machines = counted(len(destinations), "other machine")
        raise BadInput(f"Give --ssh-folder once, or once for each of the {machines}.")
    each = list(folders) * len(destinations) or [""] * len(destinations)
    return [Remote(d, folder or None) for d, folder in zip(destinations, each, strict=False)]
