"""The code of a Jupyter notebook, as one script."""

import ast
import codecs
import re
import warnings
from pathlib import Path

import msgspec

from ...base.errors import BadInput

_PYTHON_CELL = re.compile(r"%%(?:time|timeit|capture|prun|px|(?:writefile|file) .*\.py\b)")
_MAGIC = re.compile(
    r"^([ \t]*)(?:(?:[\w, ]{1,80}= *)?[!%?](?:.*\\\n)*.*|[\w.]+\?\??|"
    r"(?:pip|conda|cd|ls) [\w-].*)$",
    re.MULTILINE,
)


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def code(file: Path, data: bytes) -> tuple[str, tuple[tuple[int, int], ...]]:
    """The source, with the first line and the number of each cell in it."""
    try:
        cells = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=_Notebook).cells
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"{file} is not a Jupyter notebook: {error}.") from None
    parts, starts, line = [], [], 1
    for number, cell in enumerate(cells, 1):
        text = re.sub(r"\r\n?", "\n", "".join(cell.source)) + "\n"
        other_language = text.lstrip().startswith("%%") and not _PYTHON_CELL.match(text.lstrip())
        if cell.cell_type == "code" and not other_language:
            parts.append(text if _is_python(text) else _MAGIC.sub(_as_pass, text))
            starts.append((line, number))
            line += text.count("\n")
    return "".join(parts), tuple(starts)


def _as_pass(magic: re.Match[str]) -> str:
    return magic[1] + "pass" + "\n" * magic[0].count("\n")


def _is_python(text: str) -> bool:
    """A line of plain Python can start with `%` too, so only a cell that needs it is changed."""
    if not _MAGIC.search(text):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
