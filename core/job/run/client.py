"""What a terminal or a window gives `JobRun`, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from ...base.errors import UnhangError
from ...base.values import MAX_MACHINES, Name, Text, Value
from ...model.job import DEFAULT_STALL
from ...model.measurements import History
from ...model.options import DEFAULT_OUT, Options
from ...model.report import Report
from ...model.run import Run
from ...project.outcome import Progress

MAX_FAILURE_LINES = 200


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """As the flags of `unhang run`."""

    command: Sequence[str]
    out: Path = DEFAULT_OUT
    ssh: Sequence[str] = ()
    ssh_folders: Sequence[str] = ()
    ssh_install: bool = False
    container: str | None = None
    each_rank: bool = False
    once: bool = False
    any_world: bool = False
    master: str | None = None
    max_restarts: int = 0
    allow_differences: Sequence[str] = ()
    """Paths, packages and variables, or `*` for everything."""
    copy: bool | None = None
    env: Sequence[str] = ()
    no_script: bool = False
    stall: float = DEFAULT_STALL
    stop_on_hang: bool = False
    detach: bool = False


class Failure(Value, frozen=True):
    machine: Name
    status: int
    lines: Annotated[tuple[Text, ...], Meta(max_length=MAX_FAILURE_LINES)]
    """Its traceback, or else its last lines."""
    surely_first: bool


class JobState(Value, frozen=True):
    run: Run
    report: Report
    status: Annotated[int, Meta(ge=-(2**31), lt=2**32)] | None = None
    """What a command that has followed the job exits with. None while the job runs."""
    failure: Failure | None = None
    histories: Annotated[dict[Name, History], Meta(max_length=MAX_MACHINES)] = {}


class NotStarted(UnhangError):
    """The report says why."""

    def __init__(self, text: str, report: Report) -> None:
        super().__init__(text)
        self.report = report


class Cancelled(UnhangError):
    """Before the job had started."""


def _no_checkup(options: Options) -> Report:
    raise UnhangError("There is no launch script yet. Run the checkup first.")


@dataclass(frozen=True, kw_only=True)
class Client:
    """The calls come from several threads."""

    on_state: Callable[[JobState], None] = lambda _: None
    on_output: Callable[[str, list[str]], None] = lambda *_: None
    """Takes a machine's label, and lines without their ends."""
    on_notice: Callable[[str], None] = lambda _: None
    on_copying: Callable[[Progress], None] = lambda _: None
    confirm: Callable[[str], bool | None] = lambda _: None
    """Gives None if nobody is there to answer."""
    check_up: Callable[[Options], Report] = _no_checkup
    graphical: bool = False
    """SSH asks for a password in a dialog."""
