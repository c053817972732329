"""One process of the system's OpenSSH, which runs `ssh_worker` on another machine."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
from asyncio.subprocess import Process
from collections.abc import Callable
from importlib import resources
from typing import Any

from ..base.errors import UnhangError
from ..base.tasks import within
from ..base.text import listed
from ..systems import ssh_client
from ..systems.processes import child_environment, kill_tree, tie
from .ssh_worker import MARK

CONNECT_TIMEOUT = 15
_EXIT_PATIENCE = 3.0
_SSH_FAILED = 255
_READ_AND_RUN = '-c "import json,sys;exec(json.loads(next(x for x in sys.stdin if x[0]==chr(34))))"'
"""Means the same to sh, fish, csh, cmd and PowerShell, and holds nothing that a user typed."""
_IF_A_SHELL_READS_THIS = f"echo; echo '{MARK}{{\"shell\": true}}'; exit\n"
"""Python skips this line."""
_OPTIONS = (
    "ControlMaster=no",  # It uses a shared connection, but others must not come to depend on it.
    # The rest is for the user's interactive logins.
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "IgnoreUnknown=*",  # The next three are from OpenSSH 8.7. This replaces the user's own list.
    "StdinNull=no",
    "SessionType=default",
    "ForkAfterAuthentication=no",
)


def ssh_options(*, can_ask: bool, connect_seconds: int = CONNECT_TIMEOUT) -> list[str]:
    return [
        f"-o{option}"
        for option in (
            f"ConnectTimeout={connect_seconds}",
            *_OPTIONS,
            *["BatchMode=yes"] * (not can_ask),
        )
    ]


class SshProcess:
    def __init__(self, destination: str, *, graphical: bool) -> None:
        self._destination, self._graphical = destination, graphical
        self._starting: asyncio.Task[Process] | None = None
        self._process: Process | None = None
        self._stderr = b""
        self._collecting: asyncio.Task[None] | None = None
        self._logged_in = False
        self._restore_terminal: Callable[[], None] | None = None

    @property
    def streams(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        assert self._process and self._process.stdin and self._process.stdout
        return self._process.stdout, self._process.stdin

    async def log_in(self, connect_seconds: int) -> None:
        """Raises EOFError if that fails. The shells share no way to try two programs."""
        source = (resources.files(str(__package__)) / "ssh_worker.py").read_text("utf-8")
        for python in ssh_client.PYTHON_NAMES:
            # Cancelled half-way, it would leave an ssh that `close` does not know of.
            self._starting = asyncio.create_task(
                self._start(f"{python} {_READ_AND_RUN}", connect_seconds)
            )
            process = await asyncio.shield(self._starting)
            self.streams[1].write(_IF_A_SHELL_READS_THIS.encode())
            self.send(source)
            with contextlib.suppress(EOFError):
                if "shell" in await self.receive():
                    raise UnhangError(
                        f"A start-up file on {self._destination} starts another shell, as "
                        "`exec zsh` in ~/.bashrc does, so SSH cannot run a command there. Limit "
                        "that line to interactive logins: [[ $- == *i* ]] && exec zsh"
                    )
                self._logged_in = True
                return
            if await within(_EXIT_PATIENCE, process.wait()) == _SSH_FAILED:
                raise EOFError
        raise UnhangError(
            f"SSH logged in to {self._destination}, but none of "
            f"{listed(ssh_client.PYTHON_NAMES)} started there. Put a Python on the PATH that SSH "
            f"gives a command; conda's is not on it. It printed: {await self.error_text()}"
        )

    def send(self, message: object) -> None:
        self.streams[1].write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any]:
        """Login scripts may print anything before the marked lines."""
        async for line in self.streams[0]:
            if line.startswith(MARK.encode()):
                told = dict(json.loads(line[len(MARK) :]))
                if "error" in told:
                    raise UnhangError(f"On {self._destination}: {str(told['error'])[:1000]}")
                return told
        raise EOFError

    async def error_text(self) -> str:
        assert self._collecting
        await asyncio.wait([self._collecting], timeout=_EXIT_PATIENCE)
        lines = self._stderr.decode(errors="replace").strip().splitlines()
        return " ".join(lines[-3:]) or "it ended with no message."

    async def close(self) -> None:
        """What ssh has started is left to it: a jump host's connection may be shared by now."""
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
        if not (process := self._process):
            return
        self.streams[1].close()
        if self._graphical and not self._logged_in and process.returncode is None:
            kill_tree(process.pid)  # with its dialog
        for end in (*[lambda: None] * self._logged_in, process.terminate, process.kill):
            with contextlib.suppress(TimeoutError, ProcessLookupError):
                end()
                await within(_EXIT_PATIENCE, process.wait())
                break
        if self._restore_terminal and not self._logged_in:
            self._restore_terminal()

    async def _start(self, command: str, connect_seconds: int) -> Process:
        at_terminal = not self._graphical and bool(sys.stdin and sys.stdin.isatty())
        if at_terminal and not self._restore_terminal:
            self._restore_terminal = ssh_client.terminal_restorer()
        can_ask = at_terminal or self._graphical or "SSH_ASKPASS_REQUIRE" in os.environ
        options = ssh_options(can_ask=can_ask, connect_seconds=connect_seconds)
        try:
            self._process = await asyncio.create_subprocess_exec(
                *["ssh", "-T", "-x", *options, "--", self._destination, command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=child_environment(ssh_client.dialog_variables() if self._graphical else {}),
                **ssh_client.process_options(keep_terminal=at_terminal),
            )
        except OSError:
            raise UnhangError("ssh was not found. Install the OpenSSH client.") from None
        tie(self._process.pid, descendants=False)
        self._collecting = asyncio.create_task(self._collect(self._process))
        return self._process

    async def _collect(self, process: Process) -> None:
        assert process.stderr
        while piece := await process.stderr.read(4096):
            self._stderr = (self._stderr + piece)[-4096:]
