"""Finds the signatures in a short text, such as the message of an exception."""

import functools
import re

from ..model.job import MAX_MEMBERS
from .loader import FAILURES, Signature, signatures, squeeze


@functools.cache
def by_text() -> dict[bytes, list[tuple[Signature, re.Pattern[bytes]]]]:
    """For each squeezed text, the signatures that have it. The first whose pattern fits counts."""
    table: dict[bytes, list[tuple[Signature, re.Pattern[bytes]]]] = {}
    for signature in signatures():
        for text in map(squeeze, signature.text):
            pattern = re.compile(re.escape(text) + signature.then.encode())
            table.setdefault(text, []).append((signature, pattern))
    return table


@functools.lru_cache(MAX_MEMBERS)  # the rules run again at every poll of a watched job
def signatures_in(message: str) -> tuple[Signature, ...]:
    """In the order of the file, which has the more exact ones first."""
    if not message:
        return ()  # so a healthy job never waits for the table
    squeezed, names = squeeze(message), set()
    for text, candidates in by_text().items():
        at = -1
        while (at := squeezed.find(text, at + 1)) >= 0:
            names.add(next((s.name for s, regex in candidates if regex.match(squeezed, at)), ""))
    return tuple(s for s in signatures() if s.name in names and names.isdisjoint(s.unless))


def failures_in(message: str) -> tuple[Signature, ...]:
    """The signatures that show a failure: causes first, and consequences last."""
    found = (sign for sign in signatures_in(message) if sign.role in FAILURES)
    return tuple(sorted(found, key=lambda sign: FAILURES.index(sign.role)))


def blames_peer(error: str) -> bool:
    """Whether an exception says only that another rank has gone, or does not answer."""
    found = [sign for sign in failures_in(error) if not sign.launcher]
    return bool(found) and not any(sign.role == "cause" or sign.local for sign in found)
