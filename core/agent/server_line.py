"""From the line that starts a model server to this machine's version of it."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, field
from typing import Sequence

from .engines import Engine, Serve
from .flags import count_of, value_of
from .plan import Plan


@dataclass
class ServerLine:
    engine: Engine
    serve: Serve
    words: list[str]
    """The whole command, with this machine's flags."""
    arguments: list[str]
    """All that the engine is given, in the command or in its file of options."""
    added: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)

    def given(self, flag: str) -> str | None:
        return value_of(self.arguments, *flag.split())

    @property
    def is_head(self) -> bool:
        return not count_of(self.arguments, *self.serve.rank_flag.split())

    @property
    def uses_ray(self) -> bool:
        return self.given(self.serve.backend_flag) == "ray"

    def add(self, *words: str) -> None:
        self.words += words
        self.added += words
        self.arguments += words


def server_line(engine: Engine, command: Sequence[str], start: int, plan: Plan) -> ServerLine:
    """The engine's arguments begin at `start`. A flag that the user has given stays."""
    assert engine.serve
    serve, own = engine.serve, list(command[start:])
    line = ServerLine(engine, serve, list(command), [*_options_file(own), *own])
    master = f"[{plan.master}]" if ":" in plan.master else plan.master
    values = {"nodes": len(plan.nodes), "rank": plan.me, "master": plan.master, "port": plan.port}
    for flag, template in serve.layout.items() if plan.nodes[1:] else ():
        name, given = flag.split()[0], line.given(flag)
        planned = template.format(**values, master_with_port=f"{master}:{plan.port}")
        if given is None:
            line.add(name, planned)
        elif given != planned:
            line.conflicts.append(
                f"Your {name} {given} is used on {plan.own.label}, where the tested plan has "
                f"{planned}. Leave it out, and each machine gets its own."
            )
    if plan.nodes[1:] and line.given(serve.size_flags) is None:
        line.add(serve.size_flags.split()[0], str(plan.world))
    for flag in serve.worker_flags:
        if not line.is_head and line.given(flag) is None:
            line.add(flag)
        elif line.is_head and line.given(flag) is not None:
            line.conflicts.append(
                f"Your {flag} is used on {plan.own.label}, which should take the requests. "
                "Leave it out, and only the other machines get it."
            )
    return line


def _options_file(arguments: Sequence[str]) -> list[str]:
    """The plain values of `--config FILE`, as flags. Any that were added would overrule them."""
    with contextlib.suppress(OSError, ValueError):
        with open(value_of(arguments, "--config") or "", encoding="utf-8-sig") as file:
            pairs = re.findall(r"""^([\w-]+) *: *["']?([^\s"'#]+)""", file.read(2**20), re.M)
        return [f"--{name}={value}" for name, value in pairs if value.lower() != "false"]
    return []
