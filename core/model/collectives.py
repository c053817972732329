"""Whether the ranks' collectives match: in a live job, in dumps and in a watchdog's lines."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from ..base.grouping import grouped
from ..recorder.call_names import usual_name
from .job import Entry

Caller = TypeVar("Caller")


def reported(name: str, stream: str, turn: int, detail: str = "", dtype: str = "") -> Entry:
    """A call of which a log or a dump tells."""
    return Entry(0, name, "async", stream, turn, (), detail, "", 0.0, dtype=dtype)


def turns(made: Iterable[tuple[Caller, Entry]]) -> list[list[tuple[Caller, Entry]]]:
    """The calls that must meet each other."""
    return list(grouped(made, lambda pair: (pair[1].stream, pair[1].turn)).values())


def difference(calls: Sequence[tuple[Caller, Entry]]) -> str:
    """How the calls of one turn differ: in "name", "size" or "type". Empty if they match."""
    aspects = {
        "name": {usual_name(call.name) for _, call in calls},
        "size": {call.detail for _, call in calls},
        "type": {call.dtype for _, call in calls},
    }
    return next((aspect for aspect, values in aspects.items() if len(values - {""}) > 1), "")


def told_apart(calls: Sequence[tuple[Caller, Entry]], call: Entry) -> str:
    """What to add to a call's description, so that it shows how it differs from the others."""
    types = {other.dtype for _, other in calls} - {""}
    return f" with tensors of type {call.dtype}" if call.dtype and len(types) > 1 else ""
