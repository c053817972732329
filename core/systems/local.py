"""The system that unhang is running on."""

import sys
from collections.abc import Sequence
from typing import Protocol

from ..base.errors import BadInput
from ..base.values import PortRange
from ..model.machine import Adapter, Address, Enclosure, System
from .linux import Linux
from .windows import Windows


class OperatingSystem(Protocol):
    name: System
    python_in_environment: tuple[str, ...]
    """Where an environment's interpreter lies, from its top folder."""

    def devices(self) -> dict[str, Adapter]:
        """The adapters by name, without their addresses."""

    def in_gloo_order(self, addresses: Sequence[Address]) -> tuple[Address, ...]: ...

    def ephemeral_ports(self) -> PortRange: ...

    def enclosure(self) -> Enclosure: ...

    def neighbours(self) -> set[str] | None:
        """The addresses that have answered on the local network, if that can be read."""

    def default_source(self) -> str | None:
        """As `Machine.default_source`."""

    def installed_pythons(self) -> list[str]: ...


SYSTEM: OperatingSystem = Windows() if sys.platform == "win32" else Linux()


def require_supported_system() -> None:
    if sys.platform not in ("linux", "win32"):
        name = "macOS" if sys.platform == "darwin" else sys.platform
        raise BadInput(
            f"This command needs Linux or Windows, and this machine runs {name}. "
            "unhang explain, lint and estimate work here too."
        )
