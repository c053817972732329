"""Follows branches, loops and exits. A test that cannot be decided is followed both ways."""

import abc
import ast
from collections.abc import Sequence

from .expressions import Expressions
from .process import Memory
from .trace import Collective, Exit
from .values import ANY, Function, Val

Block = Sequence[ast.stmt]
_MAIN_GUARD = ("__name__ == '__main__'", "'__main__' == __name__")


class Left(Exception):
    """Unwinds to the end of the loop, the function or the script."""

    def __init__(self, how: Exit) -> None:
        self.how = how


class Flow(Expressions):
    @abc.abstractmethod
    def run(self, block: Block) -> None: ...

    @abc.abstractmethod
    def _assign(self, target: ast.expr, value: Val) -> None: ...

    def leave(self, word: str, line: int) -> Left:
        how = Exit(line, word, self.test, len(self.trace.collectives))
        self.trace.exits.append(how)
        return Left(how)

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
            words = {how.word for how in (left.how, *self.maybe_left[earlier:])}
            if words.isdisjoint(("break", "continue")):
                raise
            self.maybe_left += [left.how] if left.how.word != "raise" else []
        finally:
            self.loops.pop()
            exits = self.maybe_left[earlier:]
            self.maybe_left[earlier:] = [how for how in exits if how.word in ("return", "exit")]
            # Whoever leaves the loop misses the next round's calls, also those above the exit.
            for call in self.trace.collectives[start:]:
                call.skipped_by |= {how.line: how for how in exits if how.word != "continue"}

    def _forget_changed(self, loop: ast.stmt) -> None:
        """The body is followed once, for any round, so what it changes is not known."""
        if loop not in self.assigned_in:
            names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
            self.assigned_in[loop] = {n.id for n in names if isinstance(n.ctx, ast.Store)}
        self.budget.spend(len(self.assigned_in[loop]))
        for name in self.assigned_in[loop]:
            known = self.find(self.scope, name)
            if known and (known.constant or isinstance(known.value, tuple)):
                self.store(self.scope, name, ANY)

    def _with(self, items: list[ast.withitem], body: Block) -> None:
        managers, joining = [], self.joining
        on_exit: list[Collective] = []
        for item in items:
            self.finished = self.frames[0]
            managers.append(manager := self.evaluate(item.context_expr))
            if (middle := self.finished.yielded_at) is not None:
                on_exit[:0] = self.trace.collectives[middle:]
                del self.trace.collectives[middle:]
            self._special(manager, "__enter__", item.context_expr.lineno)
            if item.optional_vars:
                is_record = getattr(manager.value, "kind", "") == "dict"
                self._assign(item.optional_vars, manager if is_record else ANY)
            # Under DDP's join, ranks are meant to make different numbers of calls.
            called = getattr(item.context_expr, "func", None)
            self.joining |= getattr(called, "attr", getattr(called, "id", "")).lower() == "join"
        try:
            self.run(body)
        finally:
            self.joining = joining
            self.trace.collectives += on_exit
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
