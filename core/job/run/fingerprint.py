"""What this machine is about to run, in a form that can be sent: hashes, and no contents."""

import contextlib
import hashlib
import itertools
import json
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from ...agent import commands
from ...base.tasks import in_thread, within
from ...base.values import TEXT_LIMIT, Name, Text, Value
from ...machine.interpreters import project_python, python_beside
from ...systems.processes import capture
from .order import Order, own_node

MAX_FILES = 2000
MAX_ARGUMENTS = 500
MAX_HASHED_BYTES = 2**20
"""Of a larger file, the size and this much of its start are hashed."""
WALK_SECONDS = 1.0
_PROGRAM_PATIENCE = 3.0
_DISK_PATIENCE = 10.0
_DATA_FOLDER = 200
"""A folder that begins with so many entries, none of them Python, holds data."""
_NOT_THE_PROJECT = {"__pycache__", "node_modules", "site-packages", "wandb", "build"}
_IN_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_TRAINING_PACKAGE = re.compile(
    r"(torch(?:vision|audio|metrics|data)?|numpy|accelerate|transformers|tokenizers|datasets|peft"
    r"|trl|diffusers|timm|deepspeed|bitsandbytes|flash_attn|triton|(?:pytorch_)?lightning"
    r"|nvidia_nccl_cu\d+)-(\d[^-]{0,60})(?:-.*)?\.(?:dist|egg)-info",
    re.IGNORECASE,
)
_DESCRIBE = "import sys,json;print();print(json.dumps([sys.version_info[:2],sys.path]))"


class Fingerprint(Value, frozen=True, kw_only=True):
    script: Name = ""
    script_hash: Name = ""
    """Empty for a module, and for a script that is not there."""
    files: Annotated[dict[Name, Name], Meta(max_length=2 * MAX_FILES)] = {}
    """Hashes of the project's modules, and of the files that the arguments name."""
    complete: bool = False
    """The walk through the project reached its end."""
    commit: Name = ""
    arguments: Annotated[tuple[Text, ...], Meta(max_length=MAX_ARGUMENTS)] | None = None
    python: Text = ""
    packages: Annotated[dict[Name, Name], Meta(max_length=100)] | None = None


async def fingerprint_in_time(order: Order) -> Fingerprint:
    """An empty one if the disk does not answer."""
    try:
        return await within(_DISK_PATIENCE, in_thread(lambda: take_fingerprint(order)))
    except OSError:  # TimeoutError is one
        return Fingerprint()


def take_fingerprint(order: Order) -> Fingerprint:
    command = commands.flattened(order.job)
    place = commands.script_place(command)
    script = Path(command[place or 0] if command else "")
    root = script.absolute().parent if place is not None else Path.cwd()
    shared = commands.shared_words(command)[:MAX_ARGUMENTS]
    files, complete = _modules(root)
    files.pop(script.name, None)
    for word in shared[1:]:
        name = word.rpartition("=")[2]
        if os.path.isfile(name):
            files[_sendable(name, 256)] = _hash(name)
    git = capture(["git", "rev-parse", "--verify", "-q", "HEAD"], _PROGRAM_PATIENCE)
    python = _interpreter(order, command)
    return Fingerprint(
        script=_sendable(script.name, 256),
        script_hash=_hash(script) if os.path.isfile(script) else "",
        files=files,
        complete=complete,
        commit=git.stdout.strip()[:64] if git else "",
        arguments=tuple(map(_sendable, shared)),
        python=_sendable(python or ""),
        packages=_packages(python) if python else None,
    )


def _sendable(text: str, limit: int = TEXT_LIMIT) -> str:
    """The machines' users may have different home folders."""
    text = text.replace(os.path.join(Path.home(), ""), "~/")
    return text.encode(errors="replace").decode()[:limit]


def _hash(path: str | Path) -> str:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(MAX_HASHED_BYTES)
        rest = os.fstat(file.fileno()).st_size - len(start)
        return hashlib.sha256(b"%d %b" % (rest, start.replace(b"\r\n", b"\n"))).hexdigest()[:16]
    return "unreadable"


def _modules(root: Path) -> tuple[dict[str, str], bool]:
    """Nearest to the script first, and named from its folder."""
    here, deadline = Path.cwd(), time.monotonic() + WALK_SECONDS
    in_project = root.is_relative_to(here) and not Path.home().is_relative_to(here)
    folders, files = deque(dict.fromkeys([root, *[here] * in_project])), dict[str, str]()
    while folders:
        for entry in _entries(folders.popleft()):
            if len(files) >= MAX_FILES or time.monotonic() > deadline:
                return files, False
            if entry.name.endswith(".py") and os.path.isfile(entry):
                name = Path(os.path.relpath(entry, root)).as_posix()
                files[_sendable(name, 256)] = _hash(entry.path)
            elif entry.is_dir(follow_symlinks=False) and Path(entry) != root:
                folders.append(Path(entry))
    return files, True


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        entries = list(itertools.islice(listing, _DATA_FOLDER))
        names = {entry.name for entry in entries}
        is_data = len(names) == _DATA_FOLDER and not any(n.endswith(".py") for n in names)
        if not (is_data or names & _IN_AN_ENVIRONMENT):
            entries += itertools.islice(listing, 10 * MAX_FILES)
            for entry in sorted(entries, key=lambda entry: entry.name):
                if not entry.name.startswith(".") and entry.name not in _NOT_THE_PROJECT:
                    yield entry


def _interpreter(order: Order, command: Sequence[str]) -> str | None:
    """None where another program chooses it, as conda run and docker do."""
    first = command[0] if command else ""
    if commands.program(first) in ("uv", "pixi"):
        return project_python()
    is_python_program = commands.is_python(first) or commands.launcher_at([first, "launch"], 0)
    is_script = first == "-m" or first.endswith(".py")
    if order.plan and (is_script or (is_python_program and Path(first).name == first)):
        node = own_node(order.plan)
        return node.python if node else None
    if is_python_program and (found := shutil.which(first)):
        return found if commands.is_python(first) else python_beside(found)
    return None


def _packages(python: str) -> dict[str, str] | None:
    """By the names of their folders, since importing them takes seconds."""
    done = capture([python, "-c", _DESCRIBE], _PROGRAM_PATIENCE)
    try:
        version, path = json.loads(done.stdout.splitlines()[-1] if done else "")
    except (ValueError, IndexError):
        return None
    packages = {"Python": ".".join(map(str, version))}
    for folder in filter(None, path):
        with contextlib.suppress(OSError):
            for found in filter(None, map(_TRAINING_PACKAGE.fullmatch, sorted(os.listdir(folder)))):
                packages.setdefault(found[1].lower().replace("_", "-"), found[2])
    return packages
