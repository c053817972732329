"""Follows calls of the project's functions and classes."""

import ast
import functools
from dataclasses import replace

from ..source.folders import Imported
from ..source.project import Defined
from . import guesses, own_values
from .flow import Left
from .imports import Imports
from .operators import dotted
from .process import Frame
from .values import ANY, NONE, OWN, UNKNOWN, Function, Instance, Scope, Tag, Val, either

MAX_DEPTH = 12
Named = dict[str, Val]
_VAGUE = Tag.MAYBE | Tag.STORED | Tag.DEFAULT
_TELLING = OWN | Tag.RANK | Tag.BRANCH | Tag.WORLD | Tag.SHARD | Tag.UNEVEN


def _is_stub(body: list[ast.stmt]) -> bool:
    """It leaves the work to a subclass."""
    return all(
        isinstance(s, ast.Pass) or (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
        for s in body
    )


class Functions(Imports):
    def enter(
        self, function: Function, args: list[Val], named: Named, line: int, first_only: bool = False
    ) -> Val:
        node = function.node
        if len(self.frames) > MAX_DEPTH or any(frame.node is node for frame in self.frames):
            return ANY
        if self._can_pass_over(function, [*args, *named.values()]):
            return ANY
        if wrapper := self._decorated(function, line):
            given = dict(function.named) | named
            return self.enter(wrapper, [*function.bound, *args], given, line)
        frame = Frame(
            Scope(function.scope),
            function.script,
            node,
            self.at(line) if line else None,
            len(self.loops),
        )
        frame.given = function.given
        earlier = len(self.maybe_left)
        self.frames.append(frame)
        try:
            named = dict(function.named) | named
            if getattr(node, "decorator_list", None) and not (args or function.bare):
                named["**"] = ANY  # a command-line library may supply the arguments
            self._bind(node.args, [*function.bound, *args], named)
            if not self._has_fixed_rank():
                self.entered.add(node)
            if isinstance(node, ast.Lambda):
                return self.evaluate(node.body)
            if first_only:
                self.if_first(node, node)
                return ANY
            for mark in node.decorator_list:
                if not function.bare and guesses.FIRST_ONLY.search(dotted(mark)):
                    self.if_first(mark, node)
                    return ANY
            self.run(node.body)
            frame.returns.append(ANY if _is_stub(node.body) else NONE)
        except Left as left:
            may_return = any(how.word == "return" for how in self.maybe_left[earlier:])
            if left.how.word != "return" and not may_return:
                raise
        finally:
            self.at_exit = self.frames.pop().yielded_at
            self.maybe_left[earlier:] = [e for e in self.maybe_left[earlier:] if e.word == "exit"]
        for changes in frame.changed:
            self.merge({key: v for key, v in changes.items() if key[0] is not frame.scope}, {})
        if frame.yielded_at is not None:
            return ANY.plus(own_values.of(frame.returns))
        return functools.reduce(either, frame.returns or [ANY])

    def _can_pass_over(self, function: Function, given: list[Val]) -> bool:
        """Most of a library has nothing to do with the ranks, unless its caller makes it so."""
        if (script := function.script) is self.script or self.tests or self.own:
            return False
        if any(
            value.has(_TELLING) or isinstance(value.value, Function | Instance) for value in given
        ):
            return False
        return function.node.lineno in self.simulation.project.idle_functions(script.path)

    def _has_fixed_rank(self) -> bool:
        """As in `work(rank=0)` for a single GPU, which says nothing of the call for several."""
        ranks = (v for name, v in self.scope.names.items() if guesses.meaning(name) == "rank")
        return any(value.fixed in (0, -1) for value in ranks)

    def _decorated(self, function: Function, line: int) -> Function | None:
        """What the project's own decorator puts in the function's place."""
        marks = [] if function.bare else getattr(function.node, "decorator_list", [])
        for mark in marks:
            found = self._decorator(function, mark)
            if isinstance(found.value, Function):
                bare = Val(Function(function.node, function.scope, bare=True))
                wrapper = self.enter(found.value, [bare], {}, line).value
                if isinstance(wrapper, Function) and wrapper.node is not function.node:
                    return wrapper
        return None

    def _decorator(self, function: Function, mark: ast.expr) -> Val:
        """One of another file counts if it concerns the ranks, unless its name says how."""
        name = dotted(mark) if isinstance(mark, ast.Name | ast.Attribute) else ""
        found = self.find(function.scope, name)
        if found and isinstance(found.value, Function):
            return found
        if not name or guesses.FIRST_ONLY.search(name):
            return ANY
        project, file = self.simulation.project, function.script.path
        target = project.find_in(file, name)
        if isinstance(target, Defined) and project.reaches(target, "ranks"):
            return self.resolve(Imported(f".{name}", file))
        return ANY

    def if_first(
        self, mark: ast.expr | ast.stmt, node: ast.FunctionDef | ast.AsyncFunctionDef
    ) -> None:
        first = self.guess("is_local_main" if mark is node else "is_main")
        with self.under(mark, first):
            self.run(node.body if first.truth else [])

    def _bind(self, signature: ast.arguments, args: list[Val], named: Named) -> None:
        positional = [*signature.posonlyargs, *signature.args]
        defaults = dict(zip(reversed(positional), reversed(signature.defaults), strict=False))
        defaults |= {
            p: d for p, d in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if d
        }
        given = {parameter.arg: value for parameter, value in zip(positional, args, strict=False)}
        for parameter in (*positional, *signature.kwonlyargs):
            value = given.get(parameter.arg) or named.pop(parameter.arg, None)
            if value is None and parameter in defaults and "**" not in named:
                value = self.evaluate(defaults[parameter])
            if value is None and len(self.frames) == 2 and guesses.BATCH.fullmatch(parameter.arg):
                value = ANY.plus(Tag.DATA)
            if value is None or (value.value is UNKNOWN and not value.tags & ~_VAGUE):
                value = self.annotated(parameter.annotation) or self.guess(parameter.arg)
            if isinstance(value.value, Function):
                value = Val(replace(value.value, given=True), value.tags)
            self.memory.put(self.scope, parameter.arg, value)
        if signature.vararg:
            rest = ANY if "**" in named else Val(tuple(args[len(positional) :]))
            self.store(self.scope, signature.vararg.arg, rest)
        if signature.kwarg:
            self.store(self.scope, signature.kwarg.arg, self.mapping(named))

    def construct(self, made: Scope, args: list[Val], named: Named, line: int) -> Val:
        if made.kind != "type":
            methods = (self.attribute(Val(made), name).value for name in ("__call__", "forward"))
            method = next((method for method in methods if isinstance(method, Function)), None)
            own = own_values.of([*args, *named.values()]) & OWN
            return self.enter(method, args, named, line) if method else ANY.plus(own)
        this = Val(scope := Scope(made, "object"))
        self.objects[made] = scope
        if isinstance(init := self.attribute(this, "__init__").value, Function):
            self.enter(init, args, named, line)
        else:
            fields = {} if "**" in named else self.fields.get(made, {})
            for name, value in (fields | dict(zip(fields, args, strict=False)) | named).items():
                self.store(scope, name, value)
            self.special(this, "__post_init__", line)
        return this
