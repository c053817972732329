"""The side on the machine. It behaves like the command that it has started in the container."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from . import PASSED_ON, engine
from .engine import ContainerError
from .link import Link, in_background
from .mirror import CHUNK, Folder, Message, Mirror

_INSIDE = ("mirror", "link", "inside")
_LOADER = (
    "import json,sys\n"
    "for name,text in json.loads(sys.stdin.buffer.readline()):\n"
    " m=sys.modules[name]=type(sys)(name);m.__package__='relay';exec(text,vars(m))\n"
    "m.main()"
)
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_RETRY_INTERVAL = 1.0
_EXIT_PATIENCE = 10.0


@dataclass
class Request:
    command: list[str]
    cwd: str | None
    variables: dict[str, str | None]
    """Beyond the container's own. None clears one."""
    tied: bool = False
    """A test ends with its link, and gets this side's input. A job goes on, and gets none."""
    folders: list[Folder] = field(default_factory=list)
    name: str = field(default_factory=lambda: f"unhang-{os.urandom(8).hex()}")

    def share(self, folder: Folder) -> str:
        """Returns what stands for the path of its copy, in the command and the variables."""
        self.folders.append(folder)
        return f"<{self.name}>/{len(self.folders) - 1}"


class Relay:
    def __init__(
        self, engine: str, container: str, python: str, request: Request, mirror: Mirror
    ) -> None:
        self._engine, self._container, self._python = engine, container, python
        self._request, self._mirror = request, mirror
        self._modules = _modules()
        self._outbox: queue.Queue[Message] = queue.Queue()
        self._has_linked = False

    def run(self) -> int:
        """Returns the command's exit status, as a shell gives it."""
        self._outbox.put(({"kind": "start"}, b""))
        if self._request.tied:
            in_background(self._pass_input)
        else:
            self._pass_signals()
        while (status := self._link()) is None:
            self._wait_for_engine()
        return status if status >= 0 else 128 - status

    def _pass_input(self) -> None:
        with contextlib.suppress(OSError):
            while data := os.read(0, CHUNK):
                self._outbox.put(({"kind": "input"}, data))
        self._outbox.put(({"kind": "input"}, b""))

    def _pass_signals(self) -> None:
        def send(number: int, _: object) -> None:  # on a thread: this one may hold the queue's lock
            in_background(lambda: self._outbox.put(({"kind": "signal", "number": number}, b"")))

        for number in signals_to_pass():
            signal.signal(number, send)

    def _link(self) -> int | None:
        """The exit status, or None if a link that had worked was lost."""
        python = [self._python, "-I", "-S", "-c", _LOADER, self._request.name]
        with tempfile.TemporaryFile() as errors:
            client = subprocess.Popen(
                [self._engine, "exec", "-i", self._container, *python],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,  # A terminal's signals are for the command.
            )
            assert client.stdin and client.stdout
            with contextlib.suppress(OSError):
                request = {**asdict(self._request), "again": self._has_linked}
                client.stdin.write(f"{self._modules}\n{json.dumps(request)}\n".encode())
            link = Link(client.stdout, client.stdin, self._mirror)
            ending = self._listen(link)
            with contextlib.suppress(subprocess.TimeoutExpired):
                client.wait(_EXIT_PATIENCE if ending else _RETRY_INTERVAL)
            client.kill()
            client.wait()
            errors.seek(0)
            said = " ".join(errors.read().decode(errors="replace").split())[-600:]
        if ending and not ending["failure"]:
            return int(ending["status"])
        if not ending and link.was_open and not self._request.tied:
            self._has_linked = True
            return None
        engine.inspect(self._engine, self._container)
        if not ending and (link.was_open or self._has_linked):
            raise ContainerError(f"The command was lost in the container {self._container}. {said}")
        why = ending["failure"] if ending else said
        raise ContainerError(f"The command did not start in the container {self._container}: {why}")

    def _listen(self, link: Link) -> dict[str, Any] | None:
        for header, data in link.talk(self._outbox):
            if header["kind"] == "exit":
                self._outbox.put(({"kind": "heard"}, b""))
                return header
            _write(header["stream"], data)
        return None

    def _wait_for_engine(self) -> None:
        """Containers can outlive a restart of their engine."""
        said = False
        while True:
            try:
                engine.running(self._engine)
                return
            except ContainerError as error:
                if not self._outbox.empty():
                    raise ContainerError(f"The signal cannot reach the job. {error}") from None
                if not said:
                    say(f"The job may still run in {self._container}. Waiting, because: {error}")
                said = True
                time.sleep(_RETRY_INTERVAL)


def signals_to_pass() -> list[int]:
    """Without those that are ignored, as under nohup."""
    numbers = (getattr(signal, name) for name in _SIGNALS)
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def _modules() -> str:
    modules = [("relay", "")]
    for name in _INSIDE:
        with open(os.path.join(os.path.dirname(__file__), f"{name}.py"), encoding="utf-8") as file:
            modules.append((f"relay.{name}", file.read()))
    return json.dumps(modules)


def _write(stream: int, data: bytes) -> None:
    with contextlib.suppress(OSError):  # A closed terminal ends nothing.
        while data:
            data = data[os.write(stream, data) :]


def say(message: str) -> None:
    _write(2, f"unhang: {message}\n".encode(errors="replace"))


def for_a_checkup(command: list[str]) -> Request:
    """A test, in a copy of the current folder."""
    variables = {name: os.environ.get(name) for name in os.environ[PASSED_ON].split()}
    request = Request(command, None, variables, tied=True)
    request.cwd = request.share(Folder(os.getcwd()))
    return request


def stand_in_for_python() -> None:
    """The arguments are the engine, the container, its Python, and then Python's own."""
    name, container, *command = sys.argv[1:]
    request, status = for_a_checkup(command), 1
    try:
        status = Relay(name, container, command[0], request, Mirror(request.folders)).run()
    except ContainerError as error:
        say(str(error))
    os._exit(status)  # Threads still wait on the standard streams.
