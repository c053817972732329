"""What would be copied, in words, and where the user has agreed to that."""

import functools
from collections.abc import Iterator, Sequence

from ..base.grouping import grouped
from ..base.text import counted, listed
from ..base.values import Value
from ..speedup.words import model_size
from . import names
from .changes import HOST, Change
from .comparing import Comparison
from .memory import Memory

_NAMED = 4


class _Answers(Value, frozen=True):
    given: dict[str, bool] = {}
    """For each folder of each machine."""


class Consent:
    def __init__(self, memory: Memory, labels: Sequence[str], comparison: Comparison) -> None:
        self._memory, self._labels, self._comparison = memory, labels, comparison
        self._answers: _Answers = memory.load("answers", _Answers)
        self._named_place = functools.cache(self._name_place)

    def answer_for(self, change: Change) -> bool | None:
        # To agree to the project there is to agree that what a job writes there comes here.
        return self._answers.given.get(self._place(change, change.target or change.source))

    def remember(
        self, changes: Sequence[Change], answer: bool, *, with_project: bool = False
    ) -> None:
        places = {self._place(change, change.target or change.source) for change in changes}
        for machine in range(1, len(self._labels)) if with_project else ():
            places.add(self._named_place(machine, names.PROJECT, ""))
        self._answers.given.update(dict.fromkeys(places, answer))
        self._memory.save("answers", self._answers)

    def described(self, changes: Sequence[Change]) -> Iterator[str]:
        files = [change for change in changes if not change.is_folder] or changes
        for place, group in grouped(files, lambda c: self._place(c, c.target)).items():
            if arriving := [change for change in group if change.new]:
                sources = listed(self._labels[change.source] for change in arriving)
                size = model_size(sum(change.size for change in arriving))
                amount = f"{counted(len(arriving), 'file')}, {size}"
                yield f"{place} lacks {amount}, from {sources}: {_largest(arriving)}"
            if replaced := [change for change in arriving if change.keeps]:
                yield f"  It has its own version, which will be kept, of {_largest(replaced)}"
            if removed := [change for change in group if not change.new]:
                yield (
                    f"{place} has what was removed on {self._labels[HOST]}, which will be moved "
                    f"aside and kept: {_largest(removed)}"
                )

    def _place(self, change: Change, machine: int) -> str:
        linked = self._comparison.surveys[machine].linked
        linked_to = next(filter(None, map(linked.get, names.lineage(change.name))), "")
        return self._named_place(machine, names.area(change.name), linked_to)

    def _name_place(self, machine: int, area: str, linked_to: str) -> str:
        start, rest = names.split(area)
        folder = names.folder_at(self._comparison.descriptions[machine].site, start)
        folder = f"{folder.rstrip('/')}/{rest}" if rest.strip(".") else folder
        return f"{self._labels[machine]}:{linked_to or folder}"


def _largest(changes: Sequence[Change]) -> str:
    """By the files and folders at the top."""
    tops = grouped(changes, lambda change: names.split(change.name)[1].partition("/")[0])
    sizes = {top: sum(change.size for change in group) for top, group in tops.items()}
    shown = []
    for top in sorted(sizes, key=lambda top: (-sizes[top], top))[:_NAMED]:
        inside = [change.name for change in tops[top]]
        common = next(f for f in names.lineage(inside[0]) if all(_is_in(n, f) for n in inside))
        name = common + "/" * (len(inside) > 1)
        shown.append(f"{name} ({model_size(sizes[top])})" if sizes[top] >= 10**6 else name)
    return listed([*shown, *[f"{len(sizes) - _NAMED} more"] * (len(sizes) > _NAMED)])


def _is_in(name: str, folder: str) -> bool:
    return name == folder or name.startswith(f"{folder}/") or folder == names.split(name)[0]
