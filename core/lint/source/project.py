"""Finds the definition of an imported name, and tells whether it is worth following."""

import ast
import functools
import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...base.errors import BadInput
from .. import knowledge
from .folders import Folders, Imported
from .outline import Concern, Outline, concerns_of, outline_of, words_of
from .reading import read_script
from .script import Script, statements
from .settings import is_configured

_KEPT_CHARACTERS = 2**20
"""Of the scripts read last. Their syntax trees take some 40 times as much."""
_KEPT_OUTLINES = 400
_KEPT_ANSWERS = 2**14
_MAX_EXPORTS = 8
"""How many modules can pass a name on."""
_MAX_HOPS = 3
"""From a function to those that it uses."""


class Defined(NamedTuple):
    file: Path
    name: str
    attributes: tuple[str, ...] = ()
    """What is then taken from it."""


class Project:
    """Keeps only what was used last, so that its memory does not grow with the project."""

    def __init__(self, named: Sequence[Path], files: Sequence[Path]) -> None:
        self.folders = Folders([Path(), *named])
        self._names = {os.path.realpath(file): file for file in files}
        self._relative = not any(path.is_absolute() for path in named)
        self._scripts: OrderedDict[Path, Script] = OrderedDict()
        self._kept = 0
        self.unreadable: dict[Path, None] = {}
        self.outline = functools.lru_cache(_KEPT_OUTLINES)(self._outline)
        self.idle_functions = functools.lru_cache(_KEPT_OUTLINES)(self._idle_functions)
        self.find = functools.lru_cache(_KEPT_ANSWERS)(self._find)
        self.find_in = functools.lru_cache(_KEPT_ANSWERS)(self._find_in)
        self._is_configured = functools.lru_cache(_KEPT_ANSWERS)(is_configured)
        self._reaches = functools.lru_cache(_KEPT_ANSWERS)(self._search)

    def read(self, file: Path) -> Script:
        path = Path(os.path.realpath(file))
        if path not in self._scripts:
            self._scripts[path] = read_script(self.shown(path))
            self._kept += len(self._scripts[path].source)
            while self._kept > _KEPT_CHARACTERS and len(self._scripts) > 1:
                self._kept -= len(self._scripts.popitem(last=False)[1].source)
        self._scripts.move_to_end(path)
        return self._scripts[path]

    def shows(self, script: Script, setting: knowledge.Setting) -> bool:
        """In the script's project, outside the source that was followed."""
        top = self.folders.top(home := script.path.parent)
        return self._is_configured(top, top if setting.in_any_module else home, setting)

    def is_listed(self, path: Path) -> bool:
        return str(path) in self._names

    def shown(self, path: Path) -> Path:
        if str(path) in self._names:
            return self._names[str(path)]
        here = Path(os.path.realpath("."))
        return path.relative_to(here) if self._relative and path.is_relative_to(here) else path

    def _outline(self, file: Path) -> Outline:
        try:
            return outline_of(self.read(file), self.folders)
        except BadInput:  # its names are then those of any other library
            self.unreadable[file] = None
            return Outline({}, {}, ())

    def _find(self, imported: Imported, exports: int = _MAX_EXPORTS) -> Defined | Imported:
        """Its definition. For a module, or what is not in the project, its truest name."""
        if not imported.folder or not exports or knowledge.function(imported.name):
            return imported
        if imported.folder.suffix == ".py" and os.path.isfile(imported.folder):
            return self.find_in(imported.folder, imported.name[1:], exports - 1) or imported
        parts = imported.name.lstrip(".").split(".")
        for end in reversed(range(not imported.name.startswith("."), len(parts))):
            if file := self.folders.module(imported.folder, *parts[:end]):
                return self.find_in(file, ".".join(parts[end:]), exports - 1) or imported
        return imported

    def _find_in(
        self, file: Path, dotted: str, exports: int = _MAX_EXPORTS
    ) -> Defined | Imported | None:
        outline, (name, *rest) = self.outline(file), dotted.split(".")
        if name in outline.imports:
            passed_on = functools.reduce(Imported.below, rest, outline.imports[name])
            found = self.find(passed_on, exports)
            # The module's own definition can replace an import, or stand in for one that fails.
            if name not in outline.entries or not isinstance(found, Defined):
                return found
        if name in outline.entries:
            return Defined(file, name, tuple(rest))
        for star in outline.stars:
            there = Imported(star.name.removesuffix("*") + dotted, star.folder)
            if (found := self.find(there, exports)) != there:
                return found
        return None

    def reaches(self, defined: Defined, concern: Concern, *, classes: bool = True) -> bool:
        """By itself, or by what it uses. Without `classes`, those are left out."""
        return self._reaches(defined.file, defined.name, concern, classes, _MAX_HOPS)

    def _search(self, file: Path, name: str, concern: Concern, classes: bool, hops: int) -> bool:
        entry = self.outline(file).entries.get(name)
        if not entry or (entry.is_class and not classes):
            return False
        # A class uses so much that searching on from each would read a whole library.
        goes_on = hops == _MAX_HOPS if entry.is_class else hops > 0
        used = (self.find_in(file, word) for word in entry.uses if goes_on)
        return concern in entry.concerns or any(
            self._reaches(other.file, other.name, concern, classes, hops - 1)
            for other in used
            if isinstance(other, Defined)
        )

    def _idle_functions(self, file: Path) -> frozenset[int]:
        """The lines of those in a large file that have nothing to do with the ranks."""
        if not (outline := self.outline(file)).is_large:
            return frozenset()
        script, leading, idle = self.read(file), [], set()
        callers: dict[str, list[ast.FunctionDef]] = {}
        for node in statements(script.tree, deep=True):
            if isinstance(node, ast.FunctionDef):
                idle.add(node.lineno)
                words = words_of(script, node) - {node.name}
                used = (self.find_in(file, word) for word in words)
                if concerns_of(node.name, words, outline.imports) or any(map(self._waits, used)):
                    leading.append(node)
                for word in words:
                    callers.setdefault(word.rpartition(".")[2], []).append(node)
        while leading:
            idle.discard((node := leading.pop()).lineno)
            leading += callers.pop(node.name, ())
        return frozenset(idle)

    def _waits(self, used: Defined | Imported | None) -> bool:
        """A function by what it calls, and a class only by its own methods."""
        if not isinstance(used, Defined):
            return False
        concerns = getattr(self.outline(used.file).entries.get(used.name), "concerns", ())
        return "waits" in concerns or self.reaches(used, "waits", classes=False)

    def used_by(self, script: Script) -> Iterator[Defined]:
        """What it takes from the project's other files."""
        found = (self.find_in(script.path, word) for word in self.outline(script.path).uses)
        return (d for d in found if isinstance(d, Defined) and d.file != script.path)
