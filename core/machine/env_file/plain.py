"""A .env file: NAME=value on each line, where a value may hold spaces without quotes."""

import io
import re
from collections.abc import Iterator

from dotenv.parser import Binding, parse_stream

from ...model.variables import KNOWN
from . import sh
from .scope import Scope, matters

_SHELL_LINE = re.compile(
    r"(if|for|while|case|unset|source|\.|cd|env|set|declare|readonly|export|function|exit)\s.*"
    r"|\"?\$.*|[^#]*(\bpython|\bsrun|&&|[;&]\s*$|[{\\]$).*"
)
_SHELL_VALUE = re.compile(r"\s+(\w+=|python|torchrun|accelerate|&&)|;\s|\\$|\$\{[^}]*[\"']")
_SHELL_SETTING = re.compile(r"[;&|\"'\\]|\s\S*[./]")


def is_plain(text: str) -> bool:
    return not any(_needs_a_shell(source, binding) for _, source, binding in _entries(text))


def is_for_sh(text: str) -> bool:
    """Only sh needs `export`, and only sh forbids spaces around the equals sign."""
    sources = [source for _, source, _ in _entries(text) if matters(source)]
    exported = (re.match(r"export +[A-Z_]+=", source) for source in sources)
    return any(exported) and not any(re.match(r"[^=]*\s=", source) for source in sources)


def _needs_a_shell(source: str, binding: Binding) -> bool:
    if binding.error or binding.value is None or not (binding.key or "").isidentifier():
        is_misspelt = re.match(r"\w+([\s:][^=]*)?$", source) and source.upper().startswith(KNOWN)
        return bool(_SHELL_LINE.match(source) or matters(source)) and not is_misspelt
    if _quote(source):
        return False
    is_setting = matters(source) and _SHELL_SETTING.search(binding.value)
    return bool(is_setting or _SHELL_VALUE.search(binding.value))


def read(text: str, scope: Scope) -> None:
    for line, source, binding in _entries(text):
        scope.at(line)
        name, value = binding.key or "", binding.value
        name = name.upper() if name.upper() in KNOWN else name
        if value is None or not name.isidentifier():
            if source.upper().startswith(KNOWN):
                raise scope.refusal(f"cannot read {source[:80]!r}")
        elif not re.search("[$`]|%\\w", value):
            scope.set(name, value, export=True)
        elif _quote(source) == "'" or "%" in value:  # The readers of such files disagree.
            scope.set(name, scope.computed(value), export=True)
        else:
            scope.set(name, sh.expand(value, scope), export=True)


def _entries(text: str) -> Iterator[tuple[int, str, Binding]]:
    for binding in parse_stream(io.StringIO(text)):
        whole, line = binding.original
        if (source := whole.strip()) and not source.startswith("#"):
            yield line + whole[: whole.index(source)].count("\n"), source, binding


def _quote(source: str) -> str:
    first = source.partition("=")[2].lstrip()[:1]
    return first if first in "\"'" else ""
