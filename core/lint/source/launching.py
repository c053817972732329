"""What source text says about how it is meant to be started."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .script import Line, Script, statements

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
_STATED_PORT = re.compile(r"--(?:master[_-]port[= ]|rdzv[_-]endpoint[= ]\S{1,255}:)(\d{1,5})")


@dataclass(frozen=True)
class Launching:
    scripts: Sequence[Script]

    def uses(self, word: str) -> bool:
        return any(script.uses(word) for script in self.scripts)

    @cached_property
    def _text(self) -> str:
        return "\n".join(script.source for script in self.scripts)

    @cached_property
    def several_machines(self) -> bool:
        return bool(_SEVERAL.search(self._text))

    @cached_property
    def one_machine(self) -> bool:
        is_test = any(script.imports & {"pytest", "unittest"} for script in self.scripts)
        return is_test or (bool(_ONE.search(self._text)) and not self.several_machines)

    @cached_property
    def torchrun(self) -> bool:
        return self.uses("LOCAL_RANK") or bool(_TORCHRUN.search(self._text))

    @cached_property
    def launched(self) -> bool:
        """Something else starts it several times."""
        return self.torchrun or bool(_RANK_VARIABLE.search(self._text))

    @cached_property
    def starts_others(self) -> bool:
        return any(map(self.uses, _STARTS_OTHERS))

    @cached_property
    def stated_ports(self) -> set[int]:
        """The ports in the command lines that its comments give."""
        return set(map(int, _STATED_PORT.findall(self._text)))


def join_after_start(line: Line) -> Line | None:
    """Where the loop that makes a process on this line also waits for that process to end."""
    for loop in statements(line.script.tree, deep=True):
        if isinstance(loop, ast.For):
            lines = {ast.unparse(s): s.lineno for s in loop.body if isinstance(s, ast.Expr)}
            for made in loop.body:
                if isinstance(made, ast.Assign) and made.value.lineno == line.number:
                    joined = lines.get(f"{ast.unparse(made.targets[0])}.join()")
                    return Line(line.script, joined) if joined else None
    return None
