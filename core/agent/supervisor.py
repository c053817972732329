"""Follows this machine's part of a job to its end: stops it by the rule, and keeps its state."""

from __future__ import annotations

import contextlib
import math
import os
import queue
import signal
import time
from dataclasses import replace
from typing import Callable

from . import console, endings, notes
from .notes import Facts, Notes
from .processes import Processes, birth, shell_status
from .run_files import RunFiles, State
from .stopping import Action, Ranks, Request, Stop

POLL, TRAINING_POLL = 0.05, 0.25


class Supervisor:
    """For any command, as it is. `script_job` adds what a launch script knows."""

    def __init__(self, state: State, folder: str, *, shares_terminal: bool = False) -> None:
        self.state, self.notes = state, Notes(folder)
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self.processes = Processes(
            self.notes, lambda: self._inbox.put(int), shares_terminal=shares_terminal
        )
        self.stop = Stop()
        self.files: RunFiles | None = None
        self.own_torchrun = False
        self._saved: State | None = None
        self._console_has_signalled = self._killed = False

    def on_signal(self, number: int) -> None:
        """Only for this machine, as under torchrun."""
        self._inbox.put(lambda: self._take_signal(number))

    def ask(self, request: Request) -> None:
        """For all machines. Any thread may call it."""
        self._inbox.put(lambda: self._take(request))

    def run(self) -> int:
        """Returns the exit status."""
        while True:
            facts = self.notes.read()
            ranks = self.processes.follow(notes.values(facts, notes.RANK))
            self._listen(facts)
            self._act(facts)
            if not self.state.ending and self._ranks_are_over(facts, ranks):
                self._conclude(self.notes.read())
            if self.state.ending and self._may_leave() and not self.processes.running():
                return self._exit_status()
            self.save()
            trains = notes.WORLD in facts and not (self.state.ending or self.stop.request.signal)
            with contextlib.suppress(queue.Empty):
                self._inbox.get(timeout=TRAINING_POLL if trains else POLL)()

    def save(self) -> None:
        pids = [os.getpid(), *self.processes.running()]
        if pids != [pid for pid, _ in self.state.processes]:
            self.state.processes = [(pid, birth(pid)) for pid in pids]
        if self.files and self.state != self._saved:
            self._saved = replace(self.state)
            self.files.write("state", self.state)

    def _take(self, request: Request) -> None:
        self.state.request = replace(self.state.request.plus(request), gone=())
        for rank in set(request.gone) - set(self.stop.request.gone):
            self.notes.add(notes.GONE, rank)
        self.stop.take(request)

    def _take_signal(self, number: int) -> None:
        if number in console.ENDING:
            again = number == signal.SIGINT and self.stop.began is not None
            self.stop.take(Request(number, now=again))
            self._console_has_signalled = os.name == "nt"
        else:
            self.processes.signal(number, by_launcher=True)

    def _listen(self, facts: Facts) -> None:
        while not self._inbox.empty():
            self._inbox.get()()
        if self.files:
            self._take(self.files.request())
        state, failure = self.state, endings.latest_failure(facts)
        state.restarts = max(notes.values(facts, notes.ATTEMPT), default=0)
        if failure and not (failure.restarts_left or state.failed_at or state.ending):
            state.failed_at, state.reason = time.time(), failure.text(state.label)

    def _act(self, facts: Facts) -> None:
        stop, state = self.stop, self.state
        waits = [*facts.get(notes.JOINING, ()), *facts.get(notes.WAITING, ())]
        counts = {pid: count for pid, count in waits if birth(pid)}
        ranks = Ranks(
            started=not self.own_torchrun or notes.ATTEMPT in facts,
            all_wait=len(counts) >= max(counts.values(), default=1),
            have_worked=notes.WORLD in facts and notes.FINISHED not in facts,
            allowed=max(notes.values(facts, notes.ALLOWS), default=0),
        )
        action = stop.next_action(time.monotonic(), ranks)
        if stop.began is not None:
            if (deadline := math.ceil(stop.deadline)) not in notes.values(facts, notes.DEADLINE):
                self.notes.add(notes.DEADLINE, deadline)
            state.asked = stop.asked
            state.stopping_since = state.stopping_since or time.time()
            state.deadline = state.stopping_since + stop.deadline - stop.began
            self.save()  # before the ranks move, so that they are judged as they were
        if action is Action.KILL:
            self._killed = True
            self.processes.kill()
        elif action is Action.SIGNAL and not self._console_has_signalled:
            self.processes.signal(stop.request.signal, by_launcher=self.own_torchrun)

    def _ranks_are_over(self, facts: Facts, ranks: set[int]) -> bool:
        if self.processes.running():
            return self.own_torchrun and notes.FINISHED in facts
        if self.stop.began is not None:  # a shell may have ended before the program that it ran
            return not (ranks if self.processes.knows_ranks else self.processes.remaining())
        return self.processes.shares_terminal or not ranks

    def _status(self, facts: Facts) -> int:
        if self._killed and not self.state.failed_at:
            return 128 + self.stop.request.signal
        return next(
            (shell_status(c.returncode) for c in self.processes.children if c.returncode), 0
        )

    def _ending(self, facts: Facts, status: int) -> tuple[str, int, str]:
        return endings.unstopped_ending(facts, status, self.state.label, None)

    def _conclude(self, facts: Facts) -> None:
        state, status = self.state, self._status(facts)
        if self.stop.began is not None and not state.failed_at:
            state.ending, state.status = "stopped", status
        else:
            state.ending, state.status, state.reason = self._ending(facts, status)
            state.failed_at = (state.failed_at or time.time()) if state.status else None

    def _may_leave(self) -> bool:
        return True

    def _exit_status(self) -> int:
        return self.state.status
