"""Finds what a job depends on, from its command, its code and its earlier runs.

Any word of the command, of the code or of a file of settings may name a file, a folder, a model in
the Hugging Face cache, or a variable. Which words do is decided by looking.
"""

import ast
import contextlib
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from . import names
from .history import History
from .messages import MAX_NAMES, Needs
from .variables import belongs_to_a_machine, is_secret

_MAX_SOURCES = 500
_MAX_SOURCE_BYTES = 2**19
_SHELL = (".sh", ".bash", ".cmd", ".bat", ".ps1")
_SETTINGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin")
_WORD = re.compile(r"""[^\s"'`=,;()\[\]{}<>|&]+""")
_VARIABLE_IN_TEXT = re.compile(r"(?:\$\{?(?:(?:oc\.)?env:)?|%)([A-Za-z_]\w*)")
_LOOK_UP = re.compile(r"(?:^|\.)(?:environ(?:\.get|\.setdefault|\.pop)?|getenv)$")
_MAY_NOT_RUN = (ast.If, ast.Try, ast.With, ast.Match)


class Finder:
    def __init__(self, folders: names.Folders, environment: Mapping[str, str]) -> None:
        self._folders, self._environment = folders, environment
        search = environment.get("PYTHONPATH", "").split(os.pathsep)
        self._roots = [Path(folders.project, root) for root in ("", *search, "src")]
        self._sources: dict[Path, bool] = {}
        self._required: dict[str, None] = {}
        self._likely: dict[str, None] = {}
        self._imports: dict[str, bool] = {}
        self._variables: dict[str, None] = {}
        self._words: set[str] = set()
        self.script = ""
        """The first file of code that the command names."""

    def follow_command(self, command: Sequence[str]) -> None:
        for before, word in zip(["", *command], command, strict=False):
            self._variables |= dict.fromkeys(_VARIABLE_IN_TEXT.findall(word))
            if before == "-m":
                for file in self._module(word.split("."), self._roots, is_run=True):
                    self._require(file)
            elif re.fullmatch(r"-[a-z]*c", before) and " " in word:
                self._follow_python(
                    word.encode(errors="replace"), Path(self._folders.project), True
                )
                self.follow_command(_WORD.findall(word))
            elif before or word.endswith((".py", *_SHELL)) or word.startswith("./"):
                for part in dict.fromkeys([word, word.partition("=")[2], *_WORD.findall(word)]):
                    self._follow_word(part, typed=True)

    def needs(self, history: History) -> Needs:
        read, variables = history.reads(self.script)
        for name in [*self._variables, *variables]:
            value = self._environment.get(name, "")
            if not (belongs_to_a_machine(name) or is_secret(name, value)):
                self._follow_word(value, typed=False)
        places = [names.PROJECT] * self._folders.is_project
        places += [*self._required, *self._likely, *self._cached_models(), *map(_whole, read)]
        return Needs(
            places=tuple(dict.fromkeys(places))[:MAX_NAMES],
            required=tuple(self._required)[:MAX_NAMES],
            imports=self._imports,
            variables=tuple(dict.fromkeys([*self._variables, *variables]))[:MAX_NAMES],
        )

    def _follow_word(self, word: str, *, typed: bool) -> None:
        if not 0 < len(word) < 1000 or "\0" in word or (word in self._words and not typed):
            return
        self._words.add(word)
        if word.startswith(("//", "\\\\")):
            return  # Windows would ask the network
        path = os.path.expanduser(word) if word.startswith("~/") else word
        if not os.path.exists(os.path.join(self._folders.project, path)):
            return
        name = self._folders.name(path)
        if not self._folders.belongs(name, typed=typed):
            return
        if typed:
            self._require(Path(self._folders.path(name)), name)
        elif names.split(name)[0] == names.PROJECT or "/" in names.split(name)[1]:
            self._likely[name] = None
            if name.endswith(_SETTINGS):
                self._read(Path(self._folders.path(name)), certain=False)

    def _require(self, file: Path, name: str = "") -> None:
        name = name or self._folders.name(str(file))
        if file.suffix in (".py", *_SHELL):
            self.script = self.script or name
            self._roots.insert(0, file.parent)
        self._required[name] = None
        self._read(file, certain=True)

    def _read(self, file: Path, *, certain: bool) -> None:
        if self._sources.get(file) in (True, certain) or len(self._sources) >= _MAX_SOURCES:
            return
        if file.suffix not in (".py", *_SHELL, *_SETTINGS) or not file.is_file():
            return
        self._sources[file] = certain
        with contextlib.suppress(OSError, RecursionError):
            if file.stat().st_size > _MAX_SOURCE_BYTES:
                return
            if file.suffix == ".py":
                return self._follow_python(file.read_bytes(), file.parent, certain)
            text = re.sub(r"(?m)^\s*#.*", "", file.read_text("utf-8", "replace"))
            self._variables |= dict.fromkeys(_VARIABLE_IN_TEXT.findall(text))
            words = _WORD.findall(text)[:5000]
            if file.suffix in _SHELL:
                self.follow_command([w for w in words if w == "-m" or w.endswith((".py", ".sh"))])
            for word in words:
                self._follow_word(word, typed=False)

    def _follow_python(self, source: bytes, folder: Path, certain: bool) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                pending: list[tuple[ast.AST, bool]] = [(ast.parse(source), certain)]
        except (SyntaxError, ValueError):
            return
        while pending:
            node, runs = pending.pop()
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._follow_import(node, folder, runs)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._follow_word(node.value, typed=False)
            elif (variable := _variable_read(node)).isidentifier():
                self._variables[variable[:256]] = None
            runs = runs and not isinstance(node, (*_MAY_NOT_RUN, ast.FunctionDef))
            pending += ((child, runs) for child in ast.iter_child_nodes(node))

    def _follow_import(self, node: ast.Import | ast.ImportFrom, folder: Path, runs: bool) -> None:
        first, roots = [], self._roots
        if isinstance(node, ast.ImportFrom):
            first = node.module.split(".") if node.module else []
            roots = [folder, *folder.parents][node.level - 1 : node.level] if node.level else roots
        for alias in node.names:
            parts = [*first, *alias.name.split(".")]
            files = list(self._module(parts, roots))
            for file in files:
                name = self._folders.name(str(file))
                (self._required if runs else self._likely)[name] = None
                self._read(file, certain=runs)
            if not files and roots is self._roots and parts[0] not in sys.stdlib_module_names:
                self._imports[parts[0]] = runs or self._imports.get(parts[0], False)

    def _module(self, parts: list[str], roots: list[Path], is_run: bool = False) -> Iterator[Path]:
        """The project's files that importing it runs, the innermost first."""
        for root in dict.fromkeys(roots):
            paths = [root.joinpath(*parts[:end]) for end in range(len(parts), 0, -1)]
            files = [paths[0] / "__main__.py"] * is_run
            files += [f for path in paths for f in (path / "__init__.py", Path(f"{path}.py"))]
            if found := [file for file in files if os.path.isfile(file)]:
                yield from (f for f in found if self._folders.belongs(self._folders.name(str(f))))
                return

    def _cached_models(self) -> Iterator[str]:
        with contextlib.suppress(OSError):
            for entry in sorted(os.listdir(self._folders.path(names.HUB))):
                repository = entry.split("--")[1:]
                if repository and "/".join(repository) in self._words:
                    yield f"{names.HUB}/{names.sendable(entry)}"


def _variable_read(node: ast.AST) -> str:
    match node:
        case (
            ast.Call(
                func=ast.Name() | ast.Attribute() as source, args=[ast.Constant(str(name)), *_]
            )
            | ast.Subscript(
                ast.Attribute() | ast.Name() as source, ast.Constant(str(name)), ast.Load()
            )
            | ast.Compare(ast.Constant(str(name)), _, [ast.Attribute() | ast.Name() as source])
        ) if _LOOK_UP.search(ast.unparse(source)):
            return name
    return ""


def _whole(name: str) -> str:
    """An entry of the Hugging Face cache works only as a whole."""
    return "/".join(name.split("/")[:2]) if names.split(name)[0] == names.HUB else name
