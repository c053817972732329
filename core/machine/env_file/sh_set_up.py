"""Files that set up a shell, such as `activate` and `.bashrc`.

Most of such a file only a shell can follow, and none of that is a setting of the job.
"""

import re

_HINT = re.compile(r"activate|conda|mamba|bashrc|profile|lmod|modules|shell.\w* hook")
_FILE = re.compile(
    r"(^|/)(activate|(conda|mamba)\.sh|\.?(bash[._])?(bashrc|profile)|(profile\.d|init)/[^/]+)$"
)
_SIMPLE = re.compile(r"\w+=|export |source |\. ")
_OPENS = re.compile(r"(if|case|for|while|function) |\w+ *\(\)")
_CLOSES = re.compile(r"(fi|esac|done|\})|\S.*; *(fi|esac|done|\})\s*$")
_REST_IS_FOR_A_TERMINAL = re.compile(r"case \$- |.*(\$-|PS1).*return")


def seems_one(command: str) -> bool:
    """What it loads may then be unknown or missing."""
    return bool(_HINT.search(command))


def is_one(file: str) -> bool:
    return bool(_FILE.search(file))


def simple_lines(source: str) -> str:
    """What a user may have added to it. The lines keep their numbers."""
    lines, depth = [], 0
    for line in source.splitlines(keepends=True):
        if _REST_IS_FOR_A_TERMINAL.match(line):
            break
        depth += bool(_OPENS.match(line))
        lines.append(line if not depth and _SIMPLE.match(line) else "\n")
        depth -= bool(depth and _CLOSES.match(line))
    return "".join(lines)
