"""A `--python` that is no interpreter, but starts one somewhere else, as `docker exec` does."""

import contextlib
import os
import shutil
import subprocess
import tempfile

from ..base.errors import BadInput
from ..base.text import listed
from ..systems.processes import child_environment, child_options

_PATIENCE = 10.0
_MARK = "unhang-wrapper:"
_TEST = f"""
import os, sys
def has_descriptor():
    try:
        return os.read(int(sys.argv[1]), 6) == b"unhang"
    except OSError:
        return False
kept = "UNHANG_WRAPPER_TEST" in os.environ, os.path.exists(sys.argv[2]), has_descriptor()
print("{_MARK}" + "".join("01"[one] for one in kept))
"""
_NEEDED = ("unhang's variables", "this machine's temporary files", "open files")
_INSTEAD = (
    "Give the path of the environment's own Python. If that is in a container, name it with "
    "--container NAME."
)


def refuse_command_line(text: str) -> None:
    program, *arguments = text.split() or [""]
    if arguments and (shutil.which(program) or os.path.basename(program) == program):
        raise BadInput(
            f"The training interpreter must be one program, and {text!r} is a command with "
            f"arguments. unhang must start the ranks itself, to test and stop them. {_INSTEAD}"
        )


def refuse_lossy_wrapper(python: str) -> None:
    """A script that only hands over to a Python, as pyenv's do, is fine."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired), open(python, "rb") as program:
        if program.read(2) == b"#!" and (lost := _lost_by(python)):
            raise BadInput(
                f"{python} is a wrapper, and the Python that it starts does not get "
                f"{listed(lost, 'or')}. The tests and the launch script need that. {_INSTEAD}"
            )


def _lost_by(wrapper: str) -> list[str]:
    with tempfile.NamedTemporaryFile(prefix="unhang-", buffering=0) as file:
        file.write(b"unhang")
        file.seek(0)
        printed = subprocess.run(
            [wrapper, "-c", _TEST, str(file.fileno()), file.name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            pass_fds=[file.fileno()],
            timeout=_PATIENCE,
            env=child_environment({"UNHANG_WRAPPER_TEST": "1"}),
            **child_options(),
        ).stdout
    kept = printed.decode(errors="replace").partition(_MARK)[2]
    return [what for what, flag in zip(_NEEDED, kept, strict=False) if flag == "0"]
