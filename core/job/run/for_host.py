"""The other end of `unhang run`, `status`, `attach` and `stop`. It ends with its SSH login."""

import asyncio
import contextlib
import os
from pathlib import Path

import msgspec

from ...agent.run_files import RunFiles
from ...base.errors import BadInput, UnhangError
from ...pairing.channel import Channel
from ...pairing.code import parse_code
from ...pairing.ssh import answer_on_standard_streams
from ...pairing.ssh_worker import tell
from ...systems.processes import find_program
from .client import RunOptions
from .folders import find_run
from .messages import Given
from .order import ORDER_FILE, Errand, Order
from .same_job import moved, open_project
from .serving import answer_host, start_for_host


def run_for_host(code: str, folder: Path) -> None:
    """`folder` holds what came through SSH."""
    errand = msgspec.json.decode((folder / ORDER_FILE).read_bytes(), type=Errand)
    (folder / ORDER_FILE).unlink()  # its command may hold a secret
    order = errand.order
    try:
        # One in the project is looked for when the projects are compared.
        if order and not order.script and not order.command[0].startswith("."):
            find_program(order.command)
    except BadInput as error:
        return tell(error=str(error))
    asyncio.run(_serve(code, errand))


async def _start(channel: Channel, order: Order, errand: Errand) -> RunFiles:
    places = [Path.home() / os.path.expanduser(place) for place in errand.folders]
    folder = next(filter(Path.is_dir, places), places[0]).resolve()
    order, given = moved(order, await channel.receive(Given), folder)
    options = RunOptions(command=order.command, out=Path(errand.out))
    project = open_project(order, folder, given)
    return await start_for_host(channel, order, project, options, logged_in=True)


async def _serve(code: str, errand: Errand) -> None:
    channel = await answer_on_standard_streams(parse_code(code))
    reason = "it has finished."
    try:
        if errand.order:
            files = await _start(channel, errand.order, errand)
        else:
            files = RunFiles(str(find_run(errand.run, Path(errand.out))), errand.label)
        await answer_host(channel, files, lambda _: None)
    except UnhangError as error:
        reason = str(error)
    with contextlib.suppress(UnhangError):
        await channel.close(reason)
