"""The known log lines, from `resources/signatures.toml`, which describes the fields."""

import functools
import string
import tomllib
from importlib import resources
from typing import Literal

import msgspec

from ..base.values import Value
from ..model.codes import FindingCode

Role = Literal[
    "cause", "unreached", "waiting", "ended", "consequence", "suspect", "hint", "harmless", "fact"
]
FAILURES: tuple[Role, ...] = ("cause", "unreached", "waiting", "ended", "consequence")
"""Each role explains the later ones."""

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_IGNORED = bytes(range(ord(" ") + 1)) + b"?'\">"
"""A forum curls quotation marks, and puts > before each line of a quotation."""


class Signature(Value, frozen=True, forbid_unknown_fields=True):
    name: str
    text: tuple[str, ...]
    role: Role
    then: str = ""
    code: FindingCode = FindingCode("")
    summary: str = ""
    fix: str = ""
    confirms: tuple[str, ...] = ()
    last_resort: bool = False
    until: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    retry: bool = False
    local: bool = False
    launcher: bool = False
    timeout: bool = False
    status: bool = False
    stage: bool = False
    keep: int = 16


def squeeze(text: str) -> bytes:
    """Only the visible ASCII, in lower case: what survives wrapping and any code page."""
    return text.encode("ascii", "replace").translate(_LOWER, _IGNORED)


@functools.cache
def signatures() -> tuple[Signature, ...]:
    source = resources.files("unhang.resources").joinpath("signatures.toml").read_text("utf-8")
    tables = tomllib.loads(source).items()
    return tuple(msgspec.convert({"name": name, **table}, Signature) for name, table in tables)
