"""Follows statements. A test that cannot be decided is followed both ways."""

import ast
from collections.abc import Sequence

from .expressions import ENVIRON, Expressions
from .operators import arithmetic
from .process import Frame, Memory
from .trace import Exit
from .values import ANY, UNKNOWN, Function, Imported, Scope, Tag, Val

Block = Sequence[ast.stmt]
_MAIN_GUARD = ("__name__ == '__main__'", "'__main__' == __name__")


class Left(Exception):
    """Unwinds to the end of the loop, the function or the script."""

    def __init__(self, how: Exit) -> None:
        self.how = how


class Statements(Expressions):
    def run(self, block: Block) -> None:
        for statement in block:
            self.budget.spend()
            self._statement(statement)

    def leave(self, word: str, line: int) -> Left:
        how = Exit(line, word, self.test, len(self.trace.collectives))
        self.trace.exits.append(how)
        return Left(how)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.evaluate(value))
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
                self.frames[-1].returns.append(self.evaluate(value))
                raise self.leave("return", node.lineno)
            case ast.Break() | ast.Continue() | ast.Raise():
                raise self.leave(type(node).__name__.lower(), node.lineno)
            case ast.Global(names) | ast.Nonlocal(names):
                self.scope.outer.update(names)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                self.defined[node] = Function(node, self.scope)
                self.store(self.scope, name, Val(self.defined[node]))
            case ast.ClassDef():
                self._class(node)
            case ast.Import(aliases):
                for alias in aliases:
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    self.store(self.scope, alias.asname or name, Val(Imported(name)))
            case ast.ImportFrom(module, aliases, level):
                for alias in aliases:
                    imported = Imported(f"{'.' * level}{module or ''}.{alias.name}")
                    self.store(self.scope, alias.asname or alias.name, Val(imported))

    def _assign(self, target: ast.expr, value: Val) -> None:
        match target:
            case ast.Name(name):
                unknown = value.value is UNKNOWN and not value.tags and "rank" in name.lower()
                self.store(self.scope, name, self.guess(name) if unknown else value)
            case ast.Tuple(targets) | ast.List(targets):
                values = value.value if isinstance(value.value, tuple) else ()
                if len(values) != len(targets):
                    values = (self.item(value, ANY),) * len(targets)
                for part, item in zip(targets, values, strict=True):
                    self._assign(part, item)
            case ast.Attribute(owner, name):
                self._assign_in(owner, name, value)
            case ast.Subscript(owner, key):
                self._assign_in(owner, self.evaluate(key).text, value)

    def _assign_in(self, node: ast.expr, name: str, value: Val) -> None:
        owner = self.evaluate(node).value
        if owner == ENVIRON:
            return self.set_variable(name, value, node.lineno)
        if owner is UNKNOWN and isinstance(node, ast.Name):
            self.store(self.scope, node.id, Val(owner := Scope(kind="object")))
        if isinstance(owner, Scope):
            self.store(owner, name, value.minus(Tag.ON_IMPORT))

    def _class(self, node: ast.ClassDef) -> None:
        # Methods look names up around the class, and objects look them up in it and its base.
        body = Scope(self.scope, "class")
        self.frames.append(Frame(body))
        with self.aside() as members:
            try:
                self.run(node.body)
            finally:
                self.frames.pop()
        bases = (self.evaluate(base).value for base in node.bases)
        made = Scope(next((base for base in bases if isinstance(base, Scope)), None), "type")
        for (_, name), value in members.items():
            self.store(made, name, value.plus(Tag.DEFAULT) if node.decorator_list else value)
        self.store(self.scope, node.name, Val(made))
        for function in (value.value for value in members.values()):
            if isinstance(function, Function) and function.scope is body:
                this = Val(Scope(made, "object"))
                self.defined[function.node] = Function(function.node, body, (this,))

    def _if(self, test: ast.expr, body: Block, orelse: Block) -> None:
        if len(self.frames) == 1 and ast.unparse(test) in _MAIN_GUARD:
            self.importing = False
            return self.run(body)
        value = self.plain(self.evaluate(test))
        with self.under(test, value):
            if value.truth is None:
                self._both(body, orelse)
            else:
                self.run(body if value.truth else orelse)

    def _both(self, one: Block, other: Block) -> None:
        staying: list[Memory] = []
        leaving: list[Exit] = []
        starts, initialised, earlier = [], self.initialised, len(self.maybe_left)
        later: list[Exit] = []
        for block in (one, other):
            starts.append(len(self.trace.collectives))
            initialised, self.initialised = self.initialised, initialised
            with self.aside() as changes:
                try:
                    self.run(block)
                    staying.append(changes)
                except Left as left:
                    leaving.append(left.how)
            later += self.maybe_left[earlier:]
            del self.maybe_left[earlier:]
        self.initialised |= initialised
        self.count_once(*starts)
        leaving.sort(key=lambda how: how.word != "raise")
        certain = None if staying else leaving.pop()
        self.maybe_left += later + [how for how in leaving if how.word != "raise"]
        if certain:
            raise Left(certain)
        self.merge(staying[0], staying[-1])

    def _match(self, subject: ast.expr, cases: list[ast.match_case]) -> None:
        chain: list[ast.stmt] = []
        for case in reversed(cases):
            test: ast.expr = ast.Name("")
            match case.pattern:
                case ast.MatchValue(value) if not case.guard:
                    test = ast.Compare(subject, [ast.Eq()], [value])
                case ast.MatchAs(None) if not case.guard:
                    test = ast.Compare(subject, [ast.Eq()], [subject])
            chain = [ast.If(ast.copy_location(test, case.pattern), case.body, chain)]
        self.run(chain)

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        self._forget_changed(node)
        length = ANY
        if not isinstance(node, ast.While):
            length = self.start_loop(node.target, node.iter)
        elif self.evaluate(node.test).truth is False:
            return self.run(node.orelse)
        start, earlier = len(self.trace.collectives), len(self.maybe_left)
        self.loops.append(length)
        try:
            self.run(node.body)
        except Left as left:
            if left.how.word not in ("break", "continue"):
                raise
            self.maybe_left.append(left.how)
        finally:
            self.loops.pop()
            exits = self.maybe_left[earlier:]
            self.maybe_left[earlier:] = [how for how in exits if how.word in ("return", "exit")]
            # Whoever leaves the loop misses the next round's calls, also those above the exit.
            for call in self.trace.collectives[start:]:
                call.skipped_by |= {how.line: how for how in exits if how.word != "continue"}

    def _forget_changed(self, loop: ast.stmt) -> None:
        """The body is followed once, for any round, so what it changes is not known."""
        for node in ast.walk(loop):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.budget.spend()
                known = self.find(self.scope, node.id)
                if known and (known.constant or isinstance(known.value, tuple)):
                    self.store(self.scope, node.id, ANY)

    def _with(self, items: list[ast.withitem], body: Block) -> None:
        managers, joining = [], self.joining
        for item in items:
            managers.append(manager := self.evaluate(item.context_expr))
            self._special(manager, "__enter__", item.context_expr.lineno)
            if item.optional_vars:
                self._assign(item.optional_vars, ANY)
            # Under DDP's join, ranks are meant to make different numbers of calls.
            called = getattr(item.context_expr, "func", None)
            self.joining |= getattr(called, "attr", getattr(called, "id", "")).lower() == "join"
        try:
            self.run(body)
        finally:
            self.joining = joining
            for manager in reversed(managers):
                self._special(manager, "__exit__", items[0].context_expr.lineno)

    def _special(self, owner: Val, name: str, line: int) -> None:
        if isinstance(method := self.attribute(owner, name).value, Function):
            self.enter(method, [], {}, line)

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        """Handlers are for failures, so only the path without one is followed."""
        earlier = len(self.maybe_left)
        try:
            self.run([*node.body, *node.orelse])
        except Left as left:
            if left.how.word != "raise" or not node.handlers:
                raise
            self.run(node.handlers[0].body)
        finally:
            # No exit from the body skips the final block.
            exits, self.maybe_left = self.maybe_left[earlier:], self.maybe_left[:earlier]
            self.run(node.finalbody)
            self.maybe_left += exits
