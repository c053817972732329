"""What was seen of the processes of a model server or of Ray."""

from typing import Literal

from ..base.values import Ip, Name, Text, Value

EPHEMERAL = 32768
"""From here on, Linux hands out the ports at which ranks and queues listen."""

Wait = Literal["", "handshake", "answer", "call"]
"""For a queue to connect, for the workers' answer, or in a call of torch.distributed."""


class Connection(Value, frozen=True):
    """To a process that is not part of this machine's server."""

    local: Ip
    remote: Ip
    port: int
    trouble: Literal["", "unanswered", "unacknowledged", "adapter-down"] = ""
    """`unanswered` has not opened. `unacknowledged` is open, and its data does not arrive."""


class EngineProcess(Value, frozen=True, kw_only=True):
    pid: int
    engine: Name
    """Its package."""
    title: Name
    """As ps shows it."""
    server: int = 0
    """The process that has started all of this server's."""
    machines: int = 1
    """How many its ranks are spread over, by that one's command line."""
    has_groups: bool = False
    """It has been through init_process_group."""
    wait: Wait = ""
    """Only one that has lasted for seconds, with no work."""
    stack: tuple[Text, ...] = ()
    busy: bool = False
    suspended: bool = False
    connections: tuple[Connection, ...] = ()
    unused: tuple[tuple[Ip, int], ...] = ()
    """Where it listens on an ephemeral port to which nothing is connected."""
    address: Name = ""
    """What Ray knows this machine by."""
    variables: dict[Name, Text] = {}
    """The engines' address variables, which a raylet passes on to its workers."""
    dropped: tuple[Name, ...] = ()
    """The nodes that this head of Ray has given up on, and that have not joined again."""
