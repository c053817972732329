"""This machine's probe worker, as coroutines."""

import asyncio
import contextlib
import itertools
import sys
from asyncio.subprocess import Process
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ..base.addresses import canonical, parse_ip
from ..base.errors import UnhangError
from ..base.tasks import cancel_all, in_thread, together
from ..base.values import PortRange
from ..machine.neighbours import with_neighbours
from ..model.machine import Adapter
from ..model.operations import Measured, Target
from ..model.probes import ProbeResult
from ..systems import workers
from ..systems.local import SYSTEM
from ..systems.processes import child_environment
from ..systems.program import PROBE_FLAG, console_program, is_bundle

_RUN = "import sys; sys.path[:0] = '.'; from _unhang.probes.probe_worker import main; main()"
_START_PATIENCE = 20.0
_ANSWER_PATIENCE = 30.0
_SAMPLED = (0.03, 0.12, 0.21, 0.3, 0.39, 0.48, 0.72, 0.95)
"""Mostly from the lower half, where gloo's ports lie on Linux."""
_AT_ONCE = 200
"""Keeps the worker's sockets under the usual limit of 1024 open files."""


class ProbeFailed(UnhangError):
    pass


class Prober:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._process: Process | None = None
        self._reading: list[asyncio.Task[None]] = []
        self._answers: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._numbers = itertools.count()
        self._limit = asyncio.Semaphore(_AT_ONCE)

    async def start(self, python: workers.Python | None) -> str:
        """Returns the executable that really runs.

        An interpreter that does not work, or has another network, is reported elsewhere. The
        machine's network can still be probed, from unhang's own.
        """
        workers.place_all_workers(self._folder)
        with contextlib.suppress(OSError, ProbeFailed):
            if python:
                return await self._start(_in_interpreter(python))
        await self.close()
        bundled, own = [str(console_program()), PROBE_FLAG], workers.Python(sys.executable)
        try:
            return await self._start(bundled if is_bundle() else _in_interpreter(own))
        except (OSError, ProbeFailed):
            raise UnhangError(f"{(python or own).path} does not run Python 3.8 or later.") from None

    async def close(self) -> None:
        await cancel_all(self._reading)
        if self._process:
            await workers.stop(self._process)

    async def listen(
        self, token: str, ports: Sequence[int], ephemeral: PortRange
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The given ports that opened, and some across the ephemeral range."""
        low, high = ephemeral
        starts = [low + int((high - low) * fraction) for fraction in _SAMPLED]
        spread = [list(range(start, min(start + 300, high + 1))) for start in starts]
        opened = await self._ask(do="listen", token=token, ports=[[p] for p in ports] + spread)
        return tuple(filter(None, opened[: len(ports)])), tuple(filter(None, opened[len(ports) :]))

    async def stop_listening(self) -> None:
        await self._ask(do="listen", token="", ports=[])

    async def connect(
        self, targets: Sequence[Target], adapters: Sequence[Adapter]
    ) -> tuple[ProbeResult, ...]:
        answers = await together(self._ask_about("connect", target) for target in targets)
        results = [
            ProbeResult(a["outcome"], _address(a["source_address"]), _address(a.get("seen_as")))
            for a in answers
        ]
        if all(result.outcome == "open" for result in results):
            return tuple(results)
        known = await in_thread(SYSTEM.neighbours)
        pairs = zip(targets, results, strict=True)
        return tuple(with_neighbours(r, t.address, adapters, known) for t, r in pairs)

    async def measure(self, target: Target, round_trips: int) -> Measured:
        return msgspec.convert(await self._ask_about("measure", target, round_trips), Measured)

    async def throughput(self, target: Target, outward: bool) -> tuple[float, ...]:
        return tuple(await self._ask_about("throughput", target, outward))

    async def _start(self, command: Sequence[str]) -> str:
        log = self._folder / "probes.log"
        self._process = await workers.start(
            command, self._folder, child_environment(), log, talk=True
        )
        self._reading = [asyncio.create_task(self._read(self._process))]
        return str(await self._ask(_START_PATIENCE, do="hello"))

    async def _ask_about(self, action: str, target: Target, *arguments: object) -> Any:
        async with self._limit:
            return await self._ask(do=action, arguments=arguments, **msgspec.to_builtins(target))

    async def _ask(self, patience: float = _ANSWER_PATIENCE, **request: object) -> Any:
        assert self._process and self._process.stdin
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        if not self._reading[0].done():
            self._process.stdin.write(msgspec.json.encode({"id": number, **request}) + b"\n")
        try:
            waited: list[asyncio.Future[Any]] = [answer, *self._reading]
            await asyncio.wait(waited, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._answers[number]
        reply = answer.result() if answer.done() else {"error": "the probe worker did not answer"}
        if "error" in reply:
            raise ProbeFailed(reply["error"])
        return reply["result"]

    async def _read(self, process: Process) -> None:
        assert process.stdout
        with contextlib.suppress(msgspec.DecodeError, ValueError):
            async for line in process.stdout:
                reply = msgspec.json.decode(line, type=dict[str, Any])
                if answer := self._answers.get(reply.get("id", -1)):
                    answer.set_result(reply)


def _in_interpreter(python: workers.Python) -> list[str]:
    return python.command("-I", "-S", "-B", "-c", _RUN)


def _address(text: str | None) -> str | None:
    return canonical(text) if text and parse_ip(text) else None
