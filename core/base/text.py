"""Small helpers for the sentences that unhang writes."""

import re
from collections.abc import Iterable, Sequence

_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_CONTROL = re.compile(f"[{_CONTROLS}]")
UNTYPABLE = re.compile(f"([\t\n{_CONTROLS}])")
"""What a terminal would act on, or a reader would miss, in a line that is pasted."""


def printable(text: str) -> str:
    """Spell out the control characters that could move a cursor or reorder a line."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def continued(text: str) -> str:
    """Mark every line after the first, so that quoted text cannot pass for a line of unhang's."""
    return text.replace("\n", "\n| ")


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """`a`, `a and b`, or `a, b and c`, without repeats."""
    words = list(dict.fromkeys(map(str, items)))
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def duration(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min" if minutes >= 2 else f"{seconds:.0f} s"


def step_time(seconds: float) -> str:
    if seconds < 0.01:
        return f"{seconds * 1000:.2g} ms"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number} {singular if number == 1 else plural or singular + 's'}"


def numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)]


def scaled(value: float, units: Sequence[tuple[str, float]]) -> str:
    """In the largest unit that leaves at least 1, to three figures."""
    rounded = float(f"{value:.3g}")
    unit, scale = next((unit for unit in reversed(units) if rounded >= unit[1]), units[0])
    return f"{float(f'{value / scale:.3g}'):g} {unit}"


def rate(mbps: float) -> str:
    return scaled(mbps, (("Mbit/s", 1), ("Gbit/s", 1e3)))
