"""Tells a silent machine from no machine, by the neighbour table and without ping."""

from collections.abc import Sequence

from ..addresses import in_network
from ..machine.model import Adapter
from .model import Knocked


def adapter_towards(address: str, adapters: Sequence[Adapter]) -> Adapter | None:
    """The adapter on whose own network the address lies."""
    for adapter in adapters:
        if adapter.up and any(in_network(address, a.ip, a.prefix) for a in adapter.addresses):
            return adapter
    return None


def with_neighbours(
    result: Knocked, address: str, adapters: Sequence[Adapter], known: set[str] | None
) -> Knocked:
    adapter = adapter_towards(address, adapters)
    if known is None or adapter is None:
        return result
    if adapter.kind == "vpn" or address == result.source_address:  # neither is in the table
        return result
    there = address in known
    outcome = result.outcome
    if outcome in ("dropped", "rejected", "nobody"):
        outcome = "nobody" if not there else "rejected" if outcome == "nobody" else outcome
    return Knocked(outcome, result.source_address, result.seen_as, there)
