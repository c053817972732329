"""What one process of a watched job notes about its current process group."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import sys
import time
import traceback
import weakref
from typing import Any, Mapping

from .crash import note_crashes
from .groups import Group
from .places import Frame, callers_in, own_lines, place_in, stack_of
from .record import FAILED, LATEST_CALLS, RETURNED, Call, Origin, Record, call_template
from .sampler import Sampler, frames_from
from .steps import Steps

MAX_LOADERS = 8
MAX_ORIGINS = 1000
MAX_STREAMS = 10_000

FOLDER = os.path.dirname(sys.modules["_unhang"].__path__[0])

with open(os.path.join(FOLDER, "settings.json"), encoding="utf-8") as _file:
    _SETTINGS = json.load(_file)

# Only the time of day is common to all processes on every system, and it can jump. So it is
# used once, to set a steady clock by the watcher's.
_SHIFT: float = time.time() - time.perf_counter() - _SETTINGS["epoch"]
_serial = itertools.count()


def now() -> float:
    return time.perf_counter() + _SHIFT


def settings_in(environment: Mapping[str, str]) -> dict[str, str]:
    return {n: environment[n][:200] for n in _SETTINGS["variables"] if environment.get(n)}


def caller() -> str:
    """The user's line."""
    return place_in(frames_from(sys._getframe(2)))[0]


def _frames_of(error: BaseException) -> list[Frame]:
    outermost_first = traceback.walk_tb(error.__traceback__)
    return [(f.f_code.co_filename, n, f.f_code.co_name) for f, n in outermost_first][::-1]


def _text_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:2000]


class Rank:
    def __init__(self, at_start: tuple[dict[str, str], float], **state: Any) -> None:
        self.pid = os.getpid()
        self.step: Group | None = None
        """The group in which the next backward pass all-reduces gradients."""
        self.is_active = True
        """It has not ended, and this is no forked child, such as a data loader."""
        self.timed = False
        """Enough of its DDP steps have been recorded."""
        self.state: dict[str, Any] = {}
        name = f"{self.pid}-{time.time_ns()}-{next(_serial)}.rank"
        self._record = Record(os.path.join(FOLDER, name))
        self.steps = Steps(self._record)
        self.steps.on_gpu = state.get("backend") == "nccl"
        self._numbers = itertools.count()
        self._latest = -1
        self._noted_error = 0
        self._turns: dict[object, int] = {}
        self._sampler: Sampler | None = None
        self._iterator: weakref.ref[object] | None = None
        self._around_init = frozenset(own_lines(frames_from(sys._getframe())))
        self._origins: dict[int, tuple[Origin, list[object]]] = {}
        self.note(
            pid=self.pid,
            parent=os.getppid(),
            torch=str(sys.modules["torch"].__version__),
            launched=settings_in(at_start[0]),
            variables=settings_in(os.environ),
            started=at_start[1] + _SHIFT,
            entered=now(),
            location=caller(),
            **state,
        )

    def note(self, **state: Any) -> None:
        self.state.update(state)
        self._record.write_state(self.state)

    def note_gpu(self, tensor: Any) -> None:
        if tensor.is_cuda and "gpu" not in self.state:
            self.note(gpu=str(tensor.device))
            self.steps.on_gpu = True

    def end(self, error: BaseException | None = None) -> None:
        if "ended" not in self.state:
            if self._sampler:
                self._sampler.read_now(last=True)
            self.is_active = False
            self.note(ended=now(), ending="left")
        if error is not None and self.state["ending"] != "raised":
            self.note(ending="raised")
            self.note_error(error)

    def note_error(self, error: BaseException) -> None:
        frames = _frames_of(error)
        self.note(
            error=_text_of(error),
            error_location=place_in(frames)[0] or caller(),
            stack=stack_of(frames),
        )

    def note_loader(self, batches: int, iterator: object) -> None:
        def note_end(_: object) -> None:
            with contextlib.suppress(Exception):
                if self.pid == os.getpid():
                    loader.append(now() - self.state["entered"])
                    self.note()

        location = caller()
        loader = [location, self.next_turn(location), batches, now() - self.state["entered"]]
        self.note(loaders=[*self.state.get("loaders", ()), loader][-MAX_LOADERS:])
        self._iterator = weakref.ref(iterator, note_end)

    def next_turn(self, stream: object) -> int:
        if stream not in self._turns and len(self._turns) >= MAX_STREAMS:
            del self._turns[next(reversed(self._turns))]
        turn = self._turns[stream] = self._turns.get(stream, 0) + 1
        return turn

    def enter(self, name: str, described: tuple[Any, ...], turn: int) -> Call:
        self._latest = number = next(self._numbers)
        if isinstance(error := sys.exc_info()[1], Exception) and id(error) != self._noted_error:
            self._noted_error = id(error)  # a whole training can run inside an `except`
            with contextlib.suppress(Exception):
                text, location = _text_of(error).splitlines()[0], place_in(_frames_of(error))[0]
                self.note(handling={"error": text, "location": location})
        origin = self._origin()
        waits_at = None if described[0] == "span" else origin
        call = call_template(name, described, origin), number, turn, now(), waits_at
        self._record.write_call(call)
        return call

    def _origin(self) -> Origin:
        """Working out lines and libraries costs more than all the rest of recording a call."""
        functions, key = [], 0  # id() would call every audit hook
        frame: Any = sys._getframe(2)
        while frame:
            functions.append(frame.f_code)
            key = (key << 24) + frame.f_lasti
            frame = frame.f_back
        known = self._origins.get(key)
        if known is None or known[1] != functions:
            if len(self._origins) >= MAX_ORIGINS:
                self._origins.clear()
            frames = list(frames_from(sys._getframe(2)))
            origin = *place_in(frames), callers_in(frames, self._around_init)
            known = self._origins[key] = origin, functions
        return known[0]

    def leave(self, call: Call, failed: bool) -> None:
        left = now()
        if self._latest - call[1] < LATEST_CALLS:
            self._record.write_call(call, left, FAILED if failed else RETURNED)
        if call[4]:
            self.steps.note_call(call[4], left - call[3])
        if not failed and self.state.get("handling"):
            self.note(handling=None)
        if failed and self._sampler:  # the launcher may kill this process before it can exit
            self._sampler.read_now()

    def start_sampling(self) -> None:
        note_crashes(FOLDER)
        self._sampler = Sampler(self._record, now, lambda: self._latest, self._around_init)

    @property
    def has_recorder(self) -> bool:
        return bool(self._sampler and self._sampler.has_recorder)
