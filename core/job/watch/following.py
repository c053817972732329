"""Takes snapshots of this machine's ranks until they have ended, as often as they need it."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from ...model.job import MachineSnapshot
from ..rules.worlds import SETTLE_SECONDS
from .observer import Observer

STARTING_POLL = 0.25
TRAINING_POLL = 1.0
"""Slower, since reading the records takes processor time from the job."""
PROGRESSING_POLLS = 16
"""While every rank keeps making calls, the records are read ever more rarely, down to one poll in
so many."""
SUSPENDED_SECONDS = TRAINING_POLL + 5
"""A longer time between two polls means that unhang was suspended, and the job with it."""

Wait = Callable[[float], int | None]
"""Waits so long at most for the job's exit status."""


class Follower:
    def __init__(self, records: Path | None, root: int, wait: Wait) -> None:
        self._observer, self._wait = Observer(records, root), wait
        self._latest: MachineSnapshot | None = None
        self._when_signalled: MachineSnapshot | None = None
        self._observed_since_signal = False
        self.interruptions = 0
        """Requests to end, since the job last made progress."""

    def interrupt(self) -> None:
        """The job is about to end by request, and is to be judged in its present state."""
        self.interruptions += 1
        self._when_signalled = self._when_signalled or self._latest

    def snapshots(self) -> Iterator[MachineSnapshot]:
        """The last one has the status."""
        awake, polls = time.monotonic(), 1
        while True:
            if time.monotonic() - awake > SUSPENDED_SECONDS:
                self._wait(
                    SETTLE_SECONDS
                )  # as after Ctrl-Z: every open call would look like a hang
            yield (snapshot := self._observe())
            if snapshot.status is not None:
                return
            live = [member for member in snapshot.members if not member.ending]
            training = live and all(m.stage == "ready" or m.trains_alone for m in live)
            for _ in range(polls):
                awake = time.monotonic()
                ended = self._wait(TRAINING_POLL if training else STARTING_POLL) is not None
                if (
                    ended
                    or self.interruptions
                    or not (training and self._observer.is_progressing())
                ):
                    polls = 1
                    break
            else:
                polls = min(2 * polls, PROGRESSING_POLLS)

    def _observe(self) -> MachineSnapshot:
        self._latest = snapshot = self._observer.observe(self._wait(0))
        if (frozen := self._when_signalled) and _progress(frozen) == _progress(snapshot):
            snapshot = replace(frozen, now=snapshot.now, status=snapshot.status)
        elif frozen and not self._observed_since_signal:  # those calls may have come before it
            self._when_signalled = snapshot
        elif frozen and snapshot.status is None:  # it has dealt with the signal, and goes on
            self._when_signalled, self.interruptions = None, 0
        self._observed_since_signal = self._when_signalled is not None
        return replace(snapshot, interrupted=self.interruptions > 0)


def _progress(snapshot: MachineSnapshot) -> set[tuple[int, bool, int]]:
    return {
        (m.pid, m.stage == "ready", m.calls[-1].number if m.calls else -1)
        for m in snapshot.members
        if m.stage != "before"
    }
