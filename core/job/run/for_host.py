"""The other end of `unhang run`, `status`, `attach` and `stop`. It ends with its SSH login."""

import asyncio
import contextlib
from pathlib import Path

import msgspec

from ...agent.run_files import RunFiles
from ...base.errors import BadInput, UnhangError
from ...pairing.code import parse_code
from ...pairing.ssh import answer_on_standard_streams
from ...pairing.ssh_worker import tell
from ...systems.processes import find_program
from .fingerprint import fingerprint_in_time
from .order import ORDER_FILE, Errand, Order
from .serving import answer_host, hello, start_for_host


def run_for_host(code: str, folder: Path) -> None:
    """`folder` holds what came through SSH."""
    errand = msgspec.json.decode((folder / ORDER_FILE).read_bytes(), type=Errand)
    try:
        if errand.order and not errand.order.script:
            find_program(errand.order.command)
    except BadInput as error:
        return tell(error=str(error))
    asyncio.run(_serve(code, errand))


async def _serve(code: str, errand: Errand) -> None:
    order: Order | None = errand.order
    taking = order and asyncio.create_task(fingerprint_in_time(order))
    channel = await answer_on_standard_streams(parse_code(code))
    reason = "it has finished."
    try:
        if order and taking:
            own = hello(await taking, stop_on_hang=False, allows_differences=False)
            files = await start_for_host(channel, own, order, Path(errand.out))
        else:
            files = RunFiles(str(Path(errand.out, "runs", errand.run).absolute()), errand.label)
        await answer_host(channel, files, lambda _: None)
    except UnhangError as error:
        reason = str(error)
    with contextlib.suppress(UnhangError):
        await channel.close(reason)
