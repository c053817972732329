"""A rank's background thread. When its calls pause, it notes the stack and the flight recorder."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from typing import Any, Callable, Iterator

from . import flight_recorder as recorder
from .places import (
    PLUMBING,
    TORCH,
    Frame,
    library_of,
    place_in,
    stack_of,
    with_call,
)
from .record import Record

SAMPLE_SECONDS = 0.5
FREE_SECONDS = 0.2
READING_SHARE = 0.002
"""Reading a full recorder holds the job up for some 50 ms. Beyond the free seconds, it may take
this share of the time."""
LONGEST_PAUSE = 15.0
"""After a pause of this length, the recorder is read whatever that has cost so far."""


def frames_from(frame: Any) -> Iterator[Frame]:
    while frame:
        yield frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name
        frame = frame.f_back


class Sampler:
    def __init__(
        self,
        record: Record,
        now: Callable[[], float],
        calls: Callable[[], int],
        around_init: frozenset[str],
    ) -> None:
        self._record, self._now, self._calls, self._around_init = record, now, calls, around_init
        self._thread, self._began = threading.get_ident(), now()
        self._lock, self._stopped = threading.RLock(), False
        self._spent = 0.0
        self._read_at: recorder.Status | None = None
        self.has_recorder = False
        """It has been seen to record this rank's collectives."""
        threading.Thread(target=self._run, name="unhang", daemon=True).start()

    def read_now(self, *, last: bool = False) -> None:
        """After the last time, the thread makes no call into torch, which may be shutting down."""
        with self._lock, contextlib.suppress(Exception):
            if not self._stopped and (last or self._spent < FREE_SECONDS):
                self._stopped = last
                self._catch_up(status := recorder.status())
                is_read = status == self._read_at
                self._record.write_sample([self._now(), False, [], "", is_read, self._calls()])

    def _run(self) -> None:
        seen: object = None
        where, moved, progressed = None, self._began, self._began
        while True:
            time.sleep(SAMPLE_SECONDS)
            with self._lock, contextlib.suppress(Exception):
                if self._stopped:
                    return
                now, calls, status = self._now(), self._calls(), recorder.status()
                before, seen = seen, (calls, status)
                if seen != before:
                    where, moved, progressed = None, now, now
                    if not self.has_recorder and self._spent < FREE_SECONDS / 2:
                        self._catch_up(status)
                    self._record.write_sample([moved, False, [], "", False, calls])
                    continue
                allowed = FREE_SECONDS + READING_SHARE * (now - self._began)
                if self._spent < allowed or now - progressed > LONGEST_PAUSE:
                    self._catch_up(status)
                frames = list(frames_from(sys._current_frames()[self._thread]))
                before, where = where, with_call(*place_in(frames))
                moved = moved if before in (None, where) else now
                outside = library_of(frames[0][0]) not in (TORCH, PLUMBING)
                is_read = status == self._read_at
                self._record.write_sample([moved, outside, stack_of(frames), where, is_read, calls])

    def _catch_up(self, status: recorder.Status) -> None:
        if status != self._read_at:
            began = time.thread_time()
            self._read_at = status if self._read_recorder() else None
            self._spent += time.thread_time() - began

    def _read_recorder(self) -> bool:
        try:
            entries = recorder.read(self._began, self._now(), self._around_init)
        except Exception:  # it is turned off, or of a kind that unhang does not know
            return False
        self._record.write_collectives(entries)
        self.has_recorder |= bool(entries)
        return True
