"""Follows names into the project's other files. Only the definitions that are used are run."""

import ast
import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import BadInput
from .. import knowledge
from ..source.folders import Imported
from ..source.project import Defined
from ..source.script import Script
from .flow import Left
from .operators import dotted
from .process import Frame
from .statements import Statements
from .trace import Trace
from .values import ANY, UNKNOWN, Instance, Scope, Tag, Val, either

_CHARACTERS_A_STEP = 10
"""Reading a file counts as steps, which bounds the memory too."""


def _class_named(annotation: ast.expr | None) -> str:
    match annotation:
        case ast.Name() | ast.Attribute():
            return dotted(annotation)
        case ast.Constant(str(text)):
            return text.removesuffix(" | None")
        case ast.BinOp(inner, _, ast.Constant(None)) | ast.Subscript(ast.Name("Optional"), inner):
            return _class_named(inner)
    return ""


class Imports(Statements):
    def look_up(self, scope: Scope, name: str) -> Val | None:
        if found := self.find(scope, name):
            if isinstance(found.value, Imported) and found.value.folder:
                return self.resolve(found.value).plus(found.tags)
            return found
        while scope.parent:
            scope = scope.parent
        if not scope.script:
            return None
        if scope.script is self.script and "*" not in scope.names:
            return None
        target = self.simulation.project.find_in(scope.script.path, name)
        if not target or (isinstance(target, Defined) and target.file == self.script.path):
            return None
        return self._value(target, Imported(f".{name}", scope.script.path), always=False)

    def resolve(self, imported: Imported, *, always: bool = False) -> Val:
        if not imported.folder:
            return Val(imported)
        return self._value(self.simulation.project.find(imported), imported, always=always)

    def annotated(self, annotation: ast.expr | None) -> Val | None:
        if not (name := _class_named(annotation)):
            return None
        project, script = self.simulation.project, self.frames[-1].script
        target = project.find_in(script.path, name)
        if isinstance(target, Imported):
            member = knowledge.function(target.name)
            return Val(Instance(member.gives), Tag.GUESS) if member and member.gives else None
        if target and project.reaches(target, "waits"):
            made = self.resolve(Imported(f".{name}", script.path)).value
            if isinstance(made, Scope) and made.kind == "type":
                return Val(Scope(made, "object"), Tag.GUESS)
        return None

    def _value(self, target: Defined | Imported, named: Imported, *, always: bool) -> Val:
        if isinstance(target, Imported):
            return Val(target)
        is_followed = target.file == self.script.path or self._is_followed(target, always=always)
        if not (is_followed and (module := self._module(target.file))):
            return Val(named)
        if target.name not in module.names and module.script is not self.script:
            self._define(module, target.name)
        value = module.names.get(target.name, ANY)
        if value.value is UNKNOWN and not value.tags:
            value = self.guess(target.name)
        return functools.reduce(self.attribute, target.attributes, value)

    def _is_followed(self, target: Defined, *, always: bool) -> bool:
        """The checked script is followed into small modules, and further where ranks matter."""
        project, follows = self.simulation.project, self.simulation.follows
        in_script = self.frames[-1].script is self.script
        if follows == "functions":
            return project.reaches(target, "waits" if in_script else "ranks", classes=False)
        outline = project.outline(target.file)
        if follows == "nothing" or always or (in_script and not outline.is_large):
            return follows != "nothing"
        is_class = outline.is_large and getattr(outline.entries.get(target.name), "is_class", False)
        return project.reaches(target, "waits" if is_class else "ranks")

    def _module(self, file: Path) -> Scope | None:
        if file not in self.modules:
            if file not in self.simulation.imported:
                try:
                    self.simulation.imported[file] = script = self.simulation.project.read(file)
                except BadInput:
                    return None
                self.simulation.spend(len(script.source) // _CHARACTERS_A_STEP)
            self.modules[file] = Scope(script=self.simulation.imported[file], made_at=0)
        return self.modules[file]

    def _define(self, module: Scope, name: str) -> None:
        assert module.script
        values = []
        with self._on_import(module, module.script):
            for statement in module.script.definitions.get(name, ()):
                module.names.setdefault(name, ANY)  # a definition can refer to itself
                with contextlib.suppress(Left):
                    self.run([statement])
                values.append(module.names[name])
        value = functools.reduce(either, values or [ANY])
        if name in module.script.changing and not value.has(Tag.RANK):
            value = ANY
        is_plain = value.constant and not value.has(Tag.RANK | Tag.WORLD)
        # Any module can change another's variable, so a test of it is not decided.
        module.names[name] = value.plus(Tag.STORED) if is_plain else value

    @contextlib.contextmanager
    def _on_import(self, module: Scope, script: Script) -> Iterator[None]:
        """Every rank has run a module's top, whichever of them uses the name first."""
        at_start = {
            "frames": [Frame(module, script)],
            "trace": Trace(self.rank, self.local),
            "tests": [], "doubts": [], "loops": [], "maybe_left": [], "raised": [],
            "own": None, "spawn": None, "facts": frozenset(), "importing": True,
        }  # fmt: skip
        before = {name: getattr(self, name) for name in at_start}
        vars(self).update(at_start)
        try:
            with self.memory.for_good():
                yield
        finally:
            vars(self).update(before)
