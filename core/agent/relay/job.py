"""A launch script whose job is in a container: it runs itself again in there."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shutil
import signal
import socket
import time
from typing import Any, Sequence

from ..job_start import NOTICE, RUN_VARIABLE, STARTS_ALL
from ..processes import birth
from . import FOR_THE_JOB, PASSED_ON, engine
from .engine import ContainerError
from .mirror import Folder, Mirror
from .outside import Relay, Request, for_a_checkup, say, signals_to_pass
from .process_ids import id_here

_RECORDS = "UNHANG_RECORDS"
_ALWAYS_PASSED = (NOTICE, STARTS_ALL, "PYTHONUNBUFFERED", "PYTHONIOENCODING")


class _RunMirror(Mirror):
    """In the agent's state, the processes get the ids by which this machine knows them."""

    def __init__(self, folders: Sequence[Folder]) -> None:
        super().__init__(folders)
        self._id_here = functools.lru_cache(None)(id_here)
        self._latest: tuple[dict[str, Any], dict[str, Any]] | None = None

    def apply(self, change: dict[str, Any], data: bytes) -> None:
        is_of_run = self.folders[change["folder"]].theirs_only
        if not (is_of_run and change["kind"] == "file" and change["path"].endswith(".state")):
            return super().apply(change, data)
        with contextlib.suppress(ValueError):  # half written
            state = json.loads(data)
            known = [(self._id_here(pid, born), born) for pid, born in state["processes"]]
            # This process too, because the job's last state arrives after the others have ended.
            known.append((os.getpid(), birth(os.getpid())))
            self._latest = change, {**state, "host": socket.gethostname(), "processes": known}
            self._save()

    def fail(self, reason: str) -> None:
        if self._latest and not self._latest[1]["ended"]:
            now = time.time()
            self._latest[1].update(
                ending="failed", status=1, reason=reason, ended=now, failed_at=now
            )
            self._save()

    def _save(self) -> None:
        assert self._latest
        change, state = self._latest
        super().apply({**change, "at": None}, json.dumps(state).encode().ljust(change["size"]))


def _request(inspected: dict[str, Any], arguments: list[str]) -> Request:
    if PASSED_ON in os.environ:
        return for_a_checkup(arguments)
    here = os.getcwd()
    if there := engine.folder_inside(inspected, here):
        paths = (os.path.join(here, ""), os.path.join(there, ""))
        is_ours = [here != "/" and word.startswith(paths[0]) for word in arguments]
        arguments = [word.replace(*paths, ours) for word, ours in zip(arguments, is_ours)]
    else:
        own = inspected["Config"].get("WorkingDir") or "/"
        lacks = f"The container does not have {here} mounted"
        os.environ[NOTICE] = f"{lacks}, so the job runs on the container's own files, in {own}."
    names = (*_ALWAYS_PASSED, *os.environ.get(FOR_THE_JOB, "").split())
    request = Request(arguments, there, {n: os.environ[n] for n in names if n in os.environ})
    if _RECORDS in os.environ and birth(inspected["State"]["Pid"]):  # or no rank could be seen
        request.variables[_RECORDS] = request.share(Folder(os.environ[_RECORDS], mapped=".rank"))
    if RUN_VARIABLE in os.environ:
        folder, label = json.loads(os.environ[RUN_VARIABLE])
        copy = request.share(Folder(folder, theirs_only=True))
        request.variables[RUN_VARIABLE] = json.dumps([copy, label])
    return request


def _go_on_in_a_child() -> None:
    """So that a job whose script is killed keeps its output, and can be stopped.

    Returns in the child. The script's own process passes signals on, and ends with its status.
    """
    awaited = {signal.SIGCHLD, *signals_to_pass()}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    if not (child := os.fork()):
        os.setsid()  # or a terminal's signal would come twice
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return
    while True:
        if (number := signal.sigwait(awaited)) != signal.SIGCHLD:
            os.kill(child, number)
        elif (ended := os.waitpid(child, os.WNOHANG))[0]:
            os._exit(128 + os.WTERMSIG(ended[1]) if os.WIFSIGNALED(ended[1]) else ended[1] >> 8)


def main(place: str, python: str, script: str, node: str, unpacked: str, words: list[str]) -> None:
    """`place` is the engine and the container. `unpacked` holds this file. It does not return."""
    (name, container), mirror, status = place.split(), None, 1
    if PASSED_ON not in os.environ:
        _go_on_in_a_child()
    try:
        request = _request(engine.inspect(name, container), words)
        folder, file = os.path.split(os.path.abspath(script))
        copy = request.share(Folder(folder, theirs_only=True, but=file))  # for `runs`, beside it
        request.command = ["sh", f"{copy}/{file}", *request.command]
        request.variables["UNHANG_NODE"] = node
        relay = Relay(name, container, python, request, mirror := _RunMirror(request.folders))
        shutil.rmtree(unpacked, ignore_errors=True)
        status = relay.run()
    except ContainerError as error:
        say(str(error))
        if mirror:
            mirror.fail(str(error))
    finally:
        shutil.rmtree(unpacked, ignore_errors=True)
    os._exit(status)
