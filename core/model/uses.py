"""What the ranks of one machine have used of the project, for comparing with the others."""

from typing import Annotated, Literal

from msgspec import Meta

from ..base.values import Name, Text, Value
from .machine import System

MAX_USES = 1000

Stage = Literal["starting", "held", "training"]
"""`held`: the first step waits while the machines are compared."""
Standing = Literal["lacks", "outdated", "other"]
"""Of a file that is not the same on all machines: what this machine has."""


class Site(Value, frozen=True, kw_only=True):
    """Where a machine keeps the job's files."""

    system: System = "linux"
    folders: Annotated[dict[Name, Text], Meta(max_length=8)] = {}
    """For each way in which a name can start."""
    login: Text = ""
    """The SSH destination at which the host reaches it."""


class Use(Value, frozen=True, array_like=True):
    name: Text
    access: Literal["read", "missed", "listed", "not-listed", "counted"]
    """The last three are of a folder that was listed. `not-listed`: only another machine has it
    there. `counted`: the name is a pattern such as `data/*.bin`, which fits `size` files."""
    late: bool = False
    """After the first step."""
    size: int = 0
    modified: float = 0.0
    """How many seconds before the start."""
    digest: Name = ""
    origin: Name = ""
    """If a job wrote it here. Files of one origin are each machine's own."""
    standing: Standing | None = None
    """If it was known at the start that the machines differ in it."""


class Uses(Value, frozen=True, kw_only=True):
    site: Site = Site()
    stage: Stage = "starting"
    files: Annotated[tuple[Use, ...], Meta(max_length=MAX_USES)] = ()
    variables: Annotated[dict[Name, Text | None], Meta(max_length=MAX_USES)] = {}
    """Those that the job's own code has read. None if it was not set. Secrets are masked."""
    secrets: Annotated[dict[Name, bool], Meta(max_length=MAX_USES)] = {}
    """Whether each is set, of those that the job or a library has read."""
    allowed: Annotated[tuple[Text, ...], Meta(max_length=MAX_USES)] = ()
    """The patterns of `--allow-differences`."""
