"""Follows calls of the script's own functions and classes, and of the standard library."""

import abc
import ast
import contextlib
import functools

from .. import knowledge
from . import guesses, own_values
from .expressions import ENVIRON
from .flow import Left
from .operators import filled
from .process import Frame
from .statements import Statements
from .trace import Trace
from .values import (
    ANY,
    METRIC,
    NONE,
    OWN,
    UNKNOWN,
    Function,
    Imported,
    Instance,
    Scope,
    Tag,
    Tags,
    Val,
    either,
)

MAX_DEPTH = 12
Named = dict[str, Val]
_EXITS = ("sys.exit", "os._exit", "exit", "quit", "SystemExit")
_ONLY_READ = ("print", "info", "debug", "repr", "len")
_COLLECTS = ("append", "extend", "add", "update", "add_", "fill_", "copy_")
_CHANCE = ("random.", "numpy.random.", "secrets.", "uuid.uuid", "os.getpid", "time.time")


class Calls(Statements):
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

    def call(self, node: ast.Call) -> Val:
        name = getattr(node.func, "attr", getattr(node.func, "id", ""))
        owner, found = self._callee(node.func, name)
        callee = found.value
        args, named = self._arguments(node)
        if "seed" in name:
            self.seeded = not own_values.of([*args, *named.values()]) & (Tag.RANK | OWN)
        if isinstance(callee, Function):
            result = self.enter(callee, args, named, node.lineno)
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
            if result.value is UNKNOWN and not guesses.SHARES.search(name):
                result = result.plus(self._own(node, name, owner, found, [*args, *named.values()]))
        if name in ("tqdm", "trange") and named.get("disable", ANY).has(Tag.RANK):
            result = result.plus(Tag.DISABLED)
        self.reads |= result.tags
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
        """How the result of a call that is not in the file differs between the ranks."""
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
                    self._assign(changed, ANY.plus(added | uneven))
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
        self.method(name, args, named, node.lineno)
        if name == "getsockname" or guesses.FREE_PORT.search(name):
            return self.fresh()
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
                self.budget.spend(len(items))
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

    def enter(
        self, function: Function, args: list[Val], named: Named, line: int, first_only: bool = False
    ) -> Val:
        node = function.node
        if len(self.frames) > MAX_DEPTH or any(frame.node is node for frame in self.frames):
            return ANY
        if wrapper := self._decorated(function, line):
            given = dict(function.named) | named
            return self.enter(wrapper, [*function.bound, *args], given, line)
        self.entered.add(node)
        frame = Frame(Scope(function.scope), node, line, len(self.loops))
        earlier = len(self.maybe_left)
        self.frames.append(frame)
        try:
            named = dict(function.named) | named
            if getattr(node, "decorator_list", None) and not (args or function.bare):
                named["**"] = ANY  # a command-line library may supply the arguments
            self._bind(node.args, [*function.bound, *args], named)
            if isinstance(node, ast.Lambda):
                return self.evaluate(node.body)
            if first_only:
                self.if_first(node, node)
                return ANY
            for mark in node.decorator_list:
                if not function.bare and guesses.FIRST_ONLY.search(ast.unparse(mark)):
                    self.if_first(mark, node)
                    return ANY
            self.run(node.body)
            frame.returns.append(NONE)
        except Left as left:
            may_return = any(how.word == "return" for how in self.maybe_left[earlier:])
            if left.how.word != "return" and not may_return:
                raise
        finally:
            self.at_exit = self.frames.pop().yielded_at
            self.maybe_left[earlier:] = [e for e in self.maybe_left[earlier:] if e.word == "exit"]
        if frame.yielded_at is not None:
            return ANY.plus(own_values.of(frame.returns))
        return functools.reduce(either, frame.returns or [ANY])

    def _decorated(self, function: Function, line: int) -> Function | None:
        """What the script's own decorator puts in the function's place."""
        marks = [] if function.bare else getattr(function.node, "decorator_list", [])
        for mark in marks:
            found = self.find(function.scope, mark.id) if isinstance(mark, ast.Name) else None
            if found and isinstance(found.value, Function):
                bare = Val(Function(function.node, function.scope, bare=True))
                wrapper = self.enter(found.value, [bare], {}, line).value
                if isinstance(wrapper, Function) and wrapper.node is not function.node:
                    return wrapper
        return None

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
            if value is None or value == ANY:
                value = self._annotated(parameter) or self.guess(parameter.arg)
            self.memory.put(self.scope, parameter.arg, value)
        if signature.vararg:
            rest = ANY if "**" in named else Val(tuple(args[len(positional) :]))
            self.store(self.scope, signature.vararg.arg, rest)
        if signature.kwarg:
            self.store(self.scope, signature.kwarg.arg, self.mapping(named))

    def _annotated(self, parameter: ast.arg) -> Val | None:
        if isinstance(parameter.annotation, ast.Name | ast.Attribute):
            path = getattr(self.evaluate(parameter.annotation).value, "name", "")
            if (member := knowledge.function(path)) and member.gives:
                return Val(Instance(member.gives), Tag.GUESS)
        return None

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

    def _environ(self, method: str, args: list[Val], named: Named, line: int) -> Val:
        first = args[0] if args else ANY
        second = args[1] if len(args) > 1 else named.get("default", NONE)
        if method == "update":
            for name, value in (self.items(first) | named).items():
                self.set_variable(name, value, line)
        elif method == "setdefault" and not self.find(self.environ, first.text):
            self.set_variable(first.text, second.plus(Tag.MAYBE), line)
        return self.variable(first.text, second)

    def _standard(self, name: str, args: list[Val], named: Named, line: int) -> Val | None:
        first = self.plain(args[0]) if args else NONE
        match name:
            case "int":
                return Val(UNKNOWN if first.number is None else first.number, first.tags)
            case "str" | "bool":
                convert = str if name == "str" else bool
                return Val(convert(first.value) if first.constant else UNKNOWN, first.tags)
            case "dict" if not args:
                return self.mapping(named)
            case "socketserver.TCPServer" | "http.server.HTTPServer":
                if isinstance(first.value, tuple) and first.value[-1:] == (Val(0),):
                    port = self.fresh()
                    server = {"server_address": port, "server_port": port}
                    return self.mapping(server)
            case "os.getenv":
                return self._environ("get", args, named, line)
            case "functools.partial" if isinstance(function := first.value, Function):
                bound, keywords = (*function.bound, *args[1:]), (*function.named, *named.items())
                return Val(Function(function.node, function.scope, bound, keywords))
        if name in _EXITS:
            raise self.leave("exit" if first.value in (None, 0) else "raise", line)
        if name.startswith(_CHANCE) and not (self.seeded and "random." in name):
            return self.fresh()
        return None

    def _builtin_method(self, owner: Val, name: str, args: list[Val], named: Named) -> Val | None:
        if name == "format" and owner.text:
            return filled(owner, [*args, *named.values()])
        if name == "get" and args and getattr(owner.value, "kind", "") == "dict":
            return self.item(owner, args[0])
        if name == "update" and isinstance(owner.value, Scope):
            for key in self.items(owner):
                self.store(owner.value, key, ANY)
        if name == "add_argument":
            self._add_option(args, named)
        if name in ("parse_args", "parse_known_args"):
            options = Val(self.options)
            return options if name == "parse_args" else Val((options, ANY))
        return None

    def _add_option(self, flags: list[Val], named: Named) -> None:
        flag = named.get("dest") or max(flags, key=lambda flag: len(flag.text), default=ANY)
        name = flag.text.lstrip("-").replace("-", "_")
        default = named.get("default", NONE)
        if default.has(Tag.RANK | Tag.LAUNCHER):
            self.store(self.options, name, default)
        elif not (self.guess(name).has(Tag.RANK) and default.value in (None, 0, -1, False)):
            self.store(
                self.options, name, ANY if default.value is None else default.plus(Tag.DEFAULT)
            )
