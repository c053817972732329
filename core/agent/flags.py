"""The flags in a command line, as argparse reads them."""

from __future__ import annotations

from typing import Sequence


def value_of(words: Sequence[str], *names: str) -> str | None:
    """The last one counts, and _ stands for -. A flag with nothing after it gives ""."""
    found = None
    for word, following in zip(words, [*words[1:], ""]):
        name, equals, value = word.partition("=")
        if name.replace("_", "-") in names:
            found = value if equals else "" if following.startswith("--") else following
    return found


def count_of(words: Sequence[str], *names: str) -> int | None:
    value = value_of(words, *names) or ""
    return int(value) if value.isascii() and value.isdigit() and len(value) < 9 else None
