"""This machine's processes of a job: starting, signalling and ending them.

A process that a rank has put in a session of its own, such as an uploader, is left alone.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
from typing import Any, Callable, Iterable, Mapping, Sequence

from . import notes
from .notes import Notes


class _Started:
    def __init__(self, told: Notes, on_end: Callable[[], None], *, shares_terminal: bool) -> None:
        self.shares_terminal, self._notes, self._on_end = shares_terminal, told, on_end
        self.children: list[subprocess.Popen[bytes]] = []
        self._ranks: set[int] = set()
        self.knows_ranks = False

    def _start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        def reap() -> None:
            child.wait()
            self._on_end()

        self.children.append(child := subprocess.Popen(command, **options))
        threading.Thread(target=reap, daemon=True).start()
        return child

    def running(self) -> list[int]:
        return [child.pid for child in self.children if child.returncode is None]

    def follow(self, ranks: Iterable[int]) -> set[int]:
        """Those that are alive. The others are forgotten, since their ids will be used again."""
        self._ranks = set()
        for pid in ranks:
            self.knows_ranks = True
            if birth(pid):
                self._ranks.add(pid)
            else:
                self._notes.remove(notes.RANK, pid)
        return self._ranks


if sys.platform == "win32":
    _KERNEL = ctypes.windll.kernel32
    _QUERY, _TERMINATE, _STILL_ACTIVE = 0x1000, 0x0101, 259

    def birth(pid: int) -> int:
        """Tells a process from a later one with its id. Zero if it is not alive."""
        status, times = ctypes.c_ulong(), [ctypes.c_uint64() for _ in range(4)]
        handle = _KERNEL.OpenProcess(_QUERY, False, pid)
        _KERNEL.GetExitCodeProcess(handle, ctypes.byref(status))
        _KERNEL.GetProcessTimes(handle, *map(ctypes.byref, times))
        _KERNEL.CloseHandle(handle)
        return times[0].value if status.value == _STILL_ACTIVE else 0

    class Processes(_Started):
        _group = 0

        def start(self, command: Sequence[str], env: Mapping[str, str], **options: Any) -> None:
            self._group = self._group or _KERNEL.CreateJobObjectW(None, None)
            handle = _KERNEL.OpenProcess(
                _TERMINATE, False, self._start(command, env=env, **options).pid
            )
            _KERNEL.AssignProcessToJobObject(self._group, handle)
            _KERNEL.CloseHandle(handle)

        def remaining(self) -> set[int]:
            return {*self.running(), *self._ranks}

        def signal(self, number: int, *, by_launcher: bool = False) -> None:
            self._notes.add(notes.SIGNAL, number if number == signal.SIGINT else signal.SIGTERM)

        def kill(self) -> None:
            _KERNEL.TerminateJobObject(self._group, 1)

else:

    def _stat(pid: int) -> tuple[int, int, int] | None:
        """The parent, the session and the start of a process that is alive."""
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            row = file.read().rpartition(b")")[2].split()
            # The first thread is a zombie while the others still run.
            is_over = row[0] == b"Z" and row[17] == b"1"
            return None if is_over else (int(row[1]), int(row[3]), int(row[19]) + 1)
        return None

    def birth(pid: int) -> int:
        """Tells a process from a later one with its id. Zero if it is not alive."""
        return (_stat(pid) or (0, 0, 0))[2]

    class Processes(_Started):
        _known: frozenset[int] = frozenset()
        _sessions: frozenset[int] = frozenset()

        def start(self, command: Sequence[str], env: Mapping[str, str], **options: Any) -> None:
            if signal_at_parents_end():  # as in a checkup, whose jobs must not outlive it
                options["preexec_fn"] = lambda: signal_at_parents_end(signal.SIGTERM)
            child = self._start(
                command, env=env, start_new_session=not self.shares_terminal, **options
            )
            self._sessions |= set() if self.shares_terminal else {child.pid}

        def remaining(self) -> set[int]:
            """The children and the ranks, and what they have started in their sessions."""
            found = {}
            with contextlib.suppress(OSError):
                pids = map(int, filter(str.isdigit, os.listdir("/proc")))
                found = {pid: stat for pid in pids for stat in [_stat(pid)] if stat}
            self._sessions &= {session for _, session, _ in found.values()}
            sessions = self._sessions | {found[pid][1] for pid in self._ranks & found.keys()}
            known = {pid for pid, stat in found.items() if stat[1] in sessions - {os.getsid(0)}}
            more = {*known, *self.running(), *((self._ranks | self._known) & found.keys())}
            while more:
                known |= more
                more = {
                    pid
                    for pid, (parent, session, _) in found.items()
                    if parent in more and pid not in known and found[parent][1] == session
                }
            self._known = frozenset(known)
            return known

        def signal(self, number: int, *, by_launcher: bool = False) -> None:
            """As a terminal would. A launcher that is alive passes it on to its own ranks."""
            pids, children = self.remaining(), self.running()
            if children:
                sessions = {os.getsid(0), *(child.pid for child in self.children)}
                near = {pid for pid in pids if (_stat(pid) or (0, 0))[1] in sessions}
                pids = {*children} if by_launcher else {*children, *near}
            _send(pids, number)

        def kill(self) -> None:
            _send(self.remaining(), signal.SIGKILL)

    def _send(pids: Iterable[int], number: int) -> None:
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, number)


def signal_at_parents_end(new: int | None = None) -> int:
    """The one that this process has been getting so far, if any. Only Linux has this."""
    old = ctypes.c_int()
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        prctl(2, ctypes.byref(old))  # PR_GET_PDEATHSIG
        if new is not None:
            prctl(1, int(new))
    return old.value


def shell_status(returncode: int) -> int:
    return 128 - returncode if returncode < 0 else returncode
