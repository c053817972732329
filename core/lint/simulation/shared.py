"""What the imagined ranks of one script share: its files, and a limit on the work."""

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..source.project import Project
from ..source.script import Script

Follows = Literal["all", "functions", "nothing"]
"""What a script is followed into, in other files. `functions` are only those that can wait."""


class TooComplex(Exception):
    """The script is over a limit. The message says which."""


@dataclass
class Simulation:
    script: Script
    project: Project
    steps: int
    """How many are left."""
    follows: Follows
    imported: dict[Path, Script] = field(default_factory=dict)
    assigned_in: dict[ast.stmt, set[str]] = field(default_factory=dict)
    """The names that each loop changes."""

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise TooComplex("has too many paths through it to be checked")
