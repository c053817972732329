"""Rules: every process must look for rank 0 at the same address and port."""

from collections.abc import Iterator

from ...model import codes
from ..simulation.values import Tag
from .mistake import Mistake
from .startup import Startup

_TORCHRUN_PORT = 29500


def port_per_process(start: Startup) -> Iterator[Mistake]:
    init, ports = start.init, (start.init.port, start.other.port)
    if init.world.fixed == 1 or start.fixed_rank is not None:
        return
    fallback = any(port.has(Tag.MAYBE) for port in ports)
    if init.spawn:
        again = Tag.IN_CHILD | (
            Tag.ON_IMPORT if init.spawn.reimports and not fallback else Tag.NONE
        )
        fresh = all(port.has(again) for port in ports) and init.spawn.count.fixed != 1
    else:
        several = start.from_launcher or not start.launching.starts_others
        fresh = all(port.has(Tag.FRESH) for port in ports) and several and not fallback
    numbers = {port.number for port in ports}
    if fresh:
        summary = "Each process picks a port of its own, so they never connect."
        if init.spawn and init.port.has(Tag.ON_IMPORT):
            summary += " Every spawned process runs the top of the module again."
    elif None not in numbers and len(numbers) == 2 and not fallback:
        summary = (
            f"The port depends on the rank: {ports[0].number} for rank 0 and {ports[1].number} "
            "for rank 1. They never connect."
        )
    else:
        return
    yield start.mistake(
        codes.MASTER_PORT_MISMATCH,
        summary,
        "Choose the port once, under `if __name__ == '__main__'`, and pass it to every process."
        if init.spawn
        else "Take MASTER_PORT from the launcher, or use one fixed port everywhere.",
        certain=not fallback and not any(port.has(Tag.DEFAULT) for port in ports),
        line=init.port.line,
    )


def not_torchruns_port(start: Startup) -> Iterator[Mistake]:
    port, launching = start.init.port.fixed, start.launching
    if port is None or not start.from_launcher or port != start.other.port.fixed:
        return
    if (launching.torchrun or start.init.by_url) and port not in (
        launching.stated_ports or {_TORCHRUN_PORT}
    ):
        yield start.mistake(
            codes.MASTER_PORT_MISMATCH,
            f"The script always uses port {port}. Under torchrun, rank 0 opens no store of its "
            "own, so every rank waits unless torchrun was given that same port.",
            "Leave out init_method and MASTER_PORT, so that the launcher's values are used.",
            line=start.init.port.line,
        )


def loopback_master(start: Startup) -> Iterator[Mistake]:
    init, launching = start.init, start.launching
    if not start.overwrites_address or init.world.fixed == 1 or launching.one_machine:
        return
    offset = init.rank.has(Tag.OFFSET) and not start.parent_joins
    by_hand = not init.spawn and launching.several_machines and start.fixed_rank is None
    if init.address.text == start.other.address.text and (start.from_launcher or offset or by_hand):
        count, size = init.spawn.count.fixed if init.spawn else None, init.world.fixed
        yield start.mistake(
            codes.MASTER_ADDR_LOOPBACK,
            f"The script always sets the master's address to {init.address.text}. "
            "On a second machine, the ranks then look for rank 0 on their own machine.",
            "Take MASTER_ADDR from the environment. For a default, use os.environ.setdefault.",
            certain=launching.several_machines and bool(count and size and count < size),
            line=init.address.line,
        )


RULES = (port_per_process, not_torchruns_port, loopback_master)
