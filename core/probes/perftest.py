"""Measures an RDMA link with perftest's ib_write_bw, where that is installed."""

import asyncio
import contextlib
import re
import socket
from asyncio.subprocess import Process
from pathlib import Path

import psutil

from ..base.errors import UnhangError
from ..base.tasks import within
from ..model.machine import RdmaPort
from ..systems import workers
from ..systems.processes import child_environment

PROGRAM = "ib_write_bw"
_PATIENCE = 15.0
"""The writes take a second at 10 Gbit/s. Those that never arrive are retried for some seconds."""
_WRITES = ("--size=65536", "--iters=20000", "--report_gbits", "--CPU-freq")
_AVERAGE = re.compile(r"^ *65536\s+\d+\s+[\d.]+\s+(\d+\.\d+)\s", re.MULTILINE)


class Perftest:
    def __init__(self, folder: Path) -> None:
        self._log = folder / "perftest.log"
        self._process: Process | None = None

    async def serve(self, port: RdmaPort) -> int:
        """Returns the TCP port at which it waits for one client."""
        with socket.create_server(("", 0)) as free:
            number: int = free.getsockname()[1]
        process = await self._start(port, number)
        with contextlib.suppress(TimeoutError, psutil.Error):
            async with asyncio.timeout(_PATIENCE):
                while process.returncode is None:
                    if psutil.Process(process.pid).net_connections("tcp"):
                        return number
                    await asyncio.sleep(0.05)
        raise await self._failure()

    async def measure(self, port: RdmaPort, address: str, number: int) -> float:
        """In Mbit/s."""
        process = await self._start(port, number, address)
        with contextlib.suppress(TimeoutError):
            await within(_PATIENCE, process.wait())
        if row := _AVERAGE.search(workers.tail(self._log)):
            return float(row[1]) * 1000
        raise await self._failure()

    async def close(self) -> None:
        if self._process:
            await workers.stop(self._process)

    async def _start(self, port: RdmaPort, number: int, *server: str) -> Process:
        await self.close()
        self._log.unlink(missing_ok=True)
        where = [f"--ib-dev={port.device}", f"--ib-port={port.number}", f"--port={number}"]
        where += [] if port.gid_index is None else [f"--gid-index={port.gid_index}"]
        command, environment = [PROGRAM, *_WRITES, *where, *server], child_environment()
        self._process = await workers.start(
            command, self._log.parent, environment, self._log, talk=False
        )
        return self._process

    async def _failure(self) -> UnhangError:
        await self.close()
        said = " ".join(workers.tail(self._log, 300).split())
        return UnhangError(f"{PROGRAM} gave no result. {said}".strip())
