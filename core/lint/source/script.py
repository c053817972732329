"""A file's text and syntax tree, and a line in it."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_MAX_TARGETS = 20
_SIMPLE = (ast.Assign, ast.Expr, ast.Return, ast.AnnAssign)
"""The commonest statements without a block."""
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")


def position(cells: tuple[tuple[int, int], ...], line: int) -> str:
    """For a location: `7`, or `cell 3:2`."""
    inside = (f"cell {cell}:{line - first + 1}" for first, cell in reversed(cells) if first <= line)
    return next(inside, str(line))


def statements(node: ast.AST, *, deep: bool) -> Iterator[ast.stmt]:
    """Those in its blocks, in order. If `deep`, also those in its functions and classes."""
    pending = [node]
    while pending:
        if (current := pending.pop()) is not node and isinstance(current, ast.stmt):
            yield current
            if not deep and isinstance(current, Definition):
                continue
        if not isinstance(current, _SIMPLE):
            for block in reversed(_BLOCKS):
                pending += reversed(getattr(current, block, ()))


@dataclass(frozen=True, eq=False)
class Script:
    name: str
    """Its path as the user would type it."""
    path: Path
    source: str
    tree: ast.Module
    cells: tuple[tuple[int, int], ...] = ()
    """For a notebook: the first line and the number of each cell."""
    _shown: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def import_statements(self) -> list[ast.Import | ast.ImportFrom]:
        found = statements(self.tree, deep=True)
        return [node for node in found if isinstance(node, ast.Import | ast.ImportFrom)]

    @cached_property
    def modules(self) -> list[str]:
        """Those that it imports by their full names."""
        return [
            getattr(node, "module", None) or alias.name
            for node in self.import_statements
            if not getattr(node, "level", 0)
            for alias in node.names
        ]

    @cached_property
    def imports(self) -> frozenset[str]:
        """The top-level packages."""
        return frozenset(module.partition(".")[0] for module in self.modules)

    @cached_property
    def definitions(self) -> dict[str, list[ast.stmt]]:
        """The statements at the top of the module that give each name a value."""
        found: dict[str, list[ast.stmt]] = {}
        for node in statements(self.tree, deep=False):
            names = []
            if isinstance(node, Definition):
                names = [node.name]
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                parts = (part for target in targets for part in getattr(target, "elts", [target]))
                names = [part.id for part in parts if isinstance(part, ast.Name)][:_MAX_TARGETS]
            for name in names:
                found.setdefault(name, []).append(node)
        return found

    @property
    def is_program(self) -> bool:
        """Running it does more than define names."""
        top = statements(self.tree, deep=False)
        return any(isinstance(s, ast.Expr) and isinstance(s.value, ast.Call) for s in top)

    @cached_property
    def changing(self) -> frozenset[str]:
        """The module's variables that its functions can change."""
        found = statements(self.tree, deep=True) if "global " in self.source else ()
        return frozenset(n for node in found if isinstance(node, ast.Global) for n in node.names)

    def shows(self, pattern: str) -> bool:
        """The pattern is in lower case."""
        if pattern not in self._shown:
            self._shown[pattern] = bool(pattern and re.search(pattern, self.source.lower()))
        return self._shown[pattern]

    @cached_property
    def words(self) -> Counter[object]:
        """The names and constants in its code, without the comments."""
        kinds = (ast.Name, ast.Attribute, ast.Constant)
        nodes = (node for node in ast.walk(self.tree) if isinstance(node, kinds))
        return Counter(
            n.attr if isinstance(n, ast.Attribute) else n.id if isinstance(n, ast.Name) else n.value
            for n in nodes
        )

    def uses(self, word: str) -> bool:
        return word in self.source and word in self.words

    @cached_property
    def lines(self) -> list[str]:
        return self.source.split("\n")


class Line(NamedTuple):
    script: Script
    number: int

    @property
    def location(self) -> str:
        return f"{self.script.name}:{position(self.script.cells, self.number)}"

    @property
    def text(self) -> str:
        return self.script.lines[self.number - 1].strip()

    def seen_from(self, other: "Line") -> str:
        """For a sentence about `other`: `line 7`, `line 2 of cell 3`, or `line 7 of utils.py`."""
        cell, _, number = position(self.script.cells, self.number).rpartition(":")
        file = self.script.name if self.script is not other.script else ""
        return " of ".join(filter(None, (f"line {number}", cell, file)))
