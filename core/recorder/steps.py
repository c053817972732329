"""Times a rank's steps, and the parts of them in which it waits for other ranks or for data.

A step ends with a backward pass, if the rank has met the others since the last step. In a job
without backward passes, it ends when a line calls torch.distributed again.
"""

from __future__ import annotations

import contextlib
import os
import sys
from time import perf_counter
from typing import Any

from .record import UNTIMED, Record

WARM_UP_STEPS = 3
ALWAYS_TIMED = 200
SPACING_SECONDS = 0.5
"""Of the later steps, only one in this time is timed."""


class Steps:
    def __init__(self, record: Record) -> None:
        self._record, self._pid = record, os.getpid()
        self.waited = self.loaded = 0.0
        self.has_met = self.has_ddp = self.on_gpu = False
        self._trains = self._in_backward = self._missed_a_wait = False
        self._number = 0
        self._began = self._timed_began = perf_counter()
        self._computed = 0.0
        self._origins: set[object] = set()

    def note_call(self, origin: object, seconds: float) -> None:
        self.waited += seconds
        self.has_met = True
        if not self._trains:
            if origin in self._origins:
                self._origins.clear()
                self._end_step()
            self._origins.add(origin)

    def backward(self, function: Any, args: Any, kwargs: Any) -> Any:
        if self._in_backward:  # as activation checkpointing does
            return function(*args, **kwargs)
        hook = self._hook_root(args) if self._began == self._timed_began else None
        self._trains = self._in_backward = True
        try:
            return function(*args, **kwargs)
        finally:
            self._in_backward = False
            if hook:
                hook.remove()
                self.waited += perf_counter() - self._computed if self._computed else 0
            if self.has_met:
                self._end_step()

    def _hook_root(self, args: Any) -> Any:
        """DDP waits in a callback at the end of the pass. One that is queued first runs before."""
        with contextlib.suppress(Exception):
            root = args[0][0] if isinstance(args[0], (list, tuple)) else args[0]
            self.on_gpu |= root.device.type != "cpu"
            if self.on_gpu or not self.has_ddp:
                return None
            compiler = sys.modules.get("torch._dynamo.compiled_autograd")
            if not getattr(compiler, "compiled_autograd_enabled", False):
                self._computed = 0.0
                return root.register_hook(self._queue_callback)
        self._missed_a_wait = True
        return None

    def _queue_callback(self, _: Any) -> None:
        with contextlib.suppress(Exception):
            engine = sys.modules["torch"].autograd.Variable._execution_engine
            engine.queue_callback(self._note_computed)

    def _note_computed(self) -> None:
        self._computed = perf_counter()

    def _end_step(self) -> None:
        now = perf_counter()
        self._number += 1
        is_timed = self._began == self._timed_began and self._number > WARM_UP_STEPS
        if is_timed and self._pid == os.getpid():
            # A GPU works through a queue, so the time that a call takes says nothing.
            waited = UNTIMED if self.on_gpu or self._missed_a_wait else self.waited
            self._record.write_step(self._number, now - self._began, waited, self.loaded)
        if self._number < ALWAYS_TIMED or now - self._timed_began > SPACING_SECONDS:
            self._timed_began = now
        self._began, self.waited, self.loaded = now, 0.0, 0.0
        self.has_met = self._missed_a_wait = False
