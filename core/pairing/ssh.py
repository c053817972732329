"""Starting the other side over the system's OpenSSH, and pairing through it.

The pairing is slow to import, and the login does not need it. So it is imported late.
"""

import asyncio
import base64
import contextlib
import os
import re
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.addresses import canonical, parse_ip
from ..base.errors import BadInput, UnhangError
from ..base.tasks import in_thread, within
from ..machine.adapters import read_adapters
from ..model.machine import reachable_addresses
from .code import Code, new_code
from .ssh_process import CONNECT_TIMEOUT, SshProcess
from .ssh_worker import MARK

if TYPE_CHECKING:
    from .channel import Channel

INSTALL_PATIENCE = 600.0

Ask = Callable[[str], Awaitable[bool]]


def parse_destination(text: str) -> str:
    plain = text.strip().strip("\"'").removeprefix("ssh ").strip()
    if not re.fullmatch(r"[\w\[][\w.@:/%\[\]\\-]{0,300}", plain):
        raise BadInput(f"{text[:80]!r} is not an SSH destination. Write it like user@192.168.1.20.")
    return f"ssh://{plain}" if re.fullmatch(r"[^:/]+:\d+", plain) else plain


def same_place(path: Path) -> list[str]:
    """Where to look for it on another machine, whose user may have a different home folder."""
    homes = (home for home in (Path.home(), Path.home().resolve()) if path.is_relative_to(home))
    return [
        *dict.fromkeys(Path("~", path.relative_to(home)).as_posix() for home in homes),
        str(path),
    ]


class SshConnection:
    """Another machine, from the login to the end of the checkup or the job."""

    def __init__(self, destination: str, tell: Callable[[str], None], *, graphical: bool) -> None:
        self.destination, self._tell = destination, tell
        self._ssh = SshProcess(destination, graphical=graphical)
        self.folder = ""
        """In which unhang runs there."""

    async def log_in(self, wait: float, connect_seconds: int = CONNECT_TIMEOUT) -> None:
        """It may ask the user, so only one machine can do this at a time."""
        async with self._explained():
            await within(max(wait, CONNECT_TIMEOUT + 1), self._ssh.log_in(connect_seconds))

    async def start(
        self,
        arguments: Sequence[str],
        folders: Sequence[str],
        python: str,
        may_install: Ask,
        files: Mapping[str, bytes] | None = None,
    ) -> "Channel":
        """Runs unhang with these arguments and a code, in the first of the folders that exists.

        `python` is this machine's training interpreter, used there too if it exists. `files` are
        put in a temporary folder, which unhang gets as `--files`.
        """
        code = new_code()
        async with self._explained(), asyncio.timeout(INSTALL_PATIENCE):
            self._ssh.send(
                {
                    "arguments": [*arguments, code.text],
                    "folders": folders,
                    "pythons": same_place(Path(python)) if python else [],
                    "files": {n: base64.b64encode(c).decode() for n, c in (files or {}).items()},
                }
            )
            told = await self._ssh.receive()
            if "no_folder" in told:
                raise UnhangError(f"There is no folder {folders[0]} on {self.destination}.")
            if "which_copy" in told:
                told = await self._use_private_copy(may_install)
            channel = await self._pair(code)
        self.folder = str(told.get("folder"))[:1000]
        channel.name, channel.met_at = self.destination, _direct_ends(str(told.get("connection")))
        return channel

    async def close(self) -> None:
        await self._ssh.close()

    @contextlib.asynccontextmanager
    async def _explained(self) -> AsyncIterator[None]:
        there = self.destination
        try:
            yield
        except TimeoutError:
            raise UnhangError(
                f"SSH to {there} did not answer in time. If `ssh {there} true` hangs too, a "
                "start-up file there waits for input, as `exec fish` in ~/.bashrc does."
            ) from None
        except (EOFError, ValueError):
            raise UnhangError(f"SSH to {there} failed: {await self._ssh.error_text()}") from None

    async def _pair(self, code: Code) -> "Channel":
        from .handshake import Handshaker, OtherVersion, Stranger, WrongCode

        there = self.destination
        try:
            await self._ssh.receive()  # the joiner has started, however slowly
        except EOFError:
            raise UnhangError(
                f"unhang on {there} did not start. If it is an older version, install this version "
                f"there. It printed: {await self._ssh.error_text()}"
            ) from None
        try:
            with contextlib.suppress(Stranger, WrongCode):
                shaking = Handshaker("host", code).shake(*self._ssh.streams, outgoing=True)
                if channel := await shaking:
                    return channel
        except OtherVersion:
            raise UnhangError(f"unhang on {there} is incompatible. Install this version.") from None
        raise EOFError

    async def _use_private_copy(self, may_install: Ask) -> dict[str, Any]:
        from . import private_copy

        self._ssh.send(private_copy.name())
        if "missing" not in (told := await self._ssh.receive()):
            return told
        folder, there = str(told["missing"]), self.destination
        absent = f"unhang is not installed on {there}."
        question = f"{absent} Set up a private copy, without Qt or torch, in {folder}?"
        if not await may_install(question):
            raise UnhangError(f"{absent} Install it there, or add --ssh-install to set up a copy.")
        self._tell(f"Setting up unhang in {folder} on {there}. Delete that folder to remove it.")
        self._ssh.send(await in_thread(lambda: private_copy.pack(str(told.get("platform")))))
        return await self._ssh.receive()


def _direct_ends(ssh_connection: str) -> tuple[str, ...]:
    """Through a jump host or a tunnel, sshd sees only the last hop, which proves nothing."""
    ends = tuple(canonical(end) for end in ssh_connection.split()[::2] if parse_ip(end))
    return ends if ends and ends[0] in reachable_addresses(read_adapters()) else ()


async def answer_on_standard_streams(code: Code) -> "Channel":
    """The joiner's end. Threads copy the streams, since Windows cannot wait on them."""
    from .handshake import Handshaker, OtherVersion, Stranger, WrongCode

    ours, theirs = socket.socketpair()

    def inward() -> None:
        with contextlib.suppress(OSError):
            while data := os.read(0, 2**16):
                theirs.sendall(data)
            theirs.shutdown(socket.SHUT_WR)

    def outward() -> None:
        with contextlib.suppress(OSError), open(1, "wb", buffering=0, closefd=False) as output:
            output.write(f"\n{MARK}{{}}\n".encode())
            while data := theirs.recv(2**16):
                output.write(data)

    for copy in inward, outward:
        threading.Thread(target=copy, daemon=True).start()
    streams = await asyncio.open_connection(sock=ours)
    with contextlib.suppress(Stranger, WrongCode, OtherVersion):
        if channel := await Handshaker("join", code).shake(*streams, outgoing=False):
            return channel
    raise UnhangError("The host did not complete the pairing.")
