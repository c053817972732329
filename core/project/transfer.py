"""Runs rsync or sftp over the user's own SSH, between a folder here and one there."""

import asyncio
import contextlib
import os
import re
import subprocess
import sys
import urllib.parse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..base import quoting
from ..base.errors import UnhangError
from ..pairing.ssh_process import ssh_options
from ..systems.processes import child_environment, child_options, kill_tree, tie
from . import names

_UNTIL_SILENCE_ENDS_IT = ("-oServerAliveInterval=4", "-oServerAliveCountMax=4")
_NO_RSYNC_THERE = 127
_SOME_FILES_ARE_LEFT = (23, 24)
_SSH_HAS_ENDED = (255, 10, 12, -13)
"""rsync may first notice a broken stream, and sftp dies of SIGPIPE."""
_MARK = "unhang-rsync"
_SSH_FROM_THE_MARK = (
    'exec 3>&1; exit $({ { ssh "$@"; echo $? >&4; } | '
    f'{{ until [ "$line" = {_MARK} ]; do read -r line || exit; done; cat; }} >&3; }} 4>&1)'
)
"""Many a .bashrc prints a greeting, which rsync would take for its other end."""


@dataclass(frozen=True)
class Batch:
    here: str
    there: str
    arrived: Mapping[str, int]
    """For each file's path from those folders, the bytes that need not travel again."""
    outward: bool


@dataclass(frozen=True)
class Route:
    host: str
    options: tuple[str, ...] = ()

    @classmethod
    def to(cls, destination: str) -> "Route":
        """rsync and sftp take neither a port nor a bare IPv6 address as ssh does."""
        if destination.startswith("ssh://"):
            url = urllib.parse.urlsplit(destination)
            user, host, port = url.username, url.hostname or "", url.port
        else:
            (user, _, host), port = destination.rpartition("@"), None
        options = (*[f"-oUser={user}"] * bool(user), *[f"-oPort={port}"] * bool(port))
        return cls(host.strip("[]"), options)

    def remote(self, path: str) -> str:
        return f"[{self.host}]:{path}" if ":" in self.host else f"{self.host}:{path}"

    async def over(self, address: str) -> "Route":
        """To another address of the same machine, if it lets the user in with the same host key."""
        _, settings = await _run(["ssh", "-G", *self.options, "--", self.host])
        known = dict(re.findall(r"(?m)^(hostname|port|hostkeyalias) (\S+)", settings))
        name, port = known.get("hostname", address), known.get("port", "22")
        if not address or name == address:
            return self
        alias = known.get("hostkeyalias") or (name if port == "22" else f"[{name}]:{port}")
        direct = [f"HostName={address}", f"HostKeyAlias={alias}", "ProxyJump=none"]
        direct += ["ControlPath=none", "StrictHostKeyChecking=yes", "CheckHostIP=no"]
        route = replace(self, options=(*self.options, *(f"-o{option}" for option in direct)))
        trial = ["ssh", "-oConnectTimeout=3", *ssh_options(can_ask=False), *route.options]
        return self if (await _run([*trial, "--", self.host, "exit"]))[0] else route


async def transfer(route: Route, batch: Batch, *, with_rsync: bool) -> str:
    """Returns the tool's complaint about single files, if it has passed over any."""
    options = [*ssh_options(can_ask=_at_terminal()), *_UNTIL_SILENCE_ENDS_IT, *route.options]
    status, said = await _rsync(route, options, batch) if with_rsync else (_NO_RSYNC_THERE, "")
    if status == _NO_RSYNC_THERE:
        status, said = await _sftp(route, options, batch)
    lines = [line for line in said.splitlines() if line and not line.startswith("sftp>")]
    complaint = " ".join(lines[-3:])[-600:]
    if "Received message too long" in said:
        raise UnhangError(
            f"A start-up file on {route.host}, such as ~/.bashrc, prints something, which stops "
            "SFTP. Install rsync on both machines, or have it print only to a terminal."
        )
    if status in _SSH_HAS_ENDED:
        raise UnhangError(f"The SSH connection has ended. {''.join(lines[:1])[:300]}".strip())
    if status not in (0, *_SOME_FILES_ARE_LEFT):
        raise UnhangError(complaint or f"It ended with status {status}.")
    return complaint


async def _rsync(route: Route, options: list[str], batch: Batch) -> tuple[int, str]:
    # Each version of rsync reads a remote path in its own way, so it is given none.
    there = f"--rsync-path=echo; echo {_MARK}; cd {quoting.sh(batch.there)} && rsync"
    shell = " ".join(f"'{word}'" for word in ("sh", "-c", _SSH_FROM_THE_MARK, "sh", *options))
    ends = [os.path.join(names.on_disk(batch.here), ""), route.remote("./")]
    command = ["rsync", "--copy-links", "--append", "--no-implied-dirs", "--blocking-io"]
    command += ["--chmod=u+rw", "--from0", "--files-from=-", "-e", shell, there, "--"]
    listing = "".join(f"./{names.on_disk(name)}\0" for name in batch.arrived)
    return await _run([*command, *(ends if batch.outward else ends[::-1])], listing)


async def _sftp(route: Route, options: list[str], batch: Batch) -> tuple[int, str]:
    there = re.sub(r"^(?=\w:)", "/", batch.there.replace(os.sep, "/"))
    lines = []
    for name, arrived in batch.arrived.items():
        if re.search(r"[\r\n]", name):
            continue  # it cannot be written in a line
        ends = [f"{batch.here.replace(os.sep, '/')}/{name}", f"{there}/{name}"]
        verb = ("-re" if arrived else "-") + ("put" if batch.outward else "get")
        lines.append(" ".join([verb, *map(_for_sftp, ends if batch.outward else ends[::-1])]))
    options = [option for option in options if not option.startswith("-oSessionType")]
    # With -b, sftp would never ask for a password. The first setting counts.
    command = ["sftp", *options, "-oBatchMode=no", "-q", "-b", "-", "--", route.remote("")]
    return await _run(command, "\n".join([*lines, ""]))


def _for_sftp(path: str) -> str:
    return re.sub(r"([^\w/.:\x80-\U0010ffff-])", r"\\\1", names.on_disk(path))


def _at_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty()) or "SSH_ASKPASS_REQUIRE" in os.environ


async def _run(command: Sequence[str], given: str = "") -> tuple[int, str]:
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=child_environment(),
            **child_options(keep_terminal=_at_terminal()),
        )
    except OSError:
        raise UnhangError(f"{command[0]} was not found. Install the OpenSSH client.") from None
    tie(process.pid)
    try:
        said, _ = await process.communicate(os.fsencode(given))
    finally:
        if process.returncode is None:
            kill_tree(process.pid)
            with contextlib.suppress(ProcessLookupError):
                await process.wait()
    return process.returncode or 0, said.decode(errors="replace")
