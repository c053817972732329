"""A running container in which a machine is tested, from outside."""

from typing import Annotated, Literal

from msgspec import Meta

from ..base.values import Name, Text, Value

MAX_WORDS = 400

ContainerName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,250}\Z")]
ContainerEngine = Literal["docker", "podman"]
Words = Annotated[tuple[Text, ...], Meta(max_length=MAX_WORDS)]


class Container(Value, frozen=True):
    engine: ContainerEngine
    name: ContainerName
    image: Name
    layers: Name = ""
    """A digest of the image's layers. Its id would differ between engines."""
    network: Name = "host"
    """As the engine names it."""
    own_network: bool = False
    """Seen from inside, it does not have the machine's network."""
    enclosed_engine: bool = False
    """Nor would any container of its engine, as with Docker Desktop."""
    shared_memory_mb: int | None = None
    """The size of its /dev/shm, unless that is the machine's."""
    missing_gpus: Literal["", "nvidia", "amd"] = ""
    """The machine has these, and the container has none."""
    options: Words = ()
    """Of a `run` command that would create it again, each as one word. No variables."""
    command: Words = ()
    """What follows the image in that command, with secrets masked."""
    has_variables: bool = False
    """Beyond its image's."""
    compose_service: Name = ""
