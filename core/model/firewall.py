"""What a firewall must let through, and what reading it showed."""

import zlib
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, structs

from ..base.errors import UnhangError
from ..base.values import Index, Ip, Name, PortRange, Text, Value

MAX_ITEMS = 32

Firewall = Literal["ufw", "firewalld", "nftables", "iptables", "defender", "other"]
Profile = Literal["Domain", "Private", "Public"]
Setting = Literal["ufw-ipv6", "shields-up", "tailnet-policy"]


class Need(Value, frozen=True):
    """TCP connections between this machine and one peer."""

    direction: Literal["in", "out"]
    peer: Ip
    ports: Annotated[tuple[PortRange, ...], Meta(min_length=1, max_length=7)]
    """The destination ports: this machine's for `in`, and the peer's for `out`."""
    interface: Name = ""
    local: Ip | None = None
    pairing: bool = False
    """They are unhang's own, and not the training interpreter's. Defender tells the two apart."""


class Chain(Value, frozen=True):
    """A base chain of nftables, or a built-in chain of iptables."""

    family: Name
    table: Name
    name: Name
    variant: Literal["", "nft", "legacy"] = ""
    """Set where the chain belongs to another iptables than the one that `iptables` starts."""
    replies: bool = False
    """It stops the answers to a connection, and not its first packet."""


class FirewallResult(Value, frozen=True):
    """One firewall's answer to a need."""

    firewall: Firewall
    verdict: Literal["blocks", "allows", "unknown"]
    detail: Text
    """A sentence: the rule or policy that decides, or why it could not be read."""
    ports: Annotated[tuple[PortRange, ...], Meta(max_length=MAX_ITEMS)] = ()
    """Those of the need's ports that the verdict is about. Empty means all."""
    unlikely: bool = False
    """Not read, but this firewall lets such connections through unless it is told not to."""
    chains: Annotated[tuple[Chain, ...], Meta(max_length=MAX_ITEMS)] = ()
    """nftables and iptables: each chain that blocks it."""
    interface: Name = ""
    """The adapter that faces the peer, where only one does."""
    twin: bool = False
    """ufw: it has a rule for this peer's ports, and would skip another with the same match."""
    zone: Name = ""
    policy: Name = ""
    """firewalld: the zone or the policy that decides."""
    program: Text = ""
    """Defender: the executable that was asked about."""
    block_rules: Annotated[tuple[Text, ...], Meta(max_length=MAX_ITEMS)] = ()
    """Defender: the names of the local block rules that match."""
    shielded: Profile | None = None
    """Defender: the profile that is set to block all incoming connections."""
    managed: bool = False
    """Defender: the organisation's policy decides, and no local change can help."""
    product: Name = ""
    """The name of an `other` firewall."""
    asking: Profile | None = None
    """Defender: it blocks only until the user allows the program for this profile, in a prompt."""
    setting: Setting | None = None
    """No rule can help: the user must change this setting."""


Results = tuple[FirewallResult, ...]


class Reading(Value, frozen=True):
    machine: Index
    need: Need
    walls: Results = ()
    """One for each firewall. Stored reports have this name for them."""
    sudo: bool = False
    """sudo is installed, so lines that start with it work for root and for other users."""
    boot_files: Annotated[tuple[Name, ...], Meta(max_length=MAX_ITEMS)] = ()
    """From which an enabled service loads this machine's rules."""

    @property
    def blockers(self) -> Results:
        return tuple(result for result in self.walls if result.verdict == "blocks")

    @property
    def asking(self) -> bool:
        return any(result.asking for result in self.walls)

    @property
    def clear(self) -> bool:
        """Everything was read, and nothing on this machine blocks it."""
        return all(result.verdict == "allows" for result in self.walls)


class OutdatedRule(Value, frozen=True):
    """unhang opened a machine's firewall for an address that its peer no longer has."""

    machine: Index
    address: Ip
    peer_name: Name


class Opening(Value, frozen=True, tag="opening", omit_defaults=True):
    """One allow rule. The fields mean what they do in `Need` and `FirewallResult`."""

    firewall: Firewall
    direction: Literal["in", "out"]
    peer: Ip
    ports: Annotated[tuple[PortRange, ...], Meta(min_length=1)]
    chain: Chain | None = None
    interface: Name = ""
    twin: bool = False
    zone: Name = ""
    policy: Name = ""
    program: Text = ""

    @property
    def ipv6(self) -> bool:
        return ":" in self.peer

    @property
    def replies(self) -> bool:
        return self.chain is not None and self.chain.replies

    @property
    def arriving(self) -> bool:
        """Whether the packets that the rule matches come from the peer."""
        return (self.direction == "in") != self.replies

    @property
    def label(self) -> str:
        """Marks the rule as unhang's, so that an undo never takes a rule of the user's."""
        what = f"{self.direction} {self.peer} {self.ports} {self.replies} {self.program}"
        return f"unhang-{zlib.crc32(what.encode(errors='replace')):08x}"


class DisabledRule(Value, frozen=True, tag="disabled-rule"):
    """A block rule of Defender's, switched off."""

    name: Text


class BlockAllTurnedOff(Value, frozen=True, tag="lowered-shield"):
    """Defender's "Block all incoming connections", turned off for one profile."""

    profile: Profile


class KeptRule(Opening, frozen=True, tag="kept-rule"):
    """The copy of a rule in what its firewall loads at boot."""

    file: Name = ""
    """Empty for firewalld, which edits its own files."""

    @property
    def rule(self) -> Opening:
        return Opening(*structs.astuple(self)[:-1])


Change = Opening | KeptRule | DisabledRule | BlockAllTurnedOff


class Lines(NamedTuple):
    """The shell lines for one change."""

    make: str
    undo: str
    check: str = ""
    """On Linux: prints something if the change is in effect, and fails if it cannot tell."""


class CommandFailed(UnhangError):
    def __init__(self, command: str, reason: str) -> None:
        super().__init__(f"`{command}` failed: {reason}")
        self.reason = reason


class NoAnswer(UnhangError):
    """A privileged command gave no answer in time, and may yet take effect."""
