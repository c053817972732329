"""What a script that is started alone can compare: the code, and the files that it names.

It cannot tell what a job will only write. So a file that is named in the code, or that only some
machines have, gets a warning.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
import time
from typing import Any, Dict, Iterator, List, Sequence

from . import commands

MAX_FILES = 200
MAX_BYTES = 2**27
"""Of all that is read. After that, a file counts by its size and by pieces from all over it."""
PIECES, PIECE_BYTES = 64, 4096

Files = Dict[str, List[Any]]
"""For each path: digests of a sample and of all of it, its age in seconds, and whether it is
certain to be read."""

_IMPORT = re.compile(r"^(?:from +([\w.]+) +)?import +([\w., ]+)", re.MULTILINE)
_LITERAL = re.compile(r"""['"]([\w][\w./ -]{2,200})['"]""")
_LOG = re.compile(r"(?:^|[\W_])logs?(?:$|[\W_])|\.out$")


def describe(command: Sequence[str]) -> Files:
    words = commands.flattened(command)
    place = commands.script_place(words)
    pending = [(word.rpartition("=")[2], True) for word in words[place or 0 :]]
    root = os.path.dirname(words[place]) if place is not None else ""
    if place and words[place - 1] == "-m":
        pending += ((path, True) for path in _modules(root, words[place]))
    found: Files = {}
    left = MAX_BYTES
    for path, certain in pending:
        name = os.path.normpath(path).replace(os.sep, "/")
        if name in found or len(found) >= MAX_FILES or len(name) > 200 or _LOG.search(name):
            continue
        with contextlib.suppress(OSError):
            if not os.path.isfile(path):
                continue
            status = os.stat(path)
            found[name] = [
                [_sample(path, status.st_size), ""],
                time.time() - status.st_mtime,
                certain,
            ]
            if status.st_size <= left:
                left -= status.st_size
                with open(path, "rb") as file:
                    content = file.read().replace(b"\r\n", b"\n")
                found[name][0][1] = hashlib.sha256(content).hexdigest()[:20]
                if name.endswith(".py"):
                    pending += _named_in(content.decode(errors="replace"), root)
    return found


def _sample(path: str, size: int) -> str:
    """Two checkpoints of one model have the same size."""
    digest = hashlib.sha256(b"%d" % size)
    with open(path, "rb") as file:
        for piece in range(PIECES):
            file.seek(max(0, size - PIECE_BYTES) * piece // (PIECES - 1))
            digest.update(file.read(PIECE_BYTES))
    return digest.hexdigest()[:20]


def not_compared(command: Sequence[str], files: Files) -> str:
    """In words, if the arguments name more than `describe` has looked at."""
    words = commands.flattened(command)
    named = (word.rpartition("=")[2] for word in words[(commands.script_place(words) or 0) + 1 :])
    left = [path for path in dict.fromkeys(named) if path != "." and _has_files(path)][:5]
    left += [f"all files after the first {MAX_FILES}"] * (len(files) >= MAX_FILES)
    return f"Not compared: {', '.join(left)}. `unhang run` compares whole folders." if left else ""


def _has_files(path: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        return any(entries) and not _LOG.search(path)
    return False


def _named_in(source: str, root: str) -> Iterator[tuple[str, bool]]:
    for package, names in _IMPORT.findall(source):
        for name in names.split(","):
            module = ".".join([package, *name.split()[:1]])
            yield from ((path, True) for path in _modules(root, module))
    yield from ((path, False) for path in _LITERAL.findall(source))


def _modules(root: str, module: str) -> Iterator[str]:
    parts = [part for part in module.split(".") if part]
    for end in range(1, len(parts) + 1):
        path = os.path.join(root, *parts[:end])
        yield from (f"{path}.py", os.path.join(path, "__init__.py"))


def difference(labels: Sequence[str], ours: Files, theirs: Files, folder: str) -> tuple[str, bool]:
    """In words, and whether it stops the job. `folder` is the current one on the other machine."""
    here, there = labels
    unequal = [n for n in ours if n in theirs and _differ(ours[n][0], theirs[n][0])]
    missing = [n for n in ours if n not in theirs and not os.path.isabs(n)]
    certain = [name for name in unequal if ours[name][2]]
    if not (names := (certain or [*unequal, *missing])[:5]):
        return "", False
    parts = [
        f"{name} differs, and is newer on {labels[ours[name][1] > theirs[name][1]]}."
        if name in theirs
        else f"{name} is only on {here}."
        for name in names
    ]
    copy = ["rsync", "-aIRs", "--backup", "--", *names, f"{there}:{folder}/"]
    if os.name == "nt":
        copy = ["scp", names[0], f"{there}:{folder}/{names[0]}".replace(os.sep, "/")]
    cure = f"To copy, run on {here}: {shlex.join(copy)}"
    if certain:
        outcome = "The job was not started. If that is meant, add --allow-differences."
    else:
        outcome = "If the job reads that, as it does when it resumes, it will go wrong."
    return " ".join([f"{there} has other files than {here}.", *parts, outcome, cure]), bool(certain)


def _differ(one: Sequence[str], other: Sequence[str]) -> bool:
    """By their whole contents if both were read, and else by their samples."""
    which = 1 if one[1] and other[1] else 0
    return one[which] != other[which]
