"""How unhang itself is installed: as a Python package, or as a bundle that is no interpreter."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

from ..base import quoting

PROBE_FLAG = "--probe-worker"
"""Makes the bundle's console program the probe worker."""

MODULE_FLAG = "--module"
"""Makes it call `main` of the module that follows, with the remaining arguments."""
_CALL_MAIN = (
    "import importlib, json, os, sys; sys.path[:], name = json.loads(os.environ.pop('_MODULE')); "
    "sys.exit(importlib.import_module(name).main(sys.argv[1:]))"
)

_WINDOWS = sys.platform == "win32"


def is_bundle() -> bool:
    return bool(getattr(sys, "frozen", False))


def console_program() -> Path:
    """It lies beside the window program of a bundle, and beside an environment's interpreter."""
    return Path(sys.executable).with_name("unhang.exe" if _WINDOWS else "unhang")


def module_command(name: str) -> tuple[list[str], dict[str, str]]:
    """The command and the variables that call `main(arguments)` of one of unhang's modules."""
    if is_bundle():
        return [str(console_program()), MODULE_FLAG, name], {}
    python = sys.executable.replace("pythonw.exe", "python.exe")  # its children need a console
    return [python, "-P", "-c", _CALL_MAIN], {
        "_MODULE": json.dumps([[*filter(None, sys.path)], name])
    }


def command_here() -> str:
    """What starts unhang in this user's shell, from any folder."""
    program = console_program()
    if _on_path() or not program.is_file():
        return "unhang"
    return _for_powershell(str(program)) if _WINDOWS else quoting.sh(str(program))


def _for_powershell(path: str) -> str:
    """A plain path works in cmd too. Without the &, PowerShell takes a quoted one for text."""
    return path if re.fullmatch(r"[\w:\\.-]+", path) else f"& {quoting.powershell(path)}"


def command_there() -> str:
    """The same for another machine. A bundle may have been unpacked anywhere there."""
    if not is_bundle() or _on_path():
        return "unhang"
    return r".\unhang" if _WINDOWS else "./unhang"


def _on_path() -> bool:
    # On Windows `which` also looks in the current folder, as PowerShell does not.
    return os.path.isabs(shutil.which("unhang") or "")


def runs_own_module(arguments: list[str]) -> bool:
    """Such a process has the user's variables, and never becomes a rank."""
    return _CALL_MAIN in arguments
