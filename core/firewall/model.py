"""What a firewall must let through, and what reading it showed."""

from typing import Annotated, Literal

from msgspec import Meta

from ..values import Index, Ip, Name, PortRange, Text, Value

Firewall = Literal["ufw", "firewalld", "nftables", "iptables", "defender", "other"]


class Need(Value, frozen=True):
    """TCP connections between this machine and one peer."""

    direction: Literal["in", "out"]
    peer: Ip
    ports: Annotated[tuple[PortRange, ...], Meta(min_length=1, max_length=7)]
    """The destination ports: this machine's for `in`, and the peer's for `out`."""
    interface: Name = ""
    local: Ip | None = None


class Wall(Value, frozen=True):
    """One firewall's answer to a need."""

    firewall: Firewall
    verdict: Literal["blocks", "allows", "unknown"]
    detail: Text
    """A sentence: the rule or policy that decides, or why it could not be read."""


class Reading(Value, frozen=True):
    machine: Index
    need: Need
    walls: tuple[Wall, ...] = ()

    @property
    def blockers(self) -> tuple[Wall, ...]:
        return tuple(wall for wall in self.walls if wall.verdict == "blocks")

    @property
    def clear(self) -> bool:
        """Everything was read, and nothing on this machine is in the way."""
        return all(wall.verdict == "allows" for wall in self.walls)
