"""Stores values under names, and takes back what a branch has stored."""

import contextlib
from collections.abc import Iterator

from .values import CLOCK, Scope, Val

Changes = dict[tuple[Scope, str], Val]


class Memory:
    def __init__(self) -> None:
        self._branches: list[tuple[int, dict[tuple[Scope, str], Val | None]]] = []
        """For each open branch: when it began, and the values that it has replaced."""

    def put(self, scope: Scope, name: str, value: Val) -> None:
        if self._branches:
            began, replaced = self._branches[-1]
            if scope.made_at < began:  # the other branch cannot see a newer scope
                replaced.setdefault((scope, name), scope.names.get(name))
        scope.names[name] = value

    @contextlib.contextmanager
    def aside(self) -> Iterator[Changes]:
        """What is stored meanwhile is taken back at the end, and is then in the result."""
        changes: Changes = {}
        self._branches.append((next(CLOCK), {}))
        try:
            yield changes
        finally:
            for (scope, name), before in self._branches.pop()[1].items():
                changes[scope, name] = scope.names[name]
                if before:
                    scope.names[name] = before
                else:
                    del scope.names[name]

    @contextlib.contextmanager
    def for_good(self) -> Iterator[None]:
        """What is stored meanwhile stays, in whichever branch this happens."""
        branches, self._branches = self._branches, []
        try:
            yield
        finally:
            self._branches = branches
