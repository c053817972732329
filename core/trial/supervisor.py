"""Runs this machine's ranks in processes that can be killed, and reports their progress."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import time
from asyncio.subprocess import Process
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import psutil

from ..backends import BACKENDS
from ..backends.nccl import release_of
from ..base.ntstatus import named, ntstatus
from ..base.tasks import within
from ..launch import scripts
from ..machine.gpus import nccl_file_settings
from ..model.machine import Backend, Torch
from ..model.operations import RunRanks
from ..model.plan import Node, Plan
from ..model.trial import Lane
from ..model.variables import KNOWN, without_settings
from ..systems import workers
from ..systems.processes import child_environment, is_alive, kill_tree
from ..systems.workers import IMPORT_PATIENCE, Python
from .lanes import read_lane, with_notes
from .libnccl import ask_libnccl
from .trial_worker import MARK

_WORKER = "trial_worker.py"
_POLL, _FIRST_POLL = 0.06, 0.015
"""A forked rank passes most of its stages in its first second."""
_FORK_PATIENCE = 10.0
_EXIT_PATIENCE = 30.0

Progress = Callable[[tuple[Lane, ...]], None]


class Supervisor:
    def __init__(self, python: Python, variables: Mapping[str, str], folder: Path) -> None:
        self._python, self._variables, self._folder = python, variables, folder
        self._warm: Process | None = None
        self._forks = False
        self._children: list[Process] = []
        self._numbers = itertools.count(1)
        self._stop = asyncio.Event()

    async def load_torch(self, interfaces: Sequence[str]) -> Torch:
        """Import torch in a worker that then stays warm for the trials."""
        workers.place_worker(__package__, _WORKER, self._folder)
        log, told = self._folder / "torch.log", dict[str, Any]()
        began = time.monotonic()
        # A wrong value of this one would fail the import. Each rank reads it for itself.
        variables = {n: v for n, v in self._variables.items() if n != "TORCH_DISTRIBUTED_DEBUG"}
        try:
            self._warm = await self._start(self._python.command(_WORKER, "serve"), variables, log)
            async with asyncio.timeout(IMPORT_PATIENCE):
                told.update(await self._ask(list(interfaces)))
                while not told.get("ready"):
                    told.update(await self._hear())
        except TimeoutError:
            told["error"] = f"importing torch took more than {IMPORT_PATIENCE:g} s"
        except (OSError, EOFError, ValueError) as error:
            told["error"] = workers.tail(log) or str(error) or await self._how_it_ended()
        self._forks = told.get("forks", False)
        if "error" in told:
            self._warm = None
        elif "nccl" in told:
            if not self._python.relay:
                told["nccl_files"] = nccl_file_settings(release_of(told["nccl"]))
            if library := told.get("nccl_library"):
                told |= await ask_libnccl(self._python, library, self._variables, self._folder)
        return msgspec.convert({**told, "seconds": round(time.monotonic() - began, 1)}, Torch)

    async def run_ranks(self, order: RunRanks, me: int, progress: Progress) -> tuple[Lane, ...]:
        folder, began = self._begin()
        job = _job(folder, order.backend, order.world_size, order.until)
        ranks: list[psutil.Process | None] = []
        children: list[Process | None] = []
        blanks = [Lane(me, n, _number(v.get("RANK"))) for n, v in enumerate(order.ranks)]
        try:
            for number, variables in enumerate(order.ranks):
                own = {**variables, "LOCAL_RANK": str(number)}
                pid, child = await self._start_rank(job, own, folder)
                ranks.append(_find(pid))
                children.append(child)
            lanes = await self._follow(
                blanks, folder, began, lambda n: _status(children[n], ranks[n]), progress
            )
            if BACKENDS[order.backend].uses_gpus and all(x.state == "passed" for x in lanes):
                progress(lanes)
                await self._let_leave(ranks)
            return lanes
        finally:
            for rank in filter(None, ranks):
                if is_alive(rank):
                    kill_tree(rank.pid)
            await asyncio.sleep(_POLL)  # for the kernel to free the master port

    async def run_script(
        self, script: Path, plan: Plan, node: Node, me: int, progress: Progress, on_gpu: bool
    ) -> tuple[Lane, ...]:
        """Run it as its user will: with the variables that they have now still set."""
        folder, began = self._begin()
        job = _job(folder, plan.backend, plan.world_size, "ddp-step", on_gpu)  # it names us
        arguments = ["--allow-differences", _WORKER, "rank", *job]
        log = folder / "launcher.log"
        process = await self._start(
            scripts.command(script, arguments), self._variables, log, talk=False
        )
        blanks = [Lane(me, n, node.first_rank + n) for n in range(node.procs)]
        try:
            lanes = await self._follow(
                blanks, folder, began, lambda _: process.returncode, progress
            )
            if any(lane.state != "passed" for lane in lanes):
                return lanes
            progress(lanes)
            with contextlib.suppress(TimeoutError):
                await within(_EXIT_PATIENCE, process.wait())
            if process.returncode == 0:
                return lanes
            ending = f"status {named(process.returncode)}" if process.returncode else "a hang"
            error = f"The ranks finished, but the script ended in {ending}. {workers.tail(log)}"
            return tuple(_failed(lane, error) for lane in lanes)
        finally:
            await workers.stop(process)

    def stop_trial(self) -> None:
        self._stop.set()

    async def close(self) -> None:
        await asyncio.gather(*map(workers.stop, self._children))

    async def _let_leave(self, ranks: Sequence[psutil.Process | None]) -> None:
        """A rank that has its result may still be sending what the other machines wait for."""
        deadline = time.monotonic() + _EXIT_PATIENCE
        while any(map(is_alive, ranks)) and not self._stop.is_set() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL)

    async def _how_it_ended(self) -> str:
        assert self._warm
        await workers.stop(self._warm)
        status = self._warm.returncode or 0
        how = signal.strsignal(-status) if status < 0 else f"exit status {named(status)}"
        return f"the interpreter ended without a message ({how})"

    def _begin(self) -> tuple[Path, float]:
        self._stop.clear()
        folder = self._folder / f"trial-{next(self._numbers)}"
        folder.mkdir()
        return folder, time.time()

    async def _follow(
        self,
        blanks: Sequence[Lane],
        folder: Path,
        began: float,
        status_of: Callable[[int], int | None],
        progress: Progress,
    ) -> tuple[Lane, ...]:
        def look(blank: Lane) -> Lane:
            status = status_of(blank.local_rank)  # asked first, so that last words are not missed
            lane = read_lane(blank, folder, began)
            if lane.state != "running" or (status is None and not self._stop.is_set()):
                return lane
            if status is None:
                return msgspec.structs.replace(lane, state="stalled")
            logs = (folder / f"{blank.local_rank}.log", folder / "launcher.log")
            said = next(filter(None, map(workers.tail, logs)), "")
            crash = f"It ended with status {named(status)}." if ntstatus(status) else ""
            return _failed(lane, f"{said}\n{crash}".strip() or "It ended without an error message.")

        shown: tuple[Lane, ...] = ()
        while True:
            lanes = tuple(map(look, blanks))
            if all(lane.state != "running" for lane in lanes):
                return tuple(with_notes(lane, folder) for lane in lanes)
            if lanes != shown:
                progress(shown := lanes)
            await asyncio.sleep(_POLL if time.time() - began > 1 else _FIRST_POLL)

    async def _start_rank(
        self, job: list[str], variables: dict[str, str], folder: Path
    ) -> tuple[int, Process | None]:
        """The rank's process id, and our child that ends with its status. A fork has none."""
        if warm := self._warm:
            with contextlib.suppress(OSError, EOFError):
                async with asyncio.timeout(_FORK_PATIENCE):
                    told = await self._ask({"clear": KNOWN, "variables": variables, "job": job})
                self._warm = self._warm if self._forks else None
                return (int(told["pid"]), None) if self._forks else (warm.pid, warm)
            self._warm = None
        command = self._python.command(_WORKER, "rank", *job)
        child = await self._start(command, variables, folder / "launcher.log", talk=False)
        return child.pid, child

    async def _start(
        self, command: Sequence[str], variables: Mapping[str, str], log: Path, *, talk: bool = True
    ) -> Process:
        # torchrun leaves a folder behind each time, and the logs are read as UTF-8.
        own = {"TMPDIR": str(self._folder), "PYTHONIOENCODING": "utf-8"}
        environment = {**without_settings(child_environment(own)), **variables}
        self._children.append(
            await workers.start(command, self._folder, environment, log, talk=talk)
        )
        return self._children[-1]

    async def _ask(self, request: object) -> dict[str, Any]:
        assert self._warm and self._warm.stdin
        self._warm.stdin.write(json.dumps(request).encode() + b"\n")
        return await self._hear()

    async def _hear(self) -> dict[str, Any]:
        assert self._warm and self._warm.stdout
        async for line in self._warm.stdout:
            if line.startswith(MARK.encode()):
                return dict(json.loads(line[len(MARK) :]))
        raise EOFError


def _job(
    folder: Path, backend: Backend, world_size: int, until: str, on_gpu: bool = False
) -> list[str]:
    device = "cuda" if on_gpu or BACKENDS[backend].uses_gpus else "cpu"
    return [folder.name, backend, device, str(world_size), until, str(os.getpid())]


def _status(child: Process | None, rank: psutil.Process | None) -> int | None:
    """None while it runs, and 0 if it has ended in a way that we cannot know."""
    return child.returncode if child else None if is_alive(rank) else 0


def _failed(lane: Lane, error: str) -> Lane:
    return msgspec.structs.replace(lane, state="failed", error=error.strip())


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 9 else None


def _find(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None
