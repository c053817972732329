"""Finds scripts and notebooks, and parses them as Python itself would."""

import ast
import codecs
import contextlib
import io
import keyword
import os
import re
import sys
import tokenize
import warnings
from collections.abc import Sequence
from pathlib import Path

from ...base.errors import BadInput
from ...base.files import read_bytes, too_large
from ...base.text import listed
from . import notebooks
from .folders import PACKAGES
from .script import Script, position

MAX_SCRIPT_BYTES = 2 * 2**20
MAX_NOTEBOOK_BYTES = 64 * 2**20
"""With its outputs."""
_LARGE_LITERAL = 20_000
"""In characters. The syntax tree of data takes several hundred times its size."""
_HUGE_NUMBER = re.compile(r"0(?<!\w0)[xobXOB]\w{1000,}")
"""Python parses it, but refuses to print it."""
_PYTHON_2 = re.compile(r"Missing parentheses in call to|multiple exception types must be")
_NO_SOURCE = {"__pycache__", ".git"}
_MAX_NAMES = 10
_SUFFIXES = (".py", ".ipynb")
_AS_UTF_8 = "Open it in your editor, and save it with the encoding UTF-8."


def scripts_in(path: Path, limit: int) -> tuple[list[Path], list[Path]]:
    """The files to read, and the folders that were left out.

    A folder that cannot be listed is among the files, so that reading it gives the reason.
    """
    if not os.path.lexists(path):
        raise BadInput(f"There is no file or folder {path}.")
    if not path.is_dir():
        return [path], []
    found: list[Path] = []
    skipped: list[Path] = []
    walk = os.walk(path, onerror=lambda error: found.append(Path(error.filename)))
    for folder, folders, names in walk:
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        if is_environment and folder != str(path):
            skipped.append(Path(folder))
            folders.clear()
            continue
        below = [Path(folder, name) for name in sorted(folders) if name not in _NO_SOURCE]
        left_out = [f for f in below if f.name[0] == "." or f.name in PACKAGES or f.is_symlink()]
        skipped += left_out
        folders[:] = [f.name for f in below if f not in left_out]
        found += (Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES))
        if len(found) > limit:
            break
    if not found:
        raise BadInput(f"The folder {path} has no .py or .ipynb file.{not_read(skipped)}")
    return found, skipped


def not_read(folders: Sequence[Path]) -> str:
    """A sentence to add to another."""
    if not folders:
        return ""
    names = list(map(str, folders))
    if len(names) > _MAX_NAMES:
        names[_MAX_NAMES - 1 :] = [f"{len(names) - _MAX_NAMES + 1} more"]
    return (
        " Hidden folders, links to folders and installed packages are read only if you name them. "
        f"Not read: {listed(names)}."
    )


def read_script(file: Path) -> Script:
    if file.suffix.lower() == ".ipynb":
        source, cells = notebooks.code(file, read_bytes(file, MAX_NOTEBOOK_BYTES))
        if len(source) > MAX_SCRIPT_BYTES:
            raise too_large(f"The code in {file}", MAX_SCRIPT_BYTES)
    else:
        source, cells = _decode(file, read_bytes(file, MAX_SCRIPT_BYTES)), ()
    try:
        with warnings.catch_warnings(action="ignore"):
            source = _without_data(_HUGE_NUMBER.sub("0xFFFFFFFFFFFFFFFFF", source))
            return Script(str(file), Path(os.path.realpath(file)), source, ast.parse(source), cells)
    except SyntaxError as error:
        python = "Python {}.{}".format(*sys.version_info)
        hint = " It looks like Python 2." if _PYTHON_2.search(error.msg) else ""
        place = f"{file}:{position(cells, error.lineno or 1)}"
        raise BadInput(
            f"{place}: this is not valid in {python}: {error.msg.rstrip('.?')}.{hint}"
        ) from None
    except (RecursionError, MemoryError):
        raise BadInput(f"{file} is nested too deeply to be checked.") from None
    except ValueError as error:
        raise BadInput(f"{file} is not Python source: {error}.") from None


def _decode(file: Path, data: bytes) -> str:
    """By Python's own rule: UTF-8, unless a `coding` comment names another encoding."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(f"{file} is saved as UTF-16, which Python cannot run. {_AS_UTF_8}")
    if b"\0" in data:
        raise BadInput(
            f"{file} has NUL bytes, so Python cannot run it. It is a binary file, or UTF-16. "
            f"If it is a script: {_AS_UTF_8}"
        )
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        return data.decode(tokenize.detect_encoding(io.BytesIO(data).readline)[0])
    except (SyntaxError, UnicodeError, LookupError):
        # Python imports a module that has such bytes only in its comments.
        with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):
                ast.parse(data)
            return data.decode("utf-8-sig", "replace")
        raise BadInput(
            f"Python cannot decode {file}, so it cannot run it either. The file is not UTF-8, and "
            f"has no `coding` comment that names its encoding correctly. {_AS_UTF_8}"
        ) from None


def _without_data(source: str) -> str:
    """Empties large brackets that hold only constants. Every line keeps its number."""
    if source.count(",") < _LARGE_LITERAL // 2:
        return source
    starts = [0, 0, *(match.end() for match in re.finditer("\n", source))]
    opened: list[int] = []
    spans: list[tuple[int, int]] = []
    last_name = -1
    with contextlib.suppress(tokenize.TokenError, SyntaxError):  # the parser will say what is wrong
        for kind, text, (line, column), _, _ in tokenize.generate_tokens(
            io.StringIO(source).readline
        ):
            if kind == tokenize.NAME and not keyword.iskeyword(text):
                last_name = starts[line] + column
            elif kind == tokenize.OP and text in "([{":
                opened.append(starts[line] + column + 1)
            elif kind == tokenize.OP and text in ")]}" and opened:
                start, end = opened.pop(), starts[line] + column
                if last_name < start and end - start > _LARGE_LITERAL:
                    while spans and spans[-1][0] > start:
                        spans.pop()
                    spans.append((start, end))
    parts, done = [], 0
    for start, end in spans:
        parts += [source[done:start], "...", "\n" * source.count("\n", start, end)]
        done = end
    return "".join([*parts, source[done:]])
