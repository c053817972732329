"""What a checkup is asked to do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .machine.model import Backend

Role = Literal["check", "host", "join"]

DEFAULT_WAIT = 300.0


@dataclass(frozen=True, kw_only=True)
class Options:
    """The fields mirror the flags of `unhang check`, `host` and `join`."""

    role: Role = "check"
    code: str | None = None
    peers: tuple[str, ...] = ()
    ssh: tuple[str, ...] = ()
    ssh_install: bool = False
    """Consent to set up a private copy of unhang where SSH finds none."""
    machines: int = 2
    wait: float = DEFAULT_WAIT
    out: Path | None = None
    """Where the scripts and the report go. With None, nothing is kept."""
    python: str | None = None
    backend: Backend | None = None
    interface: str | None = None
    port: int | None = None
    procs: int | None = None
    env_file: Path | None = None
    fix: bool = False
    """Consent to open this machine's firewall as the findings propose."""
    sweep: bool = False
    """Time all-reduce over a range of sizes, after the verdict."""
    carried: bool = False
    """This joiner was started over SSH, and pairs on its standard streams."""
    interactive: bool = False
    """Stay paired after the verdict, and take requests until `Finish`."""
