"""What the agent and the job's processes tell each other, as the names of empty files.

A note is a word and some numbers. It needs no room on the disk, and no reader or writer waits.
"""

from __future__ import annotations

import contextlib
import os
from typing import Dict, List, Tuple

Facts = Dict[str, List[Tuple[int, ...]]]

# From the job:
HOOKED = "hooked"  # a Python process has loaded the hook; 1 if it was given a rank
USES_TORCH = "torch"
USES_LIGHTNING = "lightning"
RANK = "rank"  # process id
WORLD = "world"  # the size of one that a rank has joined
JOINING = "joining"  # process id, and how many ranks this machine has
WAITING = "waiting"  # the same, for a process that waits for a rank that is gone
LAST_LINE = "last"  # id of a process whose script has ended without an error
ATTEMPT = "attempt"  # torchrun starts ranks, after so many restarts
FAILED = "failed"  # attempt, rank, status, restarts left, and whether that was past its last line
FINISHED = "finished"  # all of torchrun's ranks have ended well
ALLOWS = "allows"  # the seconds that torchrun would give its ranks to stop

# From the agent:
GONE = "gone"  # a rank that has ended on another machine
SIGNAL = "signal"  # on Windows, where a process must raise it itself
DEADLINE = "deadline"  # of a stop, on the monotonic clock
RELEASE = "release"  # no other machine needs torchrun's store any more


class Notes:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def add(self, word: str, *numbers: int) -> None:
        with contextlib.suppress(OSError):
            open(self._path(word, numbers), "w").close()

    def remove(self, word: str, *numbers: int) -> None:
        with contextlib.suppress(OSError):
            os.remove(self._path(word, numbers))

    def read(self) -> Facts:
        facts: Facts = {}
        with contextlib.suppress(OSError, ValueError):
            for name in os.listdir(self.folder):
                if name.startswith("note_"):
                    _, word, *numbers = name.split("_")
                    facts.setdefault(word, []).append(tuple(map(int, numbers)))
        return facts

    def _path(self, word: str, numbers: tuple[int, ...]) -> str:
        return os.path.join(self.folder, "_".join(["note", word, *map(str, numbers)]))


def values(facts: Facts, word: str) -> list[int]:
    """The first number of each such note."""
    return [numbers[0] for numbers in facts.get(word, ())]


OWN = Notes(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
"""Those of the job that has loaded this copy of the agent."""
