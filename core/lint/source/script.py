"""A script's text, and what it says about how it is meant to be started."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ...model.codes import FindingCode
from ...model.findings import Finding, Fix

_SEVERAL = re.compile(
    r"node[_-]?rank|machine[_-]rank|n(?:um)?[_-]?(?:nodes|machines)\b(?![= ]+1\b)|--nodes\b"
    r"|multi[_ -]?(?:node|machine)"
    r"|\b(?:two|2|both|each|every|several|across|other) (?:machine|node|workstation|host|server)",
    re.IGNORECASE,
)
_ONE = re.compile(
    r"--standalone|--nnodes[= ]1\b|\b(?:single|one)[_ -](?:node|machine|host|workstation)",
    re.IGNORECASE,
)
_TORCHRUN = re.compile(r"(?:torchrun|torch\.distributed\.(?:run|launch))[\s\\]{1,20}--\w")
_RANK_VARIABLE = re.compile(r"(?:get|getenv)\([\"']RANK[\"']|\[[\"']RANK[\"']\](?!\s*=[^=])")
_STARTS_OTHERS = {"Popen", "Process", "Thread", "fork", "Pool", "submit", "spawn", "remote"}
_IMPORT = re.compile(r"^[ \t]*(?:import|from) +(\w+)", re.MULTILINE)
_STATED_PORT = re.compile(r"--(?:master[_-]port[= ]|rdzv[_-]endpoint[= ]\S{1,255}:)(\d{1,5})")


def position(cells: tuple[tuple[int, int], ...], line: int) -> str:
    """For a location: `7`, or `cell 3:2`."""
    inside = (f"cell {cell}:{line - first + 1}" for first, cell in reversed(cells) if first <= line)
    return next(inside, str(line))


@dataclass(frozen=True)
class Script:
    name: str
    source: str
    tree: ast.Module
    cells: tuple[tuple[int, int], ...] = ()
    """For a notebook: the first line and the number of each cell."""

    @cached_property
    def imports(self) -> frozenset[str]:
        """The top-level packages."""
        return frozenset(_IMPORT.findall(self.source))

    def shows(self, pattern: str) -> bool:
        if pattern not in self._shown:
            self._shown[pattern] = bool(pattern and re.search(pattern, self.source, re.IGNORECASE))
        return self._shown[pattern]

    @cached_property
    def _shown(self) -> dict[str, bool]:
        return {}

    @cached_property
    def words(self) -> Counter[object]:
        """The names and constants in its code, without the comments."""
        kinds = (ast.Name, ast.Attribute, ast.Constant)
        nodes = (node for node in ast.walk(self.tree) if isinstance(node, kinds))
        return Counter(
            n.attr if isinstance(n, ast.Attribute) else n.id if isinstance(n, ast.Name) else n.value
            for n in nodes
        )

    @cached_property
    def several_machines(self) -> bool:
        return bool(_SEVERAL.search(self.source))

    @cached_property
    def one_machine(self) -> bool:
        return bool(_ONE.search(self.source)) and not self.several_machines

    @cached_property
    def torchrun(self) -> bool:
        return "LOCAL_RANK" in self.words or bool(_TORCHRUN.search(self.source))

    @cached_property
    def launched(self) -> bool:
        """Something else starts it several times."""
        return self.torchrun or bool(_RANK_VARIABLE.search(self.source))

    @cached_property
    def starts_others(self) -> bool:
        return not _STARTS_OTHERS.isdisjoint(self.words)

    @cached_property
    def stated_ports(self) -> set[int]:
        """The ports in the command lines that its comments give."""
        return set(map(int, _STATED_PORT.findall(self.source)))

    def join_after_start(self, line: int) -> int | None:
        """Where the loop that makes a process on this line also waits for that process to end."""
        for loop in ast.walk(self.tree):
            if isinstance(loop, ast.For):
                lines = {ast.unparse(s): s.lineno for s in loop.body if isinstance(s, ast.Expr)}
                for made in loop.body:
                    if isinstance(made, ast.Assign) and made.value.lineno == line:
                        return lines.get(f"{ast.unparse(made.targets[0])}.join()")
        return None

    @cached_property
    def _lines(self) -> list[str]:
        return re.split(r"\r\n|\r|\n", self.source)

    def at(self, line: int) -> str:
        """For a sentence: `line 7`, or `line 2 of cell 3`."""
        cell, _, number = position(self.cells, line).rpartition(":")
        return f"line {number} of {cell}" if cell else f"line {number}"

    def quote(self, node: ast.expr | ast.stmt | ast.ExceptHandler) -> str:
        return ast.unparse(node).partition("\n")[0].rstrip(":")[:80]

    def finding(
        self,
        code: FindingCode,
        line: int,
        summary: str,
        fix: str,
        *,
        certain: bool,
        also: Iterable[int] = (),
    ) -> Finding:
        """`also` are further lines to quote."""
        lines = sorted({line, *also} - {0})
        return Finding(
            code=code,
            severity="error" if certain else "warning",
            machine=None,
            summary=summary,
            evidence=tuple(
                f"{self.name}:{position(self.cells, n)}: {self._lines[n - 1].strip()[:200]}"
                for n in lines
            ),
            fix=Fix(fix),
            location=f"{self.name}:{position(self.cells, line)}",
        )
