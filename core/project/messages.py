"""All that the host asks of a machine before a job starts, and the answers."""

from typing import Annotated, Literal

from msgspec import Meta

from ..base.values import TEXT_LIMIT, Name, Text, Value
from ..model.uses import Site, Standing

BUCKETS = 256
"""Files are sorted into these by name, and only a bucket that differs is sent."""
MAX_NAMES = 10_000
FOLDER = "folder"
"""The digest of every folder."""

FileName = Annotated[str, Meta(max_length=TEXT_LIMIT, pattern=r"^(\.\./)*(?!(?s:.*/)?\.\.(/|$))")]
"""It cannot lead out of the folder from which it starts."""
Names = Annotated[tuple[Text, ...], Meta(max_length=MAX_NAMES)]


class Written(Value, frozen=True, array_like=True):
    """What a job did to a file on one machine."""

    run: Name
    times: int
    """Zero if it removed the file."""
    kind: Literal["result", "cache", "log"]
    """A cache is made before the first step, and a log is appended to."""

    @property
    def origin(self) -> str:
        """Files of one origin are each machine's own, whatever they hold."""
        return f"{self.run} {self.times}" if self.kind == "result" else self.kind


class File(Value, frozen=True, array_like=True, gc=False):
    """Or a folder, or a link."""

    size: int
    modified: int
    """In nanoseconds, on its machine's clock."""
    mode: int
    digest: Name = ""
    """Empty until it has been read."""
    link: Text = ""
    """Where it leads, if that is within the folder that is compared."""
    agreed: Literal["never", "unchanged", "changed"] = "never"
    """Since all machines last had the same."""
    written: Written | None = None
    """If it is still as a job left it."""


class Needs(Value, frozen=True, kw_only=True):
    """What a job depends on, as far as its command, its code and its earlier runs tell."""

    places: Names = ()
    """The files and folders to compare."""
    required: Names = ()
    """Its code, and what its arguments name."""
    imports: Annotated[dict[Name, bool], Meta(max_length=MAX_NAMES)] = {}
    """Top-level modules from outside the project, and whether each is certain to be imported."""
    variables: Names = ()


class Package(Value, frozen=True, array_like=True):
    name: Name
    version: Name


class Software(Value, frozen=True, kw_only=True):
    python: Text
    version: Name
    uses_uv: bool
    """The environment has no pip."""
    packages: Annotated[dict[Name, Package], Meta(max_length=MAX_NAMES)]
    """By the module that is imported."""


class Description(Value, frozen=True, kw_only=True):
    site: Site
    exists: bool
    needs: Needs
    used: Names
    """What the same command read or looked for when it last ran."""
    has_rsync: bool
    has_running_job: bool


class Survey(Value, frozen=True, kw_only=True):
    buckets: Annotated[tuple[Name, ...], Meta(min_length=BUCKETS, max_length=BUCKETS)]
    too_large: Names
    """Places that have more files than can be compared."""
    linked: dict[Text, Text]
    """Links to folders outside the places, and where they lead: nowhere, if one is broken."""
    software: Software | None
    variables: dict[Name, Text]


class Space(Value, frozen=True):
    folder: Text
    """In which the files arrive, before they are put in place."""
    free: int
    arrived: dict[Text, int]
    """The sizes of those that an earlier copy has brought, whole or in part."""
    mark: Text
    """The name of a new file there. A machine that has it too shares the folder."""


class Arrival(Value, frozen=True, array_like=True):
    name: FileName
    file: File | None
    """None to move it out of the job's way."""
    keep: bool
    """What it replaces exists nowhere else."""


class _Request(Value, frozen=True, tag=True):
    pass


class Describe(_Request, frozen=True):
    """Gives a `Description`."""


class ReadClock(_Request, frozen=True):
    """Gives the time of day."""


class TakeSurvey(_Request, frozen=True):
    """Gives a `Survey`. A machine that is only paired goes by its own needs."""

    needs: Needs


class ListFiles(_Request, frozen=True):
    """Gives the files in these buckets, by name."""

    buckets: tuple[int, ...]


class Digest(_Request, frozen=True):
    """Gives files that the survey has found, by name, with their digests."""

    names: Names


class Expect(_Request, frozen=True):
    """Gives a `Space`. All the names start from one folder."""

    sizes: dict[FileName, int]


class Sees(_Request, frozen=True):
    """Gives whether there is such a file."""

    name: Text


class CountArrived(_Request, frozen=True):
    """Gives the number of bytes."""


class Verify(_Request, frozen=True):
    """Gives the names of those that have not arrived whole, and discards them."""

    digests: dict[FileName, Name]


class PutInPlace(_Request, frozen=True):
    """Gives the folder of the kept copies, if any were made."""

    arrivals: tuple[Arrival, ...]


class Conclude(_Request, frozen=True):
    """The job starts. All files are the same, apart from these and what lies in them."""

    run: Name
    unequal: Annotated[dict[Text, Standing], Meta(max_length=MAX_NAMES)]
    allowed: Names
    login: Text


class Leave(_Request, frozen=True):
    """The job does not start."""


Comparing = Describe | ReadClock | TakeSurvey | ListFiles | Digest | Conclude | Leave
Copying = Expect | Sees | CountArrived | Verify | PutInPlace
"""Only a host that has logged in with SSH may ask for these."""
