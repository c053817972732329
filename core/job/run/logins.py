"""The SSH logins of a run, to start it and to come back to it."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

import msgspec

from ...base.errors import BadInput
from ...base.tasks import in_thread, together
from ...pairing import ssh
from ...pairing.ssh_process import CONNECT_TIMEOUT
from .client import Client
from .folders import Login
from .order import ORDER_FILE, Errand

if TYPE_CHECKING:
    from ...pairing.channel import Channel

LOGIN_PATIENCE = 300.0


class Logins:
    def __init__(
        self, client: Client, *, may_install: bool = False, connect_seconds: int | None = None
    ) -> None:
        self._client, self._may_install = client, may_install
        self._open: dict[str, ssh.SshConnection] = {}
        asks = client.graphical or bool(sys.stdin and sys.stdin.isatty())
        self._one_question = asyncio.Lock() if asks else contextlib.nullcontext()
        self._connect_seconds = connect_seconds or CONNECT_TIMEOUT

    async def open(
        self, destination: str, folders: Sequence[str], python: str, errand: Errand
    ) -> tuple["Channel", str]:
        """The channel to unhang there, and the first of the folders that exists."""
        try:
            files = {ORDER_FILE: msgspec.json.encode(errand)}
        except UnicodeEncodeError:
            raise BadInput("The command holds bytes that are not valid text.") from None
        if earlier := self._open.pop(destination, None):
            await earlier.close()
        login = self._open[destination] = ssh.SshConnection(
            destination, self._client.on_notice, graphical=self._client.graphical
        )
        async with self._one_question:
            await login.log_in(LOGIN_PATIENCE, self._connect_seconds)
        channel = await login.start(["run", "--for-host"], folders, python, self._install, files)
        return channel, login.folder

    def reconnector(self, login: Login, run: str, label: str) -> Callable[[], Awaitable["Channel"]]:
        async def connect() -> "Channel":
            errand = Errand(out=login.out, run=run, label=label)
            channel, _ = await self.open(login.destination, [login.folder], login.python, errand)
            channel.name = label
            return channel

        return connect

    async def close(self) -> None:
        await together(login.close() for login in self._open.values())

    async def _install(self, question: str) -> bool:
        return self._may_install or bool(await in_thread(lambda: self._client.confirm(question)))
