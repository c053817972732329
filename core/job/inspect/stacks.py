"""The stack of a process, from py-spy, which reads its memory without pausing it."""

import os
import shutil
import sysconfig
from dataclasses import dataclass

import msgspec

from ...base.values import Value
from ...recorder import call_names as names
from ...recorder.places import PLUMBING, TORCH, library_of, place_in, stack_of
from ...systems.processes import capture

PATIENCE = 1.0
"""A dump takes a tenth of this."""

_SETTINGS = {"rank", "world_size", "backend", "init_method", "master_addr", "master_port"}
_INNER_CALLS = {
    "wait_tensor": "a collective of DTensor or FSDP",
    "_engine_run_backward": "backward",
    "_verify_param_shape_across_processes": names.DDP_SETUP,
    "_sync_params_and_buffers": names.DDP_BROADCAST,
    "_distributed_broadcast_coalesced": names.DDP_BROADCAST,
}


class _Local(Value, frozen=True):
    name: str
    repr: str | None = None


class _Frame(Value, frozen=True):
    name: str
    filename: str
    line: int
    locals: tuple[_Local, ...] | None = None

    @property
    def in_torch(self) -> bool:
        return library_of(self.filename) in (TORCH, PLUMBING)


class _Thread(Value, frozen=True):
    frames: tuple[_Frame, ...]
    thread_name: str | None = None
    owns_gil: bool = False
    active: bool = False


@dataclass(frozen=True)
class Stack:
    lines: tuple[str, ...]
    location: str
    """The user's line."""
    via: str
    """The call into a library that it makes."""
    call: str
    """The distributed call that it is in, if any."""
    functions: frozenset[str]
    settings: dict[str, str]
    """The arguments of init."""
    holds_python: bool = False
    """The thread sleeps, and has not let go of Python's lock."""
    build_folder: str = ""
    """It waits for the lock of the extension that is built there."""


def find_py_spy() -> str | None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return shutil.which("py-spy", path=path)


def read_stack(py_spy: str, pid: int, patience: float = PATIENCE) -> Stack | None:
    done = capture(
        [py_spy, "dump", "--nonblocking", "--json", "--locals", f"--pid={pid}"], patience
    )
    try:
        threads = msgspec.json.decode(done.stdout if done else "", type=list[_Thread])
    except msgspec.DecodeError:
        return None
    threads.sort(key=lambda thread: thread.thread_name != "MainThread")
    stacks = [_stack(thread) for thread in threads if thread.frames]
    return min(stacks, key=lambda stack: not stack.call, default=None)


def _stack(thread: _Thread) -> Stack:
    frames = thread.frames
    depth = next((n for n, frame in enumerate(frames) if not frame.in_torch), len(frames) - 1)
    inside = frames[:depth]
    known = ("init_process_group", *names.COLLECTIVES, *names.POINT_TO_POINT)
    calls = [
        _INNER_CALLS.get(frame.name, frame.name)
        for frame in inside
        if frame.name in _INNER_CALLS or (frame.name in known and "c10d" in frame.filename)
    ]
    innermost = frames[0].filename.replace("\\", "/")
    if innermost.endswith("nn/parallel/distributed.py") and frames[0].name.endswith("forward"):
        calls = [names.DDP_FORWARD]  # an early pass waits there, to agree on the order of gradients
    places = [(frame.filename, frame.line, frame.name) for frame in frames]
    location, via = place_in(places)
    return Stack(
        lines=tuple(stack_of(places)),
        location=location,
        via=via,
        call=calls[-1] if calls else "",
        functions=frozenset(frame.name for frame in inside),
        settings={
            local.name: local.repr.strip('"')[:256]
            for frame in reversed(inside)
            if frame.name == "init_process_group" or frame.name.endswith("_rendezvous_handler")
            for local in frame.locals or ()
            if local.name in _SETTINGS and local.repr not in (None, "None", "-1") and local.repr
        },
        holds_python=thread.owns_gil and not thread.active,
        build_folder=_build_folder(frames),
    )


def _build_folder(frames: tuple[_Frame, ...]) -> str:
    waits = frames[0].filename.endswith("file_baton.py")
    found = (local for frame in frames[1:2] for local in frame.locals or () if waits)
    return next(((x.repr or "").strip('"') for x in found if x.name == "build_directory"), "")
