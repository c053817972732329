"""What a meeting knows of each address: where it came from, and how dialling it went."""

from collections.abc import Callable

from ..probes.model import Outcome

_MAX_NOTES = 20


class Ledger:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self.typed: set[str] = set()
        self.configured: set[str] = set()
        """From MASTER_ADDR."""
        self.announced: list[str] = []
        self.answered: set[str] = set()
        """Where unhang has answered and refused, so that the network is not in the way."""
        self.attempts: dict[tuple[str, int], Outcome] = {}
        """The latest outcome at each address and port that has not led to a pairing."""
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < _MAX_NOTES:
            self.notes.append(text)
            self._tell(text)

    def heard(self, address: str) -> None:
        """A fresh announcement is a fresh start, perhaps with the code typed rightly."""
        self.answered.discard(address)
        if address not in self.announced:
            self.announced.append(address)

    def was_given(self, address: str) -> bool:
        """Whether the user named it. Anyone on the network can announce an address."""
        return address in self.typed | self.configured

    def is_the_one_meant(self, address: str, *, by_nameplate: bool) -> bool:
        """A machine that only announced itself, under a phrase, may be someone else's."""
        if self.typed:
            return address in self.typed
        return address in self.configured or (by_nameplate and address in self.announced)

    def outstanding(self) -> list[tuple[str, int, Outcome]]:
        """The highest port first, which puts each pairing port before the master port."""
        attempts = sorted(self.attempts.items(), key=lambda item: -item[0][1])
        return [(a, port, outcome) for (a, port), outcome in attempts if a not in self.answered]
