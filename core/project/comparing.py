"""The host asks every machine what it has, and works out what differs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from ..base.tasks import together
from . import messages as m
from . import names
from .changes import HOST, Change, Copies, Past, changes_to, is_same
from .history import History
from .local import LocalProject
from .peers import Peer

T = TypeVar("T")

AT_ONCE = 5000
"""So many files fit in one message."""


@dataclass
class Comparison:
    descriptions: list[m.Description]
    needs: m.Needs
    surveys: list[m.Survey]
    clocks: list[float]
    """What each machine's clock showed at one moment."""
    absent: set[int]
    """The machines that have no such folder as the project."""
    copies: dict[str, list[m.File | None]] = field(default_factory=dict)
    """Of each name that is not the same everywhere."""
    changes: list[Change] = field(default_factory=list)


def in_parts(items: Sequence[T]) -> Iterator[tuple[T, ...]]:
    return (tuple(items[start : start + AT_ONCE]) for start in range(0, len(items), AT_ONCE))


async def compare(
    peers: Sequence[Peer], project: LocalProject, allowed: Sequence[str]
) -> Comparison:
    descriptions = await together(peer.ask(m.Describe(), m.Description) for peer in peers)
    needs = _common(descriptions, project.folders, logged_in=all(peer.login for peer in peers[1:]))
    surveys = await together(peer.ask(m.TakeSurvey(needs), m.Survey) for peer in peers)
    clocks = await together(peer.ask(m.ReadClock(), float) for peer in peers)
    absent = {n for n, description in enumerate(descriptions) if not description.exists}
    comparison = Comparison(descriptions, needs, surveys, clocks, absent)
    summaries = enumerate(zip(*(survey.buckets for survey in surveys), strict=True))
    buckets = [n for n, each in summaries if len(set(each)) > 1 or not each[HOST]]
    listings = await together(_listing(peer, buckets) for peer in peers)
    # A machine that is only paired has looked at places of its own too.
    places = set(needs.places).difference(*(survey.too_large for survey in surveys))
    unequal = {
        name: copies
        for name in dict.fromkeys(chain(*listings))
        if not _all_same(copies := [listing.get(name) for listing in listings])
        if names.is_within(name, places) and name != names.split(name)[0]
    }
    read = [n for n, each in unequal.items() if _must_read(each) and not names.matches(n, allowed)]
    await together(read_digests(peer, n, read, unequal) for n, peer in enumerate(peers))
    comparison.copies = {name: each for name, each in unequal.items() if not _all_same(each)}
    past = _past(project.history, descriptions)
    # A link that is broken on the host, as to a disk that is not mounted, removes nothing.
    unknown = {name for name, target in surveys[HOST].linked.items() if not target}
    for name, copies in comparison.copies.items():
        if not (allowed and names.matches(name, allowed)) and not names.is_within(name, unknown):
            comparison.changes += changes_to(name, copies, past)
    return comparison


async def read_digests(
    peer: Peer, machine: int, wanted: Iterable[str], copies: dict[str, list[m.File | None]]
) -> None:
    """Fills in those that this machine's copies lack."""
    unread = [name for name in wanted if (file := copies[name][machine]) and not file.digest]
    for part in in_parts(unread):
        read: dict[str, m.File | None] = await peer.ask(m.Digest(part), dict[str, m.File | None])
        for name in part:
            copies[name][machine] = read.get(name)


async def _listing(peer: Peer, buckets: Sequence[int]) -> dict[str, m.File]:
    listing: dict[str, m.File] = {}
    for start in range(0, len(buckets), 8):
        request = m.ListFiles(tuple(buckets[start : start + 8]))
        listing |= await peer.ask(request, dict[m.FileName, m.File])
    return listing


def _all_same(copies: Copies) -> bool:
    return all(is_same(copies[HOST], file) for file in copies[1:])


def _must_read(copies: Copies) -> bool:
    """Sizes alone tell most differences, but not whether a file that was agreed has changed."""
    files = [file for file in copies if file]
    sizes = {file.size for file in files}
    return len(sizes) < len(files) or any(f.agreed == "changed" and not f.written for f in files)


def _common(
    descriptions: Sequence[m.Description], folders: names.Folders, *, logged_in: bool
) -> m.Needs:
    ours = descriptions[HOST].needs
    variables = dict.fromkeys(chain(*(each.needs.variables for each in descriptions)))
    if logged_in:  # another machine's ranks may have read what no rank here did
        used = {name for each in descriptions[1:] for name in each.used}.difference(ours.places)
        places = (*ours.places, *filter(folders.belongs, sorted(used)))
        # Another machine that has the host's home folder too reads such a path there.
        home = names.folder_at(descriptions[HOST].site, names.HOME)
        shared = {n for each in descriptions[1:] for n in each.needs.required}
        places = tuple(
            full if p[0] == names.HOME and (full := home + p[1:]) in shared else p for p in places
        )
    else:
        theirs = [set(each.needs.places) for each in descriptions]
        places = tuple(p for p in ours.places if all(names.is_within(p, each) for each in theirs))
        variables = {
            v: None for v in variables if all(v in d.needs.variables for d in descriptions)
        }
    return replace(ours, places=places[: m.MAX_NAMES], variables=tuple(variables)[: m.MAX_NAMES])


def _past(history: History, descriptions: Sequence[m.Description]) -> Past:
    used = {name for each in descriptions for name in each.needs.places} - {names.PROJECT}

    def matters(name: str) -> bool:
        return name.endswith(".py") or history.has_written(name) or names.is_within(name, used)

    return Past(history.emptied(), matters)
