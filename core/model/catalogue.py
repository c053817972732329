"""What is known about each finding code, from `resources/findings.toml`, which has the fields."""

import functools
import tomllib
from importlib import resources
from typing import Literal

import msgspec

from ..base.values import Value

Subject = Literal["names", "rendezvous", "network", "software", "job", "other"]
StepName = Literal["machines", "interface", "firewall", "variables", "live_test"]


class CodeEntry(Value, frozen=True, forbid_unknown_fields=True):
    title: str
    subject: Subject = "other"
    step: StepName | None = None
    script_cures: bool = False
    comes_first: bool = False
    follows: tuple[str, ...] = ()
    explained_by: tuple[str, ...] = ()
    lines: str = ""
    symptom: str = ""
    cause: str = ""
    fix: str = ""


@functools.cache
def catalogue() -> dict[str, CodeEntry]:
    source = resources.files("unhang.resources").joinpath("findings.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(source), dict[str, CodeEntry])


def entry_for(code: str) -> CodeEntry:
    """A report from a later release may hold codes that this one does not know."""
    return catalogue().get(code) or CodeEntry(code)
