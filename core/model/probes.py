"""What the probes observed."""

from typing import Literal

from ..base.values import Index, Ip, Name, Port, Text, Value

Outcome = Literal["open", "dropped", "refused", "rejected", "nobody", "no-route", "stranger"]
"""`refused` is a reset, `rejected` an ICMP error, and `nobody` an address that no machine on
the local network answers for. A `stranger` accepted the connection but lacked the token."""

Purpose = Literal["master", "data", "pairing", "engine"]
"""`engine` is a fixed port of a model server or of Ray."""


class Probe(Value, frozen=True):
    """One machine's attempt to connect to a port."""

    source: Index
    target: Index | None
    """None while pairing, when it is not known who has the address."""
    address: Ip
    port: Port
    purpose: Purpose
    outcome: Outcome
    source_address: Ip | None = None
    """The address that the caller's routes chose."""
    seen_as: Ip | None = None
    """The address that the connection appeared to come from."""
    neighbour: bool = False
    """The address answered ARP or neighbour discovery, so a machine is there."""


class ProbeResult(Value, frozen=True):
    """The caller's own part of a `Probe`."""

    outcome: Outcome
    source_address: Ip | None = None
    seen_as: Ip | None = None
    neighbour: bool = False


class Quality(Value, frozen=True):
    """Measurements of a connection that opened. None means not measured."""

    source: Index
    target: Index
    address: Ip
    source_address: Ip
    latency_ms: tuple[float, ...] = ()
    """Round trips of small messages."""
    round_trips: int = 0
    resent: int | None = None
    """How many of the round trips lost a packet."""
    mtu_limit: int | None = None
    """The largest packet that passes, where larger ones vanish."""
    mbps_out: tuple[float, ...] = ()
    """Throughput from source to target, a sample an interval."""
    mbps_back: tuple[float, ...] = ()

    @property
    def lossy(self) -> bool:
        """One or two resends are ordinary."""
        return (self.resent or 0) >= max(3, self.round_trips / 100)

    @property
    def mbps(self) -> float | None:
        """The slower direction, which is what an all-reduce gets."""
        means = [sum(s) / len(s) for s in (self.mbps_out, self.mbps_back) if s]
        return min(means, default=None)


class RdmaTest(Value, frozen=True):
    """What perftest wrote from one RDMA port to another. Without a speed, `error` says why."""

    source: Index
    port: Name
    target: Index
    peer: Name
    mbps: float | None = None
    error: Text = ""
