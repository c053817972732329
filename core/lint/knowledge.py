"""What the frameworks' calls mean for a job, from `resources/frameworks.toml`."""

import fnmatch
import functools
import re
import tomllib
from importlib import resources
from typing import Literal

import msgspec

from .source.script import Script

Meaning = Literal["rank", "local_rank", "first", "local_first", "last", "world"]


class _Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Setting(_Entry, frozen=True):
    """Something that decides whether a call waits, and that is often not in the script."""

    text: str
    seen: str = ""
    """A pattern, in lower case, for text that shows it. Without one, it is taken to be likely."""
    in_any_module: bool = False
    """For a hook, any Python file of the project can show it."""


class Member(_Entry, frozen=True):
    """A function, method or attribute."""

    waits: str = ""
    """The collective that it makes. Calls with the same word can be each other's partners."""
    when: str = ""
    """The setting without which it does not wait."""
    only_if_seen: bool = False
    """It is common in correct code, so it counts only if the source shows the setting."""
    needs: str = ""
    """An argument that must be true, unless a metric is passed."""
    unless: dict[str, int | bool] = {}
    """Arguments that turn it off. A value that is not known counts for true or false."""
    once: bool = False
    """Only the first of several calls in a row waits."""
    same_size: bool = False
    """Every rank must pass a tensor of the same size."""
    first: bool = False
    """A `with` block that rank 0 runs before the others."""
    decides: bool = False
    """It steers the framework's loop, so every rank must give it the same value."""
    means: Meaning | None = None
    gives: str = ""
    """The kind of its result. For a class, also the kind of its subclasses."""
    wraps: Literal["first", "each", "in_place", "engine"] | None = None
    """Which arguments it wraps. `engine` is a tuple that starts with the wrapped `model`."""
    unwraps: bool = False
    data: Literal["own", "shard", "uneven"] | None = None
    """Its result differs by rank: in value, in its items, or also in their number."""
    runs: bool = False
    """It calls the function that it is given, on every rank."""
    loops: bool = False
    """It waits once for each batch of the loader that it is given."""


class Hook(_Entry, frozen=True):
    """A method that the framework calls."""

    first_only: bool = False
    gets: tuple[str, ...] = ()
    """The kinds of its arguments. `own` is the rank's own data, and `outputs` come from it."""
    returns_loader: bool = False
    returns_loss: bool = False
    """The framework leaves out the backward pass if it returns None."""


class Kind(_Entry, frozen=True):
    """A library, or a type of object."""

    packages: tuple[str, ...] = ()
    """For a library: its calls are found by their last name, anywhere under these."""
    source: tuple[str, ...] = ()
    """The installed modules or classes that have its members."""
    named: dict[str, str] = {}
    """In a script that imports this package, an unknown object with such a name is of this kind."""
    trains: bool = False
    """A backward pass through it is a collective."""
    sharded: bool = False
    attributes: dict[str, Member] = {}
    calls: dict[str, Member] = {}
    hooks: dict[str, Hook] = {}


class Knowledge(_Entry, frozen=True):
    settings: dict[str, Setting]
    kinds: dict[str, Kind]


@functools.cache
def known() -> Knowledge:
    source = resources.files("unhang.resources").joinpath("frameworks.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(source), Knowledge)


@functools.lru_cache(4096)
def function(path: str) -> Member | None:
    """By its full name, such as `accelerate.utils.gather`."""
    name = path.rpartition(".")[2]
    for kind in known().kinds.values():
        if any(path.startswith(f"{package}.") for package in kind.packages):
            for pattern, member in kind.calls.items():
                if fnmatch.fnmatchcase(name, pattern):
                    return member
    return None


@functools.cache
def usual_names() -> re.Pattern[str]:
    return re.compile("|".join(n for kind in known().kinds.values() for n in kind.named.values()))


@functools.lru_cache(256)
def kind_named(name: str, *imports: frozenset[str]) -> str | None:
    """If several fit, the last: a script with Lightning takes only models from Transformers."""
    packages = frozenset().union(*imports)
    fitting = [
        title
        for title, kind in known().kinds.items()
        if any(re.fullmatch(kind.named[package], name) for package in packages & kind.named.keys())
    ]
    return fitting[-1] if fitting else None


def may_wait(owner: str, method: str) -> bool:
    """For a call such as `accelerator.gather`, of which only the names are known."""
    pattern = _owners().get(method)
    return bool(pattern and pattern.fullmatch(owner))


@functools.cache
def _owners() -> dict[str, re.Pattern[str]]:
    names: dict[str, list[str]] = {}
    for title, kind in known().kinds.items():
        for method, member in kind.calls.items():
            if member.waits and not member.only_if_seen:
                names.setdefault(method, []).extend(
                    [".*"] if title == "any" else kind.named.values()
                )
    return {method: re.compile("|".join(usual)) for method, usual in names.items() if usual}


def uses_framework(script: Script) -> bool:
    """One of the libraries, other than plain torch."""
    kinds = known().kinds
    packages = {p for kind in kinds.values() for p in kind.packages if not p.startswith("torch.")}
    imported = (f"{module}." for module in script.modules)
    prefixes = tuple(f"{package}." for package in packages)
    return any(module.startswith(prefixes) for module in imported) or any(
        map(script.uses, kinds["any"].calls)
    )
