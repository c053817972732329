"""The variables of a script at one moment."""

from collections.abc import Iterator, Mapping, MutableMapping

_PARTS = 256


class Table(MutableMapping[str, str]):
    """It is copied and compared at every branch, so copies share the parts that have not changed.

    A part is replaced, and never changed in place.
    """

    def __init__(self, values: Mapping[str, str]) -> None:
        self._parts: list[dict[str, str]] = [{}] * _PARTS
        self.update(values)

    def copy(self) -> "Table":
        twin = Table({})
        twin._parts = self._parts.copy()
        return twin

    def differences(self, other: "Table") -> set[str]:
        """The names that have another value there, or that only one of the two has."""
        pairs = zip(self._parts, other._parts, strict=True)
        return {name for a, b in pairs if a is not b for name, _ in a.items() ^ b.items()}

    def __getitem__(self, name: str) -> str:
        return self._parts[hash(name) % _PARTS][name]

    def __setitem__(self, name: str, value: str) -> None:
        place = hash(name) % _PARTS
        self._parts[place] = {**self._parts[place], name: value}

    def __delitem__(self, name: str) -> None:
        place = hash(name) % _PARTS
        self._parts[place] = self._parts[place].copy()
        del self._parts[place][name]

    def __iter__(self) -> Iterator[str]:
        return (name for part in self._parts for name in part)

    def __len__(self) -> int:
        return sum(map(len, self._parts))
