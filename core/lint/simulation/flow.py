"""Follows branches, loops and exits. A test that cannot be decided is followed both ways."""

import abc
import ast
import re
from collections.abc import Sequence

from .expressions import Expressions
from .memory import Changes
from .operators import facts_of
from .trace import FORWARD, Collective, Exit
from .values import ANY, OWN, UNKNOWN, Scope, Tag, Val

Block = Sequence[ast.stmt]
_MAIN_GUARD = ("__name__ == '__main__'", "'__main__' == __name__")
_JOINS = ("join", "join_uneven_inputs", "no_sync", "no_backward_sync")
_ANY_FAILURE = re.compile(r"\b(?:Exception|BaseException|RuntimeError|OutOfMemoryError)\b")
_BAD_DATA = re.compile(r"(?:Value|Index|OS|IO|Assertion|FloatingPoint|ZeroDivision|Image)Error\b")
"""Errors about the content of a batch. Those about its form are the same on all ranks."""


class Left(Exception):
    """Unwinds to the end of the loop, the function or the script."""

    def __init__(self, how: Exit) -> None:
        self.how = how


class Flow(Expressions):
    @abc.abstractmethod
    def run(self, block: Block) -> None: ...

    @abc.abstractmethod
    def _assign(self, target: ast.expr, value: Val) -> None: ...

    def leave(self, word: str, line: int, *, empty: bool = False) -> Left:
        position = len(self.trace.collectives)
        how = Exit(
            self.at(line), word, self.test, position, self.own, self.facts, empty, self.callers
        )
        self.trace.exits.append(how)
        return Left(how)

    def _if(self, test: ast.expr, body: Block, orelse: Block) -> None:
        if len(self.frames) == 1 and ast.unparse(test) in _MAIN_GUARD:
            self.importing = False
            return self.run(body)
        value = self.plain(self.evaluate(test)).tested
        with self.under(test, value):
            if value.truth is None:
                self.both(body, orelse, test)
            else:
                self.run(body if value.truth else orelse)

    def both(self, one: Block, other: Block, test: ast.expr | None = None) -> None:
        staying: list[Changes] = []
        leaving: list[Exit] = []
        starts, initialised, earlier = [], self.initialised, len(self.maybe_left)
        later: list[Exit] = []
        facts = self.facts
        for block, way in ((one, True), (other, False)):
            self.facts = facts | facts_of(test, way) if test else facts
            starts.append(len(self.trace.collectives))
            initialised, self.initialised = self.initialised, initialised
            with self.memory.aside() as changes:
                try:
                    self.run(block)
                    staying.append(changes)
                except Left as left:
                    leaving.append(left.how)
                    self.frames[-1].changed += [changes] if left.how.word == "return" else []
            later += self.maybe_left[earlier:]
            del self.maybe_left[earlier:]
        self.facts = facts
        self.initialised |= initialised
        if test:
            self.count_once(test, *starts)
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
            if self._was_passed_empty(node.iter):
                return self.run(node.orelse)
            length = self.start_loop(node.target, node.iter)
        elif (goes_on := self.evaluate(node.test).truth) is False:
            return self.run(node.orelse)
        elif goes_on:
            length = ANY.plus(Tag.ENDLESS)
        start, earlier = len(self.trace.collectives), len(self.maybe_left)
        self.loops.append(Val(length.value, length.tags, self.at(node.lineno)))
        try:
            self.run(node.body)
            self._next_round(node, start, length)
        except Left as left:
            words = {how.word for how in (left.how, *self.maybe_left[earlier:])}
            if words.isdisjoint(("break", "continue")):
                raise
            self.maybe_left += [left.how] if left.how.word != "raise" else []
        finally:
            del self.loops[-1:]
            exits = self.maybe_left[earlier:]
            self.maybe_left[earlier:] = [how for how in exits if how.word in ("return", "exit")]
            # Whoever leaves the loop misses the next round's calls, also those above the exit.
            for call in self.trace.collectives[start:]:
                leaving = (how for how in exits if how.word != "continue")
                call.skipped_by |= {how.line: how for how in leaving if how.can_skip(call.facts)}

    def _was_passed_empty(self, source: ast.expr) -> bool:
        """Any other empty list may have been filled unseen."""
        function, name = self.frames[-1].node, getattr(source, "id", "")
        is_parameter = function and any(parameter.arg == name for parameter in function.args.args)
        return bool(is_parameter) and self.scope.names.get(name) == Val(())

    def _next_round(
        self, node: ast.For | ast.AsyncFor | ast.While, start: int, length: Val
    ) -> None:
        """Notice a loop whose end each rank finds by itself."""
        tests = [node.test] if isinstance(node, ast.While) else []
        match node.body[0]:
            case ast.If(test, [*_, ast.Break() | ast.Return()]):
                tests.append(test)
        for test in tests:  # with what this round has assigned
            end = len(self.trace.collectives)
            value = self.evaluate(test)
            del self.trace.collectives[end:]
            if value.truth is None and value.has(OWN & ~Tag.FILES):
                self.decided_since(start, test, value.tags & (OWN | Tag.DECIDED))
        if isinstance(node, ast.While):
            return
        self.uneven_since(start, node.iter, length.tags)
        names = (name.id for name in ast.walk(node.target) if isinstance(name, ast.Name))
        if any((self.find(self.scope, name) or ANY).has(Tag.SHARED) for name in names):
            self.share(node.iter)

    def share(self, node: ast.expr) -> None:
        """A collective has made this the same on all ranks, in place."""
        match node:
            case (
                ast.Call(ast.Attribute(inner)) | ast.Subscript(inner) | ast.Attribute(inner, "data")
            ):
                self.share(inner)
            case ast.Name() | ast.Attribute(ast.Name()):
                self.forget_updates(node)
                value = self.evaluate(node)
                if isinstance(value.value, Scope):
                    for name, item in self.items(value).items():
                        if item.has(OWN):
                            self.store(value.value, name, ANY.plus(Tag.SHARED))
                    self._assign(node, value.minus(OWN))
                elif value.value is UNKNOWN or isinstance(value.value, tuple):
                    self._assign(node, ANY.plus(Tag.SHARED))

    def _forget_changed(self, loop: ast.stmt) -> None:
        """The body is followed once, for any round, so what it changes is not known."""
        assigned = self.simulation.assigned_in
        if loop not in assigned:
            names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
            assigned[loop] = {n.id for n in names if isinstance(n.ctx, ast.Store)}
        self.simulation.spend(len(assigned[loop]))
        for name in assigned[loop]:
            known = self.find(self.scope, name)
            if known and (known.constant or isinstance(known.value, tuple)):
                self.store(self.scope, name, ANY)

    def _with(self, items: list[ast.withitem], body: Block) -> None:
        managers, joining = [], self.joining
        on_exit: list[Collective] = []
        for item in items:
            self.at_exit = None
            managers.append(manager := self.evaluate(item.context_expr))
            if (middle := self.at_exit) is not None:
                on_exit[:0] = self.trace.collectives[middle:]
                del self.trace.collectives[middle:]
            self.special(manager, "__enter__", item.context_expr.lineno)
            if item.optional_vars:
                kept = manager.tags & (Tag.SHARD | Tag.UNEVEN | Tag.DISABLED)
                is_record = getattr(manager.value, "kind", "") == "dict"
                self._assign(item.optional_vars, manager if is_record else ANY.plus(kept))
            # Here, the ranks are free to make different numbers of passes through the model.
            called = getattr(item.context_expr, "func", None)
            self.joining |= getattr(called, "attr", getattr(called, "id", "")).lower() in _JOINS
        try:
            self.run(body)
        finally:
            self.joining = joining
            self.trace.collectives += on_exit
            for manager in reversed(managers):
                self.special(manager, "__exit__", items[0].context_expr.lineno)

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        """A handler is followed only for a failure that one rank can have alone."""
        earlier, start = len(self.maybe_left), len(self.trace.collectives)
        reads, self.reads = self.reads, Tag.NONE
        raised, self.raised = self.raised, []
        try:
            self.catching += bool(node.handlers)
            try:
                self.run(node.body)
            finally:
                self.catching -= bool(node.handlers)
            for handler in node.handlers:
                self._handler(handler, start)
            self.run(node.orelse)
        except Left as left:
            if left.how.word != "raise" or not node.handlers:
                raise
            self.run(node.handlers[0].body)
        finally:
            self.reads |= reads
            self.raised[:0] = raised
            # No exit from the body skips the final block.
            exits, self.maybe_left = self.maybe_left[earlier:], self.maybe_left[:earlier]
            self.run(node.finalbody)
            self.maybe_left += exits

    def _handler(self, handler: ast.ExceptHandler, start: int) -> None:
        caught = ast.unparse(handler.type) if handler.type else "Exception"
        passes = [c for c in self.trace.collectives[start:] if c.name in (FORWARD, "backward")]
        names = caught.strip("()").split(", ")
        taken = [(e, at) for e, at in self.raised if {e, "Exception", "BaseException"} & {*names}]
        self.raised = [error for error in self.raised if error not in taken]
        gives_up = isinstance(handler.body[-1], ast.Continue | ast.Break)
        if "StopIteration" in caught and self.reads & Tag.OPTIONAL:
            cause = ANY.plus(Tag.DATA)
        elif _ANY_FAILURE.search(caught) and (
            self.reads & Tag.DATA or (passes and "Error" in caught)
        ):
            cause = ANY.plus(Tag.FAILURE)
        elif taken:
            cause, passes = ANY.plus(Tag.FAILURE), self.trace.collectives[taken[0][1] :]
        elif gives_up and _BAD_DATA.search(caught) and self.reads & Tag.DATA:
            cause = ANY.plus(Tag.FAILURE)
        else:
            return
        exits = len(self.trace.exits)
        with self.under(handler, cause):
            self.both(handler.body, [])
            last = self.trace.exits[exits:][-1:]
            ends = (
                last
                and last[0].word == "raise"
                and last[0].line == self.at(handler.body[-1].lineno)
            )
            skips = any(how.word in ("continue", "break") for how in self.trace.exits[exits:])
            for call in passes if self.loops and (skips or not ends) else ():
                call.own = call.own or self.own
