"""Asks NCCL's RAS service about ranks that stand still, without holding up the watcher."""

import threading
from collections.abc import Sequence

from msgspec.structs import replace

from ...model.job import Member, NcclRank
from ..inspect.ras import ask_ras

_INTERVAL = 10.0


class RasQueries:
    def __init__(self) -> None:
        self._said: dict[int, tuple[NcclRank, ...]] = {}
        self._asking: threading.Thread | None = None
        self._asked = float("-inf")

    def told(self, members: Sequence[Member], now: float) -> tuple[Member, ...]:
        """The members, with the latest answer that came while they stood still."""
        live = [member for member in members if member.stage == "ready" and not member.ending]
        if not live or any(member.still_seconds < _INTERVAL for member in live):
            self._said = {}
        elif now - self._asked > _INTERVAL and not (self._asking and self._asking.is_alive()):
            self._asked = now
            self._asking = threading.Thread(target=self._ask, args=(live,), daemon=True)
            self._asking.start()
        said = self._said
        return tuple(replace(m, nccl_says=said[m.pid]) if m.pid in said else m for m in members)

    def _ask(self, members: Sequence[Member]) -> None:
        self._said = ask_ras(members)
