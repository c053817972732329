"""The folders of runs: what unhang adds to the agents' files there, and how a run is found."""

import contextlib
import errno
import os
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from ...agent.log import open_private
from ...agent.processes import birth
from ...agent.run_files import RunFiles, State, new_folder
from ...base.errors import BadInput, UnhangError
from ...base.values import Value
from ...model.job import DEFAULT_STALL
from ...model.options import DEFAULT_OUT
from ...model.report import REPORT_FILE
from ...model.run import Run
from ...model.timeline import Clock
from ...project.outcome import Alignment

T = TypeVar("T")

RECORD_FILE = "run"
ATTENDED_SECONDS = 5.0
"""Whoever follows a run says so more often than this."""
MAX_REMEMBERED = 200
MIN_ROOM = 2**19


class Login(Value, frozen=True):
    destination: str
    folder: str
    """The project's, there."""
    out: str
    python: str = ""


class Record(Value, frozen=True, kw_only=True):
    """What is needed to follow a run again. One that a script started alone has none."""

    version: int = 1
    command: str = "run"
    """For the report."""
    labels: tuple[str, ...] = ()
    logins: dict[str, Login] = {}
    stall: float = DEFAULT_STALL
    stop_on_hang: bool = False
    comparison: Alignment = Alignment()
    by_host: bool = False
    """Another machine that finds this in its own folder shares that folder with the host."""


class Heard(Value, frozen=True):
    """Beside the copies of another machine's files."""

    time: float
    clock: Clock
    complete: bool


class _ReportHead(Value, frozen=True):
    run: Run | None = None


def decoded(content: bytes, kind: type[T]) -> T | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(content, type=kind)
    return None


def load(path: Path, kind: type[T]) -> T | None:
    with contextlib.suppress(OSError):
        return decoded(path.read_bytes(), kind)
    return None


def store(path: Path, content: bytes) -> None:
    """Whole or not at all, and for this user only. A full disk is no reason to stop."""
    draft = path.with_name(f".{secrets.token_hex(4)}")
    try:
        with open_private(str(draft)) as file:
            file.write(content)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def make(out: Path, name: str = "") -> Path:
    """A project on a disk that is full or read-only has its runs in the user's own folder."""
    for place in out.absolute(), _spare_out(Path.cwd()):
        try:
            place.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(place).free < MIN_ROOM:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            folder = Path(new_folder(str(place), name))
        except OSError as error:
            problem = error.strerror
        else:
            remember_out(place)
            return folder
    raise UnhangError(f"Cannot keep the run in {out}: {problem}. Name another folder with --out.")


def _spare_out(project: Path) -> Path:
    return _remembered_file().with_name("projects") / f"{zlib.crc32(os.fsencode(project)):08x}"


def is_running(state: State) -> bool:
    """In a shared folder, another machine's state is taken at its word."""
    alive = (birth(pid) == born for pid, born in state.processes)
    return not state.ended and (state.host != socket.gethostname() or any(alive))


def read_state(files: RunFiles) -> State | None:
    """It is written in place, so a reader can meet half of it."""
    for _ in range(3):
        if not (content := files.read("state")) or (state := decoded(content, State)):
            return state if content else None
        time.sleep(0.01)
    return None


def states_in(folder: Path) -> list[State]:
    return [state for path in sorted(folder.glob("*.state")) if (state := load(path, State))]


def read_record(folder: Path) -> Record:
    if record := load(folder / RECORD_FILE, Record):
        return record
    labels = (label for state in states_in(folder) for label in (state.label, *state.others))
    return Record(labels=tuple(dict.fromkeys(labels)))


def saved_run(folder: Path) -> Run | None:
    """As its report has it."""
    head = load(folder / REPORT_FILE, _ReportHead)
    return head.run if head else None


def attend(folder: Path, *, any_more: bool = True) -> None:
    with contextlib.suppress(OSError), open_private(str(folder / "attended")) as file:
        file.write(b"%012d" % (time.time() * any_more))


def is_attended(folder: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return abs(time.time() - float((folder / "attended").read_bytes())) < ATTENDED_SECONDS
    return False


def _remembered_file() -> Path:
    return platformdirs.user_state_path("unhang", appauthor=False) / "run-folders.json"


def remembered_outs() -> list[Path]:
    """The output folders from which this user has started runs, the latest first."""
    return list(map(Path, load(_remembered_file(), list[str]) or ()))


def remember_out(out: Path) -> None:
    outs = list(dict.fromkeys(map(str, [out.absolute(), *remembered_outs()])))
    with contextlib.suppress(OSError, UnicodeError):
        _remembered_file().parent.mkdir(parents=True, exist_ok=True)
        store(_remembered_file(), msgspec.json.encode(outs[:MAX_REMEMBERED]))


def runs_in(*outs: Path) -> list[Path]:
    """The latest first."""
    found = (folder for out in dict.fromkeys(outs) for folder in out.glob("runs/[0-9]*-[0-9]*"))
    return sorted(found, key=lambda folder: (folder.name[:15], len(folder.name), folder.name))[::-1]


def project_runs(out: Path | None) -> list[Path]:
    """Those of the project in the current folder, or above it."""
    if out:
        return runs_in(out.expanduser().absolute())
    return next(filter(None, (runs_in(*outs) for outs in _project_outs())), [])


def _project_outs() -> Iterator[list[Path]]:
    here, known = Path.cwd(), remembered_outs()
    yield [
        here / DEFAULT_OUT,
        here,
        _spare_out(here),
        *(out for out in known if out.parent == here),
    ]
    yield from ([folder / DEFAULT_OUT] for folder in here.parents)


def find_run(name: str | None, out: Path | None) -> Path:
    """By default this project's latest. One that still runs here comes before a later one."""
    runs = project_runs(out)
    if name := (name or "").strip().strip("\"'"):
        if os.path.isdir(name) and Path(name).absolute().parent.name == "runs":
            return Path(name).absolute()
        for folder in (*runs, *runs_in(*remembered_outs())):
            if folder.name == name:
                return folder
        raise BadInput(f"There is no run called {name[:80]!r}. To list the runs: unhang runs")
    if not runs:
        raise BadInput(
            f"No job has been started in {Path.cwd()}. Go to the project's folder, or name the "
            "run. To list the runs of all projects: unhang runs --all"
        )
    return next(live_among(runs), runs[0])


def live_among(runs: list[Path]) -> Iterator[Path]:
    """Of the latest, those that still run on this machine."""
    here = socket.gethostname()
    return (f for f in runs[:20] if any(s.host == here and is_running(s) for s in states_in(f)))
