"""Follows statements: assignments, imports and definitions."""

import abc
import ast

from .. import knowledge
from ..source.folders import Imported
from ..source.outline import bound_by
from . import own_values
from .environment import ENVIRON
from .flow import Block, Flow
from .operators import arithmetic
from .process import Frame
from .values import ANY, OWN, UNKNOWN, Function, Instance, Scope, Tag, Val


class Statements(Flow):
    @abc.abstractmethod
    def framework_assignment(self, owner: Val, target: ast.Attribute, value: Val) -> None: ...

    @abc.abstractmethod
    def annotated(self, annotation: ast.expr | None) -> Val | None:
        """An object of that type, if it is one that can wait for other ranks."""

    def run(self, block: Block) -> None:
        for statement in block:
            self.simulation.spend()
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                before = self.sharings
                self.evaluate(value)
                if isinstance(value, ast.Call) and self.sharings > before:
                    self._share_in_place(value)
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self.forget_updates(target)
                    self._assign(target, result)
            case ast.AnnAssign(target, annotation, value):
                result = self.evaluate(value) if value else ANY
                typed = self.annotated(annotation) if result == ANY else None
                if value or typed:
                    self._assign(target, typed or result)
            case ast.AugAssign(target, op, value):
                result = arithmetic(op, self.evaluate(target), self.evaluate(value))
                self._assign(target, result if result.has(Tag.RANK) else Val(UNKNOWN, result.tags))
            case ast.If(test, body, orelse):
                self._if(test, body, orelse)
            case ast.For() | ast.AsyncFor() | ast.While():
                self._loop(node)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                self._with(items, body)
            case ast.Try() | ast.TryStar():
                self._try(node)
            case ast.Match(subject, cases):
                self._match(subject, cases)
            case ast.Return(value):
                result = self.evaluate(value)
                self.frames[-1].returns.append(self.decided(result))
                raise self.leave("return", node.lineno, empty=result.value is None)
            case ast.Raise(exception):
                self.evaluate(exception)
                if exception and self.own and self.own.value.has(Tag.DATA):
                    error = ast.unparse(getattr(exception, "func", exception))
                    self.raised.append((error, len(self.trace.collectives)))
                if self.frames[-1].node and self._is_passed_over(exception):
                    self.frames[-1].returns.append(ANY)
                    raise self.leave("return", node.lineno)
                raise self.leave("raise", node.lineno)
            case ast.Break() | ast.Continue():
                raise self.leave(type(node).__name__.lower(), node.lineno)
            case ast.Global(names) | ast.Nonlocal(names):
                self.scope.outer.update(names)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                self._note(function := Function(node, self.scope))
                self.store(self.scope, name, Val(function))
            case ast.ClassDef():
                self._class(node)
            case ast.Import() | ast.ImportFrom():
                folders = self.simulation.project.folders
                for name, imported in bound_by(node, self.frames[-1].script, folders):
                    self.store(self.scope, name, Val(imported))

    def _note(self, function: Function) -> None:
        if self.frames[-1].script is self.script:
            self.defined[function.node] = function

    def _is_passed_over(self, exception: ast.expr | None) -> bool:
        """A function that always fails is not what the real job calls: a subclass replaces it, or
        something unseen makes it work. Its caller goes on.
        """
        body = getattr(self.frames[-1].node, "body", [])
        error = getattr(getattr(exception, "func", exception), "id", "")
        is_abstract = error == "NotImplementedError" and isinstance(body[-1], ast.Raise)
        if is_abstract and body[-1].exc is exception:
            return not self.frames[-1].returns
        by_rank = any(test.line.script is self.frames[-1].script for test in self.tests)
        return not (by_rank or self.doubts or self.catching or self.maybe_left)

    def _share_in_place(self, call: ast.Call) -> None:
        """A call that communicates, and whose result is dropped, changes its arguments."""
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        name = getattr(call.func, "attr", "")
        for node in given[:1] if name.startswith("all_gather") else given or [call]:
            self.share(node)

    def _assign(self, target: ast.expr, value: Val) -> None:
        if value.has(Tag.DISABLED):
            self.partly_updated.add(ast.unparse(target))
        match target:
            case ast.Name(name):
                guessed = self.guess(name) if value == ANY else ANY
                fits = "rank" in name.lower() or isinstance(guessed.value, Instance)
                self.store(self.scope, name, guessed if fits and value == ANY else value)
            case ast.Tuple(targets) | ast.List(targets):
                values = value.value if isinstance(value.value, tuple) else ()
                if len(values) != len(targets):
                    starred = (isinstance(part, ast.Starred) for part in targets)
                    known = values[: next((n for n, star in enumerate(starred) if star), 0)]
                    rest = self.item(value, ANY).plus(value.tags & Tag.SHARD)
                    values = (*known, *[rest] * (len(targets) - len(known)))
                for part, item in zip(targets, values, strict=True):
                    self._assign(part, item)
            case ast.Attribute(owner, name):
                self.framework_assignment(self._assign_in(owner, name, value), target, value)
            case ast.Subscript(owner, key):
                self._assign_in(owner, self.evaluate(key).text, value)

    def _assign_in(self, node: ast.expr, name: str, value: Val) -> Val:
        """Returns the object that was changed."""
        found = self.evaluate(node)
        owner, own = found.value, own_values.of([found, self.decided(value)]) & OWN
        if owner == ENVIRON:
            self.set_variable(name, value, node.lineno)
        elif self._adds_own_key(owner, name) and isinstance(node, ast.Name):
            self.store(self.scope, node.id, found.plus(Tag.UNEVEN))
        elif not name and own and isinstance(node, ast.Name):
            self.store(self.scope, node.id, found.plus(own))
        elif owner is UNKNOWN and isinstance(node, ast.Name):
            self.store(self.scope, node.id, Val(owner := Scope(kind="object"), found.tags & OWN))
        if isinstance(owner, Scope):
            self.store(owner, name, value.minus(Tag.ON_IMPORT))
        return found

    def _adds_own_key(self, owner: object, name: str) -> bool:
        by_data = self.own and self.own.value.has(Tag.DATA) and name
        is_new = isinstance(owner, Scope) and owner.kind == "dict" and name not in owner.names
        return bool(by_data and is_new)

    def _class(self, node: ast.ClassDef) -> None:
        # Methods look names up around the class, and objects look them up in it and its base.
        body = Scope(self.scope, "class")
        self.frames.append(Frame(body, self.frames[-1].script))
        try:
            self.run(node.body)
        finally:
            self.frames.pop()
        members, body.names = body.names, {}
        bases = [self.evaluate(base).value for base in node.bases]
        made = Scope(_inherited([base for base in bases if isinstance(base, Scope)]), "type")
        known = (knowledge.function(base.name) for base in bases if isinstance(base, Imported))
        made.base = next((base.gives for base in known if base), "")
        self.classes[body] = made
        for name, value in members.items():
            self.store(made, name, value.plus(Tag.DEFAULT) if node.decorator_list else value)
        if not node.bases and any("dataclass" in ast.unparse(m) for m in node.decorator_list):
            fields = [ast.unparse(s.target) for s in node.body if isinstance(s, ast.AnnAssign)]
            self.fields[made] = {name: members.get(name, ANY) for name in fields}
        self.store(self.scope, node.name, Val(made))
        for function in (value.value for value in members.values()):
            if isinstance(function, Function) and function.scope is body:
                this = Val(Scope(made, "object"))
                self._note(Function(function.node, body, (this,)))


def _inherited(bases: list[Scope]) -> Scope | None:
    """One scope with the members of all bases. The first base that has a name wins."""
    if len(bases) < 2:
        return bases[0] if bases else None
    joined = Scope(kind="type")
    for first in bases:
        base: Scope | None = first
        while base:
            joined.names, joined.base = base.names | joined.names, joined.base or base.base
            base = base.parent
    return joined
