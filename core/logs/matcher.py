"""Finds signatures in squeezed text, with a bound on the work whatever the text is."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation

from ..signatures import Signature, by_text

_TRIES = 3
"""For each hit that may be kept, the places at which a text is examined in one piece."""


@functools.lru_cache(2)
def _searcher(texts: tuple[bytes, ...]) -> BytesAhoCorasick:
    return BytesAhoCorasick(texts, implementation=Implementation.DFA)


class Matcher:
    """Takes the pieces of one log in order."""

    def __init__(self) -> None:
        self._hits: Counter[str] = Counter()

    def find(
        self, squeezed: bytes, start: int, end: int
    ) -> Iterator[tuple[Signature, re.Match[bytes]]]:
        """The matches that begin from `start` up to `end`."""
        table = by_text()
        texts = tuple(text for text in table if any(self._wants(s) for s, _ in table[text]))
        places = defaultdict(list)
        for index, at, _ in _searcher(texts).find_matches_as_indexes(squeezed, overlapping=True):
            if start <= at < end:
                places[index].append(at)
        for index, found in sorted(places.items()):
            candidates = table[texts[index]]
            # The first places, and the last one, where a job's fatal error usually is.
            del found[_TRIES * max(sign.keep for sign, _ in candidates) : -1]
            for at in found:
                fits = ((s, m) for s, regex in candidates if (m := regex.match(squeezed, at)))
                if (first := next(fits, None)) and self._wants(first[0]):
                    self._hits[first[0].name] += 1
                    yield first

    def _wants(self, signature: Signature) -> bool:
        return self._hits[signature.name] < signature.keep

    def forget(self, signature: Signature) -> None:
        """Do not count a hit towards the limit."""
        self._hits[signature.name] -= 1
