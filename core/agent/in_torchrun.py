"""In torchrun, ours or the user's: notes what its ranks do, and lets the agent set its waits."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import logging
import os
import signal
import socket
import sys
import time
from typing import Any, Callable

from . import notes
from .notes import OWN
from .processes import signal_at_parents_end

EXIT_SECONDS = 300
"""For the other machines to finish. It is torchrun's own limit."""
_POLL = 0.05
_USUAL_SIGNAL = signal_at_parents_end()

_is_ours = False
"""The agent has started this torchrun itself."""


def _wait(condition: Callable[[], object], seconds: float = float("inf")) -> None:
    end = time.monotonic() + seconds
    while not condition() and time.monotonic() < end:
        time.sleep(_POLL)


def _end_with_agent(wanted: bool) -> None:
    """At once only while there is no rank, so that no work is lost."""
    if _is_ours:
        signal_at_parents_end(9 if wanted else _USUAL_SIGNAL)


def adapt_ranks(api: Any) -> None:
    context = api.SubprocessContext
    start, close = context._start, context._close

    def _start(self: Any) -> None:
        _end_with_agent(False)
        OWN.add(notes.ATTEMPT, int(self.envs[0].get("TORCHELASTIC_RESTART_COUNT", 0)))
        start(self)
        for handler in self.subprocess_handlers.values():
            OWN.add(notes.RANK, handler.proc.pid)

    def _close(self: Any, death_sig: int, timeout: int = 30) -> None:
        def live() -> list[Any]:
            return [h for h in self.subprocess_handlers.values() if h.proc.poll() is None]

        def time_is_up() -> bool:
            deadline = max(notes.values(OWN.read(), notes.DEADLINE), default=0)
            return time.monotonic() > max(deadline, began + timeout) + 2

        if notes.DEADLINE not in OWN.read() and not hasattr(self, "_signalled"):
            with contextlib.suppress(KeyError, ValueError):
                if _note_failures(self) and _is_ours:
                    _wait(lambda: not live(), EXIT_SECONDS)
        signalled, self._signalled, began = hasattr(self, "_signalled"), True, time.monotonic()
        if notes.DEADLINE in OWN.read():
            OWN.add(notes.ALLOWS, int(timeout))
            for handler in () if signalled else live():  # a second signal could abort a save
                handler.close(death_sig)
            _wait(lambda: not live() or time_is_up())
            death_sig = api._get_kill_signal()
        close(self, death_sig, timeout)

    context._start, context._close = _start, _close


def _note_failures(context: Any) -> bool:
    """Whether ranks have crashed, but only after their last line. That stops no other rank."""
    ended, late = notes.values(OWN.read(), notes.LAST_LINE), []
    for number, handler in context.subprocess_handlers.items():
        if status := handler.proc.poll():
            env = context.envs[number]
            attempt = int(env["TORCHELASTIC_RESTART_COUNT"])
            left = int(env["TORCHELASTIC_MAX_RESTARTS"]) - attempt
            late.append(status < 0 and handler.proc.pid in ended)
            OWN.add(notes.FAILED, attempt, int(env["RANK"]), status, left, int(late[-1]))
    return bool(late) and all(late)


def adapt_waits(api: Any) -> None:
    agent = api.SimpleElasticAgent
    barrier = agent._exit_barrier

    def needs_all_machines(function: Any) -> Any:
        @functools.wraps(function)
        def wrapper(*args: Any) -> Any:
            OWN.add(notes.JOINING, os.getpid(), 1)
            try:
                return function(*args)
            finally:
                OWN.remove(notes.JOINING, os.getpid(), 1)

        return wrapper

    def _exit_barrier(self: Any) -> None:
        """torchrun's own would wait for a machine that has failed. The agents know better."""
        succeeded = self._worker_group.state.name == "SUCCEEDED"  # old releases always come here
        if succeeded or not _is_ours:
            OWN.add(notes.FINISHED)
        if not _is_ours:
            needs_all_machines(barrier)(self)
            OWN.remove(notes.FINISHED)
        elif succeeded and self._worker_group.group_rank == 0:  # it holds the store
            _end_with_agent(True)
            _wait(lambda: notes.RELEASE in OWN.read(), EXIT_SECONDS)

    agent._rendezvous = needs_all_machines(agent._rendezvous)
    agent._exit_barrier = _exit_barrier


def _leave_out(name: str) -> None:
    """A module is not imported unless something in it is used."""

    def load(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        if sys.modules[name] is empty:
            del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    empty = sys.modules[name] = type(sys)(name)
    vars(empty)["__getattr__"] = load


def main() -> None:
    """torchrun's options, `--`, and the command of a rank. The agent reports how it ends."""
    global _is_ours
    _is_ours = True
    _end_with_agent(True)
    gc.disable()  # a quarter of the time to import torch is collection
    _leave_out("torch._meta_registrations")  # a third of the rest, and only for tensors
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    gc.freeze()
    gc.enable()
    OWN.remove(notes.USES_TORCH)  # which is to be said of the ranks
    logging.disable(logging.ERROR)
    socket.getfqdn = lambda name="": name or socket.gethostname()  # it may have no name server
    split = sys.argv.index("--")
    program, *arguments = sys.argv[split + 1 :]
    options = run.parse_args([*sys.argv[1:split], "--no_python", program])
    options.training_script_args = [word.replace("$", "$$") for word in arguments]
    status = 0
    try:
        run.run(options)
    except ChildFailedError:
        status = 1
    except SignalException as error:
        status = 128 + signal.Signals(error.sigval)
    os._exit(status)  # its ranks have ended, and unloading torch takes a second
