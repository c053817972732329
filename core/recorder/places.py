"""Which line of a stack is the user's, and which call into a library that line makes."""

from __future__ import annotations

import functools
import re
from typing import Container, Iterable, Tuple

MAX_PATH = 200
MAX_FRAMES = 12
MAX_CALLERS = 4

Frame = Tuple[str, int, str]
"""File, line and function."""

TORCH = "torch"
PLUMBING = "<plumbing>"
"""Python's own modules, unhang's wrappers and the code that torch generates."""
_ENTRY = "<entry>"
"""`python -c`, and the programs that pip makes."""

_OURS = re.compile(r"/_unhang/|/_job_agent/|/sitecustomize\.py$")
_INSTALLED = re.compile(r"/(?:site|dist)-packages/([^/.]+)")
_OTHERS = (
    (TORCH, re.compile(r"/torch/(?:distributed|nn|autograd|cuda|utils|multiprocessing|_\w+)[/.]")),
    (
        PLUMBING,
        re.compile(rf"{_OURS.pattern}|/lib(?:64)?/python3|/Lib/|/torchinductor_|^<(?:frozen|eval)"),
    ),
    (_ENTRY, re.compile(r"^<string>$|/bin/[\w-]+$|\.exe/__main__\.py$")),
)
_DECORATOR = re.compile(r"^[_<]|wrap|^decorate|^inner|^new_")


@functools.lru_cache(4096)
def library_of(file: str) -> str:
    """Empty for the user's own code."""
    path = file.replace("\\", "/")
    if installed := _INSTALLED.search(path):
        return installed[1]
    return next((name for name, pattern in _OTHERS if pattern.search(path)), "")


def place_in(frames: Iterable[Frame]) -> tuple[str, str]:
    """The user's line, and the library's call if there is one. The innermost frame is first."""
    inside: list[Frame] = []
    for frame in frames:
        if not library_of(frame[0]):
            return _place(frame, inside)
        inside.append(frame)
    for depth, frame in enumerate(inside):  # the user's code is installed too
        if library_of(frame[0]) not in (TORCH, PLUMBING):
            return _place(frame, inside[:depth])
    return "", ""


def own_lines(frames: Iterable[Frame]) -> list[str]:
    """In the user's files, which are named without their folders."""
    own = (
        (file.replace("\\", "/").rpartition("/")[2], line)
        for file, line, _ in frames
        if not library_of(file)
    )
    return list(dict.fromkeys(f"{name[-40:]}:{line}" for name, line in own))


def callers_in(frames: Iterable[Frame], around_init: Container[str]) -> tuple[str, ...]:
    """A helper's line says little without these."""
    return tuple(line for line in own_lines(frames)[1:] if line not in around_init)[:MAX_CALLERS]


def with_call(location: str, via: str) -> str:
    return f"{location} (in {via})" if via else location


def stack_of(frames: Iterable[Frame]) -> list[str]:
    """Takes the innermost frame first, and gives it last."""
    own = [frame for frame in frames if not _OURS.search(frame[0].replace("\\", "/"))]
    return [f"{f[-MAX_PATH:]}:{line} in {name[:80]}" for f, line, name in own[:MAX_FRAMES]][::-1]


def _place(frame: Frame, inside: list[Frame]) -> tuple[str, str]:
    location = f"{frame[0][-MAX_PATH:]}:{frame[1]}"
    for file, _, function in reversed(inside):
        library = library_of(file)
        if library not in (PLUMBING, _ENTRY) and not _DECORATOR.search(function):
            return location, f"{library[:80]}'s {function[:80]}"
    return location, ""
