"""Known faults of libraries, from `resources/known_faults.toml`, which describes the fields."""

import functools
import re
import tomllib
from importlib import resources
from typing import Literal

import msgspec

from ..base.text import numbers
from ..base.values import Value
from ..model.codes import LIBRARY_FAULT, FindingCode
from ..model.machine import System


class KnownFault(Value, frozen=True, forbid_unknown_fields=True):
    name: str
    library: Literal["torch", "NCCL"]
    first: str
    last: str
    what: str
    source: str
    instead: str
    system: System = "linux"
    cards: str = ""
    code: FindingCode = LIBRARY_FAULT
    avoid: str = ""
    needs: tuple[str, ...] = ()
    proof: tuple[str, ...] = ()

    def is_in(self, version: str) -> bool:
        return numbers(self.first) <= numbers(version)[:3] <= numbers(self.last)

    def affects(self, card: str) -> bool:
        return bool(self.cards and re.search(self.cards, card))

    @property
    def evidence(self) -> str:
        return f"This release has a known fault. {self.what} See {self.source}"

    @property
    def cure(self) -> str:
        return f"Install {self.library} {self.instead} on every machine. {self.avoid}".strip()


@functools.cache
def known_faults() -> dict[str, KnownFault]:
    source = resources.files("unhang.resources").joinpath("known_faults.toml").read_text("utf-8")
    tables = tomllib.loads(source).items()
    return {name: msgspec.convert({"name": name, **table}, KnownFault) for name, table in tables}
