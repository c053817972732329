"""The logs of one run together, and what they say about its size and its machines."""

import re
from collections.abc import Sequence

from ..base.grouping import grouped
from .records import Hit, Log

_NCCL_RANKS = re.compile(r"nranks ([0-9]{1,6})", re.IGNORECASE)
_ADDRESS = re.compile(r"(?<![\d.])[0-9]{1,3}(?:\.[0-9]{1,3}){3}")


class Run:
    def __init__(self, logs: Sequence[Log]) -> None:
        self.logs = logs
        hits = (hit for log in logs for hit in log.hits)
        self._hits = grouped(hits, lambda hit: hit.signature.name)

    def hits(self, *signatures: str) -> list[Hit]:
        return [hit for name in signatures for hit in self._hits.get(name, ())]

    def largest(self, *signatures: str) -> int:
        """Of the numbers that follow these signatures. 0 if there is none."""
        return max((hit.number or 0 for hit in self.hits(*signatures)), default=0)

    @property
    def world_size(self) -> int:
        """0 if the logs do not say."""
        quotes = " ".join(hit.quote for hit in self.hits("nccl-ready", "nccl-unfinished"))
        return max([self.largest("world-size", "member"), *map(int, _NCCL_RANKS.findall(quotes))])

    @property
    def several_machines(self) -> bool:
        hosts = {hit.host for log in self.logs for hit in log.hits} - {None}
        return (
            len(hosts) > 1
            or self.largest("machine-count") > 1
            or self.largest("machine-rank") > 0
            or bool(self.hits("nccl-network"))
        )

    @property
    def one_machine(self) -> bool:
        """Both this and `several_machines` are false if the logs do not say."""
        return not self.several_machines and bool(
            self.hits("machine-count", "standalone", "nccl-p2p")
        )

    @property
    def master_addresses(self) -> set[str]:
        found = (_ADDRESS.match(hit.fields["rest"].lstrip("'\"")) for hit in self.hits("master"))
        return {match[0] for match in found if match}

    def nccl_addresses(self, log: str) -> set[str]:
        """The IPv4 addresses on which NCCL listens, in one log."""
        own = (hit for hit in self.hits("nccl-adapters") if hit.log == log)
        return {address for hit in own for address in _ADDRESS.findall(hit.fields["rest"])}
