"""Reads the stacks that the recorder had Python write."""

import contextlib
import re
from pathlib import Path

from msgspec.structs import replace

from ...model.job import Crash, Member
from ...recorder.crash import SUFFIX
from ...recorder.places import Frame, place_in, stack_of, with_call

_CAUSE = re.compile(r"Fatal Python error: ([\w -]{1,40})")
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


def with_crash(member: Member, folder: Path) -> Member:
    """For a rank that has vanished."""
    with contextlib.suppress(OSError):
        dump = (folder / f"{member.pid}{SUFFIX}").read_text("ascii", "replace")
        if cause := _CAUSE.match(dump):
            threads = {part: frames for part in dump.split("\n\n") if (frames := _frames(part))}
            current = [frames for part, frames in threads.items() if part.startswith("Current")]
            frames = [[], *threads.values(), *current][-1]  # the main thread is written last
            location, via = place_in(frames)
            return replace(
                member,
                crash=Crash(cause[1], location, in_background=not current),
                stack=tuple(stack_of(frames)),
                place=with_call(location, via),
            )
    return member


def _frames(thread: str) -> list[Frame]:
    return [
        (file.encode().decode("unicode_escape", "replace"), int(line), function)
        for file, line, function in _FRAME.findall(thread)
    ]
