"""Where a project begins, and in which of its folders an import is found."""

import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

PACKAGES = {"node_modules", "site-packages", "dist-packages"}
_MARKS = (".git", "pyproject.toml", "setup.py")
_NEVER = {*sys.stdlib_module_names, "torch"}
_CACHED = 4096


class Imported(Struct, frozen=True):
    name: str
    folder: Path | None = None
    """The folder or file that holds the first part of its name, if that is in the project."""

    def below(self, name: str) -> "Imported":
        return Imported(f"{self.name}.{name}", self.folder)


class Folders:
    def __init__(self, named: Iterable[Path]) -> None:
        """`named` are the folders that the user named, or works in."""
        self._named = {Path(os.path.realpath(folder)) for folder in named}
        self.top = functools.lru_cache(_CACHED)(self._top)
        self.imported = functools.lru_cache(_CACHED)(self._imported)
        self.module = functools.lru_cache(_CACHED)(_module)

    def _top(self, folder: Path) -> Path:
        """The project's folder. An installed package is a project of its own."""
        above = [folder, *folder.parents]
        for place in above:
            if place.parent.name in PACKAGES or any(os.path.exists(place / m) for m in _MARKS):
                return place
        package = next((p for p in above if not _is_package(p.parent)), folder)
        named = (p for p in above if p in self._named and p != p.parent)
        return min((package, *named), key=lambda place: len(place.parts))

    def _imported(self, folder: Path, module: str, level: int) -> Imported:
        """What an import in a file of this folder names."""
        if level:
            start = [folder, *folder.parents][:level][-1]
            root = next(p for p in (start, *start.parents) if not _is_package(p) or p == p.parent)
            # Outside a package, a dot stays, so that no library is taken for the module.
            name = ".".join(filter(None, (*start.relative_to(root).parts, module)))
            return Imported(
                f".{name}" if root == start else name,
                None if name.partition(".")[0] == "torch" else root,
            )
        first, top = module.partition(".")[0], self.top(folder)
        if first in _NEVER:
            return Imported(module)
        places = [p for p in (folder, *folder.parents) if p.is_relative_to(top)] + [top / "src"]
        if top.parent.name in PACKAGES:
            places = []
        # A script's own folder comes first, but Python does not look beside a package's module.
        places.sort(key=_is_package)
        places += [top.parent] if first == top.name else []
        path = module.split(".")
        found = (p for p in places if self.module(p, *path) or os.path.isdir(p.joinpath(*path)))
        return Imported(module, next(found, None))


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _module(folder: Path, *parts: str) -> Path | None:
    path = folder.joinpath(*parts)
    files = (path / "__init__.py", Path(f"{path}.py")) if parts else (path / "__init__.py",)
    return next((Path(os.path.realpath(file)) for file in files if os.path.isfile(file)), None)
