"""The first thing that runs on a machine reached by SSH: it finds or sets up unhang, and starts it.

It arrives on standard input. Standard library only, Python 3.8 and later.
"""

from __future__ import annotations

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile

TYPE_CHECKING = False  # a job waits for this program, so it imports little
if TYPE_CHECKING:
    from typing import Any

MARK = "unhang-ssh:"
_PLATFORM = (
    "import sys,sysconfig;"
    "print((3,11)<=sys.version_info<(3,15) and sysconfig.get_config_var('EXT_SUFFIX'))"
)
_RUN = (
    "import runpy,sys;sys.path.insert(0,sys.argv.pop(1));"
    "runpy.run_module('unhang.app',run_name='__main__')"
)
_PYTHONS = (
    *("~/*conda*/bin/python3", "~/miniforge*/bin/python3", "~/*conda*/envs/*/bin/python3"),
    *("~/*conda*/python.exe", "~/miniforge*/python.exe", "~/*conda*/envs/*/python.exe"),
    "~/.pyenv/versions/*/bin/python3",
    "~/AppData/Local/Programs/Python/*/python.exe",
)


def tell(**message: Any) -> None:
    print("\n" + MARK + json.dumps(message), flush=True)


def run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def installed(training_python: str) -> list[str] | None:
    """SSH gives a command a short PATH, so the usual places are added."""
    own = (os.path.dirname(python) for python in (training_python, sys.executable) if python)
    # On Windows, conda and python.org keep programs one folder below the interpreter.
    beside = [place for folder in own for place in (folder, os.path.join(folder, "Scripts"))]
    places = filter(None, [os.environ.get("PATH"), os.path.expanduser("~/.local/bin"), *beside])
    found = shutil.which("unhang", path=os.pathsep.join(places))
    return [found] if found else None


def recent_python(training_python: str) -> tuple[str, str] | None:
    import glob

    named = [shutil.which(f"python3.{minor}") for minor in range(14, 10, -1)]
    others = [p for place in _PYTHONS for p in glob.glob(os.path.expanduser(place))]
    for python in filter(None, [sys.executable, *named, shutil.which(training_python), *others]):
        platform = run(python, "-c", _PLATFORM).stdout.strip()
        if platform not in ("", "False"):
            return python, platform
    return None


def set_up(folder: str, python: str, packed: dict[str, Any]) -> str | None:
    """Returns what went wrong. The folder appears only when the copy works."""
    import io
    import zipfile

    unfinished = folder + ".unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(base64.b64decode(packed["files"]))).extractall(unfinished)
    test = [python, "-I", "-S", "-c", _RUN, unfinished, "join", "--help"]
    done = run(*test)
    if done.returncode:
        pip = [python, "-m", "pip", "install", "--no-input", "--upgrade", "--target", unfinished]
        done = run(*pip, *packed["requirements"])
        done = done if done.returncode else run(*test)
    if done.returncode:
        shutil.rmtree(unfinished, ignore_errors=True)
        return "setting up unhang failed: " + done.stderr.strip()[-600:]
    os.rename(unfinished, folder)
    return None


def private_copy(training_python: str) -> list[str] | None:
    tell(which_copy=True)
    name = json.loads(sys.stdin.readline())
    found = recent_python(training_python)
    if not found:
        tell(error="unhang is not installed, and a private copy needs Python 3.11 to 3.14.")
        return None
    python, platform = found
    home = os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    folder = os.path.join(home, "unhang", name + os.path.splitext(platform)[0])
    if not os.path.isdir(folder):
        tell(missing=folder, platform=platform)
        answer = sys.stdin.readline()
        problem = set_up(folder, python, json.loads(answer)) if answer else "it was declined."
        if problem:
            tell(error=problem)
            return None
    return [python, "-I", "-S", "-c", _RUN, folder]


def first_that_exists(places: list[str]) -> str | None:
    return next(filter(os.path.exists, map(os.path.expanduser, places)), None)


def start(command: list[str], files: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory(prefix="unhang-ssh-") as folder:
        for name, content in files.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.write(base64.b64decode(content))
        subprocess.call([*command, *(["--files", folder] if files else [])])


def main() -> None:
    tell()
    request = json.loads(sys.stdin.readline())
    folder = first_that_exists(request["folders"])
    if not folder:
        return tell(no_folder=True)
    os.chdir(folder)
    python = first_that_exists(request["pythons"]) or ""
    command = installed(python) or private_copy(python)
    if command:
        tell(connection=os.environ.get("SSH_CONNECTION", ""), folder=os.getcwd())
        same_python = ["--python", python] if python else []
        start([*command, *request["arguments"], *same_python], request["files"])


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        tell(error=str(error))
