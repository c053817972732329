"""The logs of one run together, and what they say about its size and its machines."""

import functools
import re
from collections.abc import Callable, Sequence

from ..base.grouping import grouped
from .records import Hit, Log

_NCCL_RANKS = re.compile(r"nranks ([0-9]{1,6})", re.IGNORECASE)
_BOTH_RANKS = re.compile(r"\brank ?[:=] ?([0-9]+),? \(?local_rank[:=] ?([0-9]+)")
_BRIDGE = re.compile(r"\b172\.17\.0\.(?!1\b)")
"""A container's address. The first is that of its host's adapter."""
_ADDRESS = re.compile(r"(?<![\d.])[0-9]{1,3}(?:\.[0-9]{1,3}){3}")


class Run:
    def __init__(self, logs: Sequence[Log]) -> None:
        self.logs = logs
        hits = (hit for log in logs for hit in log.hits)
        self._hits = grouped(hits, lambda hit: hit.signature.name)

    def hits(self, *signatures: str) -> list[Hit]:
        return [hit for name in signatures for hit in self._hits.get(name, ())]

    def shows(self, sign: str) -> bool:
        """The name of a signature, or of something that several lines show."""
        return bool(SIGNS[sign](self) if sign in SIGNS else self.hits(sign))

    def lines_of(self, sign: str) -> list[Hit]:
        """The first line that shows it, if one line does."""
        found = SIGNS[sign](self) if sign in SIGNS else self.hits(sign)
        return found[:1] if isinstance(found, list) else []

    def largest(self, *signatures: str) -> int:
        """Of the numbers that follow these signatures. 0 if there is none."""
        return max((hit.number or 0 for hit in self.hits(*signatures)), default=0)

    @property
    def world_size(self) -> int:
        """0 if the logs do not say."""
        quotes = " ".join(hit.quote for hit in self.hits("nccl-ready", "nccl-unfinished"))
        return max([self.largest("world-size", "member"), *map(int, _NCCL_RANKS.findall(quotes))])

    @functools.cached_property
    def several_machines(self) -> bool:
        hosts = {hit.host for log in self.logs for hit in log.hits} - {None}
        return (
            len(hosts) > 1
            or self.largest("machine-count") > 1
            or any(map(is_later_machine, self.logs))
            or bool(self.hits("nccl-network", "spans-machines", "pdsh"))
            or len({machine for log in self.logs for machine in log.machines}) > 1
        )

    @property
    def one_machine(self) -> bool:
        """Both this and `several_machines` are false if the logs do not say."""
        return not self.several_machines and bool(
            self.hits("machine-count", "standalone", "nccl-p2p", "engine-on-loopback")
        )

    def addresses(self, signature: str) -> set[str]:
        """The IPv4 addresses that follow it."""
        found = (_ADDRESS.match(hit.fields["rest"].lstrip("'\"")) for hit in self.hits(signature))
        return {match[0] for match in found if match}

    def nccl_addresses(self, log: str) -> set[str]:
        """The IPv4 addresses on which NCCL listens, in one log."""
        own = (hit for hit in self.hits("nccl-adapters") if hit.log == log)
        return {address for hit in own for address in _ADDRESS.findall(hit.fields["rest"])}


def is_later_machine(log: Log) -> bool:
    """It has lines of a machine other than the first: there, ranks and local ranks differ."""
    if log.machines and ", ip=" in log.tail.text:
        return True  # Ray adds the address only to the lines of other machines
    for hit in log.hits:
        if hit.signature.name == "machine-rank" and hit.number:
            return True
        ranks = _BOTH_RANKS.search(hit.quote) if hit.signature.name == "local-rank" else None
        if ranks and ranks[1] != ranks[2]:
            return True
    return False


def _differ(run: Run, one: str, other: str) -> list[Hit]:
    ones, others = run.addresses(one), run.addresses(other)
    return run.hits(one) if ones and others and ones.isdisjoint(others) else []


SIGNS: dict[str, Callable[[Run], bool | list[Hit]]] = {
    "one-machine": lambda run: run.one_machine,
    "several-machines": lambda run: run.several_machines,
    "later-machine": lambda run: any(map(is_later_machine, run.logs)),
    "worked": lambda run: bool(run.hits("served")) or any(log.progress for log in run.logs),
    "rdma": lambda run: any(h.fields["rest"].startswith("IB") for h in run.hits("nccl-network")),
    "queue-is-elsewhere": lambda run: _differ(run, "queue-address", "master"),
    "on-bridge": lambda run: [
        hit for hit in run.hits("nccl-adapters", "ray-head") if _BRIDGE.search(hit.fields["rest"])
    ],
    "ray-is-elsewhere": lambda run: _differ(run, "ray-head", "ray-node-wanted"),
    "one-nccl-version": lambda run: (
        len({hit.log for hit in run.hits("nccl-version")}) > 1
        and len({hit.fields["version"] for hit in run.hits("nccl-version")}) == 1
    ),
}
