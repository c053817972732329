"""Tells what is called, and what an unknown function does to the values that it gets."""

import abc
import ast
import contextlib

from ..source.folders import Imported
from . import guesses, own_values
from .environment import ENVIRON
from .flow import Left
from .functions import Named
from .standard_library import StandardLibrary
from .trace import UNSEEN, Trace
from .values import (
    ANY,
    METRIC,
    OWN,
    UNKNOWN,
    Function,
    Instance,
    Scope,
    Tag,
    Tags,
    Val,
)

_ONLY_READ = ("print", "info", "debug", "repr", "len")
_COLLECTS = ("append", "extend", "add", "update", "add_", "fill_", "copy_")


def _may_communicate(value: Val) -> bool:
    if not isinstance(function := value.value, Function):
        return False
    lines = function.script.lines[function.node.lineno - 1 : function.node.end_lineno]
    return any(map(guesses.COMMUNICATES.search, lines))


class Calls(StandardLibrary):
    @abc.abstractmethod
    def library(self, name: str, args: list[Val], named: Named, line: int) -> Val | None:
        """The effect of a function of torch, if it is one that matters."""

    @abc.abstractmethod
    def method(self, name: str, args: list[Val], named: Named, line: int) -> None:
        """The effect of a method of an unknown object."""

    @abc.abstractmethod
    def framework_call(
        self, owner: Val, callee: Val, node: ast.Call, args: list[Val], named: Named
    ) -> Val | None:
        """The effect of a call that a framework provides, if it is one."""

    @abc.abstractmethod
    def is_wrapped(self, value: Val) -> bool:
        """It is a model whose passes can be collectives."""

    def call(self, node: ast.Call) -> Val:
        name = getattr(node.func, "attr", getattr(node.func, "id", ""))
        owner, found = self._callee(node.func, name)
        args, named = self._arguments(node)
        if isinstance(found.value, Imported) and any(
            map(self.is_wrapped, (*args, *named.values()))
        ):
            found = self.resolve(found.value, always=True)  # it may run the model
        callee = found.value
        if "seed" in name:
            self.seeded = not own_values.of([*args, *named.values()]) & (Tag.RANK | OWN)
        if isinstance(callee, Function):
            sharings = self.sharings
            chosen_by_rank = Tag.NONE if self.tests else found.tags & Tag.BRANCH
            with self.under(node.func, Val(True, chosen_by_rank)):
                result = self.enter(callee, args, named, node.lineno)
            if callee.script is not self.frames[-1].script:
                guessed = self._by_its_name(name, args, named)
                result = self._from_other_file(name, result, guessed, self.sharings > sharings)
            result = result.minus(Tag.UNEVEN) if "pad" in name.split("_") else result
            tries_ports = result.has(Tag.COUNTER) and guesses.FREE_PORT.search(name)
            return self.fresh().plus(Tag.MAYBE) if tries_ports else result
        if isinstance(callee, Scope):
            return self.construct(callee, args, named, node.lineno)
        if owner.value == ENVIRON:
            return self._environ(name, args, named, node.lineno)
        self._note_update(node.func, name, found)
        if known := self.framework_call(owner, found, node, args, named):
            result = known
        else:
            result = self._outside(node, name, owner, callee, args, named)
            if result.value is UNKNOWN and guesses.SHARES.search(name):
                result = result.plus(Tag.SHARED)
            elif result.value is UNKNOWN:
                result = result.plus(self._own(node, name, owner, found, [*args, *named.values()]))
        if name in ("tqdm", "trange") and named.get("disable", ANY).has(Tag.RANK):
            result = result.plus(Tag.DISABLED)
        self.reads |= result.tags
        return result

    def _from_other_file(self, name: str, result: Val, guessed: Val, shared: bool) -> Val:
        """Where following a helper has lost track, its name or its collective still tells."""
        telling = Tag.RANK | Tag.WORLD
        if guessed.has(telling) and not (result.constant and result.has(telling)):
            return guessed
        if (shared or guesses.SHARES.search(name)) and result.has(OWN | Tag.BRANCH | Tag.UNEVEN):
            return ANY.plus(Tag.SHARED)
        if guesses.FREE_PORT.search(name) and result == ANY and not shared:
            return self.fresh()
        return result

    def _note_update(self, called: ast.expr, name: str, callee: Val) -> None:
        """Remember a meter, metric or progress bar that not every rank updates."""
        if callee.value == METRIC:
            changed = called
        elif isinstance(called, ast.Attribute) and name in ("update", "sync"):
            changed = called.value
        else:
            return
        tests = (self.own, *(how.own for how in self.maybe_left if how.word != "break"))
        if name == "sync":
            self.forget_updates(changed)
        elif self.tests or any(test and test.value.has(Tag.DATA) for test in tests):
            self.partly_updated.add(ast.unparse(changed))

    def _callee(self, node: ast.expr, name: str) -> tuple[Val, Val]:
        """The object that a call is made on, and what is called."""
        match node:
            case ast.Attribute(ast.Call(ast.Name("super"))) if self.scope.parent in self.classes:
                made = self.classes[self.scope.parent]
                inherited = (self.find(made.parent, name) or ANY).value
                if isinstance(inherited, Function):
                    this = self.find(self.scope, "self") or ANY
                    return this, Val(Function(inherited.node, inherited.scope, (this,)))
                return Val(Scope(made.parent, "object", base=made.base)), ANY
            case ast.Attribute(value):
                owner = self.evaluate(value)
                known = self.framework_attribute(owner, name, node.lineno)
                return owner, known or self.attribute(owner, name)
        callee = self.evaluate(node)
        if callee.value is UNKNOWN and (star := self.find(self.scope, "*")):
            callee = Val(Imported(getattr(star.value, "name", "").replace("*", name)))
        return ANY, callee

    def _own(self, node: ast.Call, name: str, owner: Val, callee: Val, given: list[Val]) -> Tags:
        """How the result of a call that is not followed differs between the ranks."""
        path = callee.value.name if isinstance(callee.value, Imported) else ""
        if name in ("DataLoader", "iter"):
            given = [self.contents(value, node.lineno) for value in given]
        tags = own_values.result(path, name, owner, given, seeded=self.seeded)
        if name == "next" and self.wrapped and not self.evaluating and self.loops:
            tags |= Tag.DATA  # a batch for training
        match node.func:
            case ast.Attribute(ast.Name() | ast.Attribute(ast.Name()) as changed, method):
                plain = owner.value is UNKNOWN or isinstance(owner.value, tuple)
                if method in _COLLECTS and plain:
                    added = self._collected(tags, self.frames[-1].loops) if given else tags
                    uneven = own_values.of([owner, *given]) & Tag.UNEVEN
                    self._assign(changed, ANY.plus(added | uneven | Tag.FILLED))
        called, stopper = node.func, callee
        if isinstance(node.func, ast.Attribute) and name == "step":
            called, stopper = node.func.value, owner
        if tags & Tag.DATA and stopper.value is UNKNOWN and guesses.is_stopper(called):
            self._assign(called, ANY.plus(Tag.DATA))
        return tags

    def _outside(
        self, node: ast.Call, name: str, owner: Val, callee: object, args: list[Val], named: Named
    ) -> Val:
        if name == "getattr" and len(args) > 1 and isinstance(args[0].value, Instance):
            return self.framework_attribute(args[0], args[1].text, node.lineno) or ANY
        if name in ("tqdm", "iter") and args and isinstance(args[0].value, Instance):
            return args[0]
        if name in ("items", "values") and (example := self.example(owner)) != ANY:
            return Val((example,))
        for value in args if name in _ONLY_READ and name != "len" else ():
            self.special(value, "__str__", node.lineno)
        if callee == Imported("signal.signal") and len(args) == 2:
            self._on_signal(node, args[1].value)
        if isinstance(callee, Imported):
            known = self._standard(callee.name, args, named, node.lineno)
            if known := known or self.library(callee.name, args, named, node.lineno):
                return known
        elif known := self._builtin_method(owner, name, args, named):
            return known
        match node.func:
            case ast.Attribute(ast.Name(changed)) if isinstance(owner.value, tuple):
                self.store(self.scope, changed, ANY)
        for escaped in (value.value for value in (owner, *args, *named.values())):
            if isinstance(escaped, Scope) and name not in _ONLY_READ:
                escaped.escaped = True
        if self.tests and any(map(_may_communicate, (*args, *named.values()))):
            self.collective(UNSEEN, node.lineno)  # it may call that function
        self.method(name, args, named, node.lineno)
        if name == "getsockname" or guesses.FREE_PORT.search(name):
            return self.fresh()
        return self._by_its_name(name, args, named)

    def _by_its_name(self, name: str, args: list[Val], named: Named) -> Val:
        """With arguments, such as a group, `get_rank` can mean something else."""
        is_test = guesses.meaning(name) in ("first", "local_first") and len(args) == 1
        return self.guess(name) if is_test or not (args or named) else ANY

    def _on_signal(self, node: ast.Call, handler: object) -> None:
        """Follow the handler for the flags that it sets."""
        if isinstance(handler, Function):
            trace, left = self.trace, list(self.maybe_left)
            self.trace = Trace(self.rank, self.local)
            on_signal = self.under(node, ANY.plus(Tag.SIGNAL))
            with on_signal, self.memory.aside() as changes, contextlib.suppress(Left):
                self.enter(handler, [], {"**": ANY}, node.lineno)
            self.merge(changes, {})
            self.trace, self.maybe_left = trace, left

    def _arguments(self, node: ast.Call) -> tuple[list[Val], Named]:
        """`**` among the names stands for arguments that could not be worked out."""
        args, named = [], {}
        for argument in node.args:
            if not isinstance(argument, ast.Starred):
                args.append(self.evaluate(argument))
            elif isinstance(items := self.evaluate(argument.value).value, tuple):
                self.simulation.spend(len(items))
                args += items
            else:
                named["**"] = ANY
                break
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if not keyword.arg and getattr(value.value, "kind", "") == "dict":
                named |= self.items(value)
            else:
                named[keyword.arg or "**"] = value
        return args, named
