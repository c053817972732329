"""The side in the container. It is the command's parent, and outlives a lost link."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from typing import IO, Any, Iterator

from .link import TICK, Link, in_background
from .mirror import CHUNK, Folder, Message, Mirror

RELINK_PATIENCE = 60.0
"""How long the result of a command that has ended is kept for a new link."""
_PLACES = ("/tmp", "/var/tmp", "/dev/shm")
"""The last is for a container whose own disk is read-only."""
_PR_SET_CHILD_SUBREAPER = 36


class Parent:
    def __init__(self, request: dict[str, Any], home: str) -> None:
        self._request, self._home = request, home
        folders = [Folder(f"{home}/{n}", given[1]) for n, given in enumerate(request["folders"])]
        for path in (*(folder.path for folder in folders), f"{home}/tmp"):
            os.mkdir(path)
        self._mirror = Mirror(folders)
        self._outbox: queue.Queue[Message] = queue.Queue(16)
        self._link = Link(sys.stdin.buffer, sys.stdout.buffer, self._mirror)
        self._child: subprocess.Popen[bytes] | None = None
        self._failure = ""
        self._started, self._heard = threading.Event(), threading.Event()

    def run(self) -> None:
        _adopt_orphans()
        in_background(lambda: self._listen(self._link))
        if not self._request["tied"]:
            in_background(self._take_new_links)
        while not self._started.wait(TICK):
            if self._link.lost_at is not None:
                return
        status = self._follow(self._child) if self._child else 127
        if self._request["tied"]:
            _kill_descendants()
        patience = 0.0 if self._request["tied"] else RELINK_PATIENCE
        while not self._heard.is_set() and not self._is_alone(patience):
            self._tell({"kind": "exit", "status": status, "failure": self._failure})
            self._heard.wait(1)

    def _inside(self, text: str) -> str:
        return text.replace(f"<{self._request['name']}>", self._home)

    def _start(self) -> None:
        request, variables = self._request, {**os.environ, "UNHANG_RELAYED": "1"}
        if request["tied"]:
            variables["TMPDIR"] = os.path.join(self._home, "tmp")
        for name, value in request["variables"].items():
            variables.pop(name, None)
            variables.update({} if value is None else {name: self._inside(value)})
        try:
            self._child = subprocess.Popen(
                list(map(self._inside, request["command"])),
                cwd=request["cwd"] and self._inside(request["cwd"]),
                env=variables,
                stdin=subprocess.PIPE if request["tied"] else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            self._failure = f"{error.filename}: {error.strerror}"
        self._started.set()

    def _listen(self, link: Link) -> None:
        for header, data in link.talk(self._outbox):
            kind, child = header["kind"], self._child
            with contextlib.suppress(OSError):
                if kind == "start" and not self._started.is_set():
                    self._start()
                elif kind == "heard":
                    self._heard.set()
                elif kind == "signal" and child:
                    for pid in [child.pid] if child.returncode is None else _children():
                        os.kill(pid, header["number"])
                elif kind == "input" and child and child.stdin:
                    child.stdin.write(data)
                    child.stdin.flush() if data else child.stdin.close()

    def _take_new_links(self) -> None:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(os.path.join(self._home, "link"))
            listener.listen()
            while True:
                connection, _ = listener.accept()
                self._link.lost_at = time.monotonic()
                self._link = Link(
                    connection.makefile("rb"), connection.makefile("wb"), self._mirror
                )
                in_background(lambda: self._listen(self._link))

    def _follow(self, child: subprocess.Popen[bytes]) -> int:
        """Passes its output on until it has ended or, if it was killed, all that it started."""
        assert child.stdout and child.stderr
        streams = {child.stdout.fileno(): 1, child.stderr.fileno(): 2}
        others = True
        while child.returncode is None or (child.returncode < 0 and others):
            if self._request["tied"] and self._is_alone():
                return 1
            others = _reap(child) and not self._request["tied"]
            for ready in select.select(streams, [], [], TICK if streams else TICK / 10)[0]:
                if data := os.read(ready, CHUNK):
                    self._tell({"kind": "output", "stream": streams[ready]}, data)
                else:
                    del streams[ready]
        return child.returncode

    def _is_alone(self, seconds: float = 0.0) -> bool:
        lost_at = self._link.lost_at
        return lost_at is not None and time.monotonic() - lost_at >= seconds

    def _tell(self, header: dict[str, Any], data: bytes = b"") -> None:
        """A slow reader holds the command up, as any reader would. A lost one does not."""
        while True:
            with contextlib.suppress(queue.Full):
                return self._outbox.put((header, data), not self._is_alone(), TICK)
            if self._is_alone():
                return


def _adopt_orphans() -> None:
    """A container's first process is often `sleep`, which would leave them as zombies."""
    with contextlib.suppress(ImportError, OSError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _reap(child: subprocess.Popen[bytes]) -> bool:
    """Returns whether any child is left."""
    with contextlib.suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            child.wait() if ended.si_pid == child.pid else os.waitpid(ended.si_pid, 0)
        return True
    return False


def _children() -> Iterator[int]:
    for entry in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{entry}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(entry)


def _kill_descendants() -> None:
    """The children of each one that dies become ours."""
    with contextlib.suppress(ChildProcessError):
        while True:
            for pid in _children():
                os.kill(pid, signal.SIGKILL)
            os.wait()


def _link_again(home: str) -> None:
    """Joins this process's streams to the parent that an earlier link has started."""

    def copy(source: Any, target: IO[bytes]) -> None:
        with contextlib.suppress(OSError):
            while data := source.read1(CHUNK):
                target.write(data)
                target.flush()
        os._exit(0)

    with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
        connection.connect(os.path.join(home, "link"))
        in_background(lambda: copy(sys.stdin.buffer, connection.makefile("wb")))
        copy(connection.makefile("rb"), sys.stdout.buffer)


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    place = next((place for place in _PLACES if os.access(place, os.W_OK)), None)
    if place is None:
        sys.exit(f"Nothing can be written to {', '.join(_PLACES)}.")
    home = os.path.join(place, request["name"])
    if request["again"]:
        _link_again(home)
    else:
        os.mkdir(home, 0o700)
        try:
            Parent(request, home).run()
        finally:
            shutil.rmtree(home, ignore_errors=True)
    os._exit(0)  # Threads still wait on the standard streams.
