"""What sh makes of a script that was saved with Windows line ends."""

import re
from pathlib import Path

from ...base.errors import BadInput
from ...model.machine import WindowsLineEnds
from . import sh
from .jobs import Settings, settings_of
from .scope import RETURN, Scope

_BREAKS_THE_SCRIPT = re.compile(
    r"(?:\\|(?:^|[\s;])(?:then|fi|do|done|esac|in|[{}])|^\s*\(.*\)|\.py[\"']?|>&\d)\r\n"
)
"""With a carriage return, a line is not continued, a block not closed, or a file not found."""


def effect_of_line_ends(path: Path, text: str, scope: Scope) -> WindowsLineEnds | None:
    """Reads the script of `scope` again, with each carriage return as a part of its line."""
    if not scope.windows_files:
        return None
    again = Scope(path, scope.inherited, keeps_returns=True)
    real: Settings | None
    try:
        sh.read(again.lines_of(text), again)
        real = settings_of(again)
    except (BadInput, RecursionError):
        real = None
    sources = scope.windows_files.values()
    code = (line for source in sources for line in re.findall(r"(?m)^(?!.*(?<!\S)#).*\n", source))
    broken = real is None or any(map(_BREAKS_THE_SCRIPT.search, code))
    names = tuple(name for name, value in (real or {}).items() if RETURN in (value or ""))
    files = tuple(str(file.absolute()) for file in scope.windows_files)
    return WindowsLineEnds(files, names, broken)
