"""Getting paths and arguments past cmd, which parses a line twice and reads by code page."""

import base64
import re
import string
from collections.abc import Sequence
from pathlib import PureWindowsPath

from ..errors import BadInput
from . import quoting

MAX_LINE = 7000
"""cmd stops at 8191 characters, and the script adds its own."""

_SAFE_WORD = re.compile(r"[\w .:\\/+-]+")


def command(script: str, arguments: Sequence[str]) -> list[str]:
    """An argv that still means the same after subprocess has joined it and cmd has parsed it."""
    if quoting.checked_for_cmd(script).count("%") > 1:
        raise BadInput(f"cmd cannot run {script}, because it takes %...% for a variable.")
    if " " not in script and not _SAFE_WORD.fullmatch(script):
        # subprocess quotes only words with a space. Windows drops the detour unvisited.
        path = PureWindowsPath(script)
        script = str(path.parent / "a b" / ".." / path.name)
    if not all(_SAFE_WORD.fullmatch(word) for word in arguments):
        joined = "".join(quoting.checked(word) + "\0" for word in arguments)
        arguments = ["--base64=" + base64.b64encode(joined.encode()).decode()]
    if sum(len(word) + 3 for word in (script, *arguments)) > MAX_LINE:
        raise BadInput(f"cmd cannot take a command of more than {MAX_LINE} characters.")
    # cmd strips the outer quotes from a command that starts with one.
    return ["cmd.exe", "/d", "/v:off", "/c", "@", script, *arguments]


def search(path: str) -> str:
    """A line in ASCII that sets `_python` to `path`, with a wildcard for each other letter."""
    loops, known = [], ""
    variables = iter(string.ascii_letters)
    parts = re.split(r"[\\/]", quoting.checked_for_cmd(path).replace("%", "%%"))
    for number, part in enumerate(parts, 1):
        known += re.sub(r"[^\x00-\x7f]", lambda letter: "?" * _utf16_units(letter[0]), part)
        if not part.isascii() and (variable := next(variables, None)):
            loops.append(f'for {"/d " * (number < len(parts))}%%{variable} in ("{known}") do ')
            known = f"%%~{variable}"
        known += "\\" * (number < len(parts))
    return f'{"".join(loops)}if exist "{known}" set _python="{known}"'


def _utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
