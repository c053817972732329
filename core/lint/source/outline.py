"""What each name at the top of a module refers to. It is much smaller than the syntax tree."""

import ast
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ...recorder.call_names import COLLECTIVES
from .. import knowledge
from .folders import Folders, Imported
from .script import Definition, Script

Concern = Literal["waits", "ranks"]
"""Code can wait for the other ranks, or at least has to do with them."""
_RANK_WORDS = re.compile(
    r"(?:\b_?|(?:get|is|global|local|world|dist|ddp|node|slurm)_)rank(?:\b|_?0|_zero)|procid"
    r"|world_size|is_(?:local_)?(?:main|master|primary|chief)"
    r"|(?:main|master)_(?:process|only)|process_(?:index|zero)|global_zero|sync_dist|training_step"
)
"""For text in lower case."""
_SETUP_WORDS = re.compile(
    r"distributed|master_(?:addr|port)|set_device|manual_seed|getsockname|backward"
)
_DOTTED = re.compile(r"[^\W\d][\w.]*")
_COMMENT = re.compile(r"# .*")
_LARGE = 20_000
"""In characters."""
_MAX_STARS, _MAX_USES = 16, 24
"""More are the index of a library, and searching on from there would read all of it."""
_WAITS = {*COLLECTIVES, "init_process_group", "new_group"}
_COMMON_WORDS = {"broadcast", "gather", "reduce", "scatter"}


@dataclass(frozen=True)
class Entry:
    """A function, class or variable."""

    is_class: bool
    concerns: tuple[Concern, ...]
    """By its own text."""
    uses: tuple[str, ...]
    """The dotted names in it that lead to other entries, here or in the project."""


@dataclass(frozen=True)
class Outline:
    entries: dict[str, Entry]
    imports: dict[str, Imported]
    stars: tuple[Imported, ...]
    """The project's modules from which it imports everything."""
    uses: tuple[str, ...] = ()
    """The dotted names that lead to the project's other files."""
    concerns_ranks: bool = False
    """Its own text names a rank, or a call that waits."""
    is_large: bool = False


def bound_by(
    node: ast.Import | ast.ImportFrom, script: Script, folders: Folders
) -> Iterator[tuple[str, Imported]]:
    folder = script.path.parent
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            module = folders.imported(folder, node.module or "", node.level)
            yield alias.asname or alias.name, module.below(alias.name)
        else:
            module = folders.imported(folder, alias.name, 0)
            first = alias.name.partition(".")[0]
            yield alias.asname or first, module if alias.asname else Imported(first, module.folder)


def outline_of(script: Script, folders: Folders) -> Outline:
    bound = [pair for node in script.import_statements for pair in bound_by(node, script, folders)]
    stars = tuple(imported for name, imported in bound if name == "*" and imported.folder)
    stars = stars if len(stars) <= _MAX_STARS else ()
    imports = dict(reversed(bound))
    ours = {*script.definitions, *(name for name in imports if imports[name].folder)}
    entries, all_words = {}, _words_in(_outside_definitions(script))
    for name, nodes in script.definitions.items():
        words = _words_in("\n".join(_text(script, node) for node in nodes)) - {name}
        all_words |= words
        concerns = concerns_of(name, words, imports)
        uses = [word for word in words if stars or word.partition(".")[0] in ours]
        if sum(word in imports for word in uses) > _MAX_USES:
            uses = []
        entries[name] = Entry(isinstance(nodes[0], ast.ClassDef), concerns, tuple(sorted(uses)))
    ours -= script.definitions.keys() - imports.keys()
    leaving = sorted(word for word in all_words if stars or word.partition(".")[0] in ours)
    names_ranks = "rank" in map(_subject, all_words)
    waits = any("waits" in entry.concerns for entry in entries.values())
    is_large = len(script.source) > _LARGE
    return Outline(entries, imports, stars, tuple(leaving), names_ranks or waits, is_large)


def concerns_of(name: str, words: set[str], imports: dict[str, Imported]) -> tuple[Concern, ...]:
    if any(_waits(word, imports) for word in words if "." in word or word in imports):
        return "waits", "ranks"
    return ("ranks",) if _subject(name) == "rank" or any(map(_subject, words)) else ()


@functools.lru_cache(2**14)
def _subject(word: str) -> str:
    """Most words come again and again, so this is faster than searching their text."""
    lower = word.lower()
    return "rank" if _RANK_WORDS.search(lower) else "set-up" if _SETUP_WORDS.search(lower) else ""


def words_of(script: Script, node: ast.stmt) -> set[str]:
    return _words_in(_text(script, node))


def _words_in(source: str) -> set[str]:
    """Reading the text is several times faster than walking the tree, and finds only too much."""
    return set(_DOTTED.findall(_COMMENT.sub("", " ".join(source.split('"""')[::2]))))


def _outside_definitions(script: Script) -> str:
    inside = (Definition, ast.Import, ast.ImportFrom)
    return "\n".join(_text(script, n) for n in script.tree.body if not isinstance(n, inside))


def _text(script: Script, node: ast.stmt) -> str:
    first = [*getattr(node, "decorator_list", ()), node][0].lineno
    if first == node.end_lineno:  # a line can hold any number of statements
        return script.lines[first - 1][node.col_offset : node.end_col_offset]
    return "\n".join(script.lines[first - 1 : node.end_lineno])


def _waits(word: str, imports: dict[str, Imported]) -> bool:
    first, dot, rest = word.partition(".")
    path = imports[first].name + dot + rest if first in imports else word
    owner, _, last = path.rpartition(".")
    if not owner:
        return False
    if last in _WAITS and (last not in _COMMON_WORDS or "dist" in owner):
        return True
    if first in imports and (member := knowledge.function(path)):
        return bool(member.waits or member.gives)
    return knowledge.may_wait(owner.rpartition(".")[2], last)
