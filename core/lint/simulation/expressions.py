"""Works out expressions, as far as the source fixes them."""

import ast

from ..source.folders import Imported
from . import guesses, own_values
from .environment import ENVIRON, Environment
from .operators import arithmetic, compared, dotted, facts_of, joined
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
    either,
)

_FRESH = Tag.FRESH | Tag.IN_CHILD | Tag.ON_IMPORT
_UNLIKE = Tag.UNEVEN | Tag.UNORDERED
_PLAIN = ("int", "str", "bool", "exit", "quit", "SystemExit", "dict", "len")


class Expressions(Environment):
    def evaluate(self, node: ast.expr | None) -> Val:
        self.simulation.spend()
        match node:  # the commonest come first, and without patterns inside, which are slow
            case ast.Name():
                return self._name(node.id)
            case ast.Constant():
                is_huge = isinstance(node.value, int) and abs(node.value) >= 2**63
                return ANY if is_huge else Val(node.value)
            case ast.Call():
                return self.call(node)
            case ast.Attribute():
                found = self.evaluate(node.value)
                known = self.framework_attribute(found, node.attr, node.lineno)
                return known or self.attribute(found, node.attr).plus(self._state(node, found))
            case None:
                return Val(None)
            case ast.Subscript(owner, ast.Slice(lower, upper, step)):
                kept = self.evaluate(owner).tags & (OWN | Tag.SHARD | Tag.SIZE | _FRESH)
                part = own_values.sliced(*map(self.evaluate, (lower, upper, step)))
                if part & Tag.UNEVEN and guesses.is_evened_out(self.at(node.lineno)):
                    part &= ~Tag.UNEVEN
                return ANY.plus(kept | part)
            case ast.Subscript(owner, key):
                return self.item(self.evaluate(owner), self.evaluate(key))
            case ast.BinOp(left, op, right):
                return arithmetic(op, self.evaluate(left), self.evaluate(right))
            case ast.Compare(left, [op], [right]):
                return self._compare(op, self.evaluate(left), self.evaluate(right))
            case ast.UnaryOp(op, operand):
                return _unary(op, self.evaluate(operand))
            case ast.BoolOp(op, operands):
                return self._short_circuit(operands, stop_at=isinstance(op, ast.Or))
            case ast.IfExp():
                return self._choice(node)
            case ast.JoinedStr(parts):
                return joined([self.evaluate(part) for part in parts])
            case ast.FormattedValue(value):
                self.special(shown := self.evaluate(value), "__str__", value.lineno)
                return shown
            case ast.Await(value):
                return self.evaluate(value)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                values = tuple(map(self.evaluate, items))
                return ANY if any(isinstance(i, ast.Starred) for i in items) else Val(values)
            case ast.Dict(keys, items):
                pairs = zip(map(self.evaluate, keys), map(self.evaluate, items), strict=True)
                entries = {key.text: value for key, value in pairs}
                return self.mapping(entries).plus(own_values.of(entries.values()) & OWN)
            case ast.NamedExpr(ast.Name(name), value):
                self.store(self.scope, name, result := self.evaluate(value))
                return result
            case ast.Yield() | ast.YieldFrom():
                tags = own_values.of([self.evaluate(node.value)]) & (OWN | Tag.SHARD)
                frame = self.frames[-1]
                frame.returns.append(ANY.plus(self._collected(tags, frame.loops)))
                if frame.yielded_at is None:
                    frame.yielded_at = len(self.trace.collectives)
                return ANY
            case ast.Lambda():
                return Val(Function(node, self.scope))
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(node)
        children = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
        return ANY.plus(own_values.of(map(self.evaluate, children)) & OWN)

    def _collected(self, tags: Tags, outer_loops: int) -> Tags:
        """The tags of a sequence to which an item with these tags is added here."""
        loops = self.loops[outer_loops:]
        if any(length.has(Tag.ENDLESS) for length in loops):
            return tags
        own = self.own if self.own and self.own.loops > outer_loops else None
        chosen = own and own.value.has(Tag.DATA | Tag.PLACE)
        skips = (how.own for how in self.maybe_left if how.own and how.word == "continue")
        skipped = any(test.loops > outer_loops for test in skips)
        if chosen or skipped or any(length.has(Tag.UNEVEN) for length in loops):
            return tags | Tag.SHARD | Tag.UNEVEN
        return tags

    def _state(self, node: ast.Attribute, owner: Val) -> Tags:
        if not self.partly_updated:
            return Tag.NONE
        names = guesses.METRIC_STATE if owner.value == METRIC else guesses.COUNTS
        differs = names.fullmatch(node.attr) and ast.unparse(node.value) in self.partly_updated
        return Tag.STATE if differs else Tag.NONE

    def _name(self, name: str) -> Val:
        found = self.look_up(self.scope, name)
        if found is None:
            return Val(Imported(name)) if name in _PLAIN else self.guess(name)
        if isinstance(found.value, Imported) and name.isupper():
            guessed = self.guess(name)  # perhaps a constant from a library
            return guessed if guessed.has(Tag.RANK | Tag.WORLD) else found
        return found

    def attribute(self, owner: Val, name: str) -> Val:
        if isinstance(owner.value, Imported):
            return self.resolve(owner.value.below(name))
        while isinstance(owner.value, Instance) and isinstance(owner.value.inner.value, Scope):
            owner = owner.value.inner
        if not isinstance(owner.value, Scope) or not (found := self.find(owner.value, name)):
            return self.guess(name).plus(own_values.attribute(owner, name))
        if isinstance(function := found.value, Function):
            marks = {dotted(mark) for mark in getattr(function.node, "decorator_list", ())}
            is_method = function.scope.kind == "class" and not function.bound
            binds = owner.value.kind == "object" or "classmethod" in marks
            if is_method and binds and "staticmethod" not in marks:
                function = Function(function.node, function.scope, (owner,))
            return self.enter(function, [], {}, 0) if "property" in marks else Val(function)
        if found.value is UNKNOWN and not found.tags:
            return self.guess(name)
        is_placeholder = found.has(Tag.DEFAULT) and found.value in (None, 0, -1, True)
        if is_placeholder and not found.has(Tag.RANK) and self.guess(name).has(Tag.RANK):
            return self.guess(name)
        changeable = owner.value.escaped and not found.has(Tag.RANK)
        return found.plus(Tag.STORED | Tag.DEFAULT if changeable else Tag.STORED)

    def item(self, owner: Val, key: Val, default: Val | None = None) -> Val:
        if owner.value == ENVIRON:
            return self.variable(key.text, default)
        if owner.value == METRIC:
            return owner
        if key.text:
            unknown = ANY.plus(owner.tags & OWN)
            return self.attribute(owner if isinstance(owner.value, Scope) else unknown, key.text)
        if (example := self.example(owner)).value == METRIC:
            return example
        own = own_values.of([owner, key]) & (OWN | Tag.SHARED) | owner.tags & Tag.SIZE
        own &= ~Tag.PLACE  # the part that a rank finds for itself has the form of the others'
        selected = Tag.UNEVEN if key.has(Tag.MASK) and key.has(Tag.DATA) else Tag.NONE
        mine: Tags = Tag.SHARD if key.has(Tag.RANK) else Tag.NONE
        if mine and owner.has(Tag.PARTS):
            mine |= Tag.UNEVEN
        return Val(UNKNOWN, owner.tags & _FRESH | own | selected | mine)

    def mapping(self, items: dict[str, Val]) -> Val:
        scope = Scope(kind="dict")
        for name, value in items.items():
            self.store(scope, name, value)
        return Val(scope)

    def items(self, mapping: Val) -> dict[str, Val]:
        return dict(mapping.value.names) if isinstance(mapping.value, Scope) else {}

    def _compare(self, op: ast.cmpop, left: Val, right: Val) -> Val:
        if right.value == ENVIRON and isinstance(op, ast.In | ast.NotIn):
            written = self.find(self.environ, left.text)
            sure = written and not written.has(Tag.MAYBE)
            return Val(isinstance(op, ast.In)) if sure else ANY
        left, right = self.plain(left), self.plain(right)
        for rank, other, above in (
            (left, right, ast.Gt | ast.LtE),
            (right, left, ast.Lt | ast.GtE),
        ):
            if rank.has(Tag.GLOBAL | Tag.LOCAL) and rank.number in (self.rank, self.local):
                for item in other.value if isinstance(other.value, tuple) else [other]:
                    self.named_ranks.add((item.fixed or 0) + isinstance(op, above))
        return compared(op, left, right)

    def plain(self, value: Val) -> Val:
        """Something like `utils.rank`, which was taken for part of a module, as a value."""
        if isinstance(value.value, Imported):
            return self.guess(value.value.name.rpartition(".")[2])
        return value

    def _short_circuit(self, operands: list[ast.expr], *, stop_at: bool) -> Val:
        first = self.evaluate(operands[0])
        if first.truth is stop_at or len(operands) == 1:
            return first
        first = first.tested
        with self.under(operands[0], first):
            rest = self._short_circuit(operands[1:], stop_at=stop_at).tested
        if first.truth is not None:
            ranked = first.tags & (Tag.RANK | Tag.GUESS)
            return rest.plus(ranked) if rest.truth is not None else Val(UNKNOWN, rest.tags | ranked)
        if rest.truth is stop_at and isinstance(rest.value, bool):
            return rest
        return Val(UNKNOWN, first.tags | rest.tags | Tag.MAYBE)

    def _choice(self, node: ast.IfExp) -> Val:
        test = self.evaluate(node.test).tested
        with self.under(node.test, test):
            if test.truth is None:
                start, facts = len(self.trace.collectives), self.facts
                one = self.evaluate(node.body)
                middle, self.facts = len(self.trace.collectives), facts | facts_of(node.test, False)
                other, self.facts = self.evaluate(node.orelse), facts
                self.count_once(node, start, middle)
                return self.decided(either(one, other))
            chosen = self.evaluate(node.body if test.truth else node.orelse)
            return chosen.plus(Tag.BRANCH if self.tests else Tag.NONE)

    def _comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
    ) -> Val:
        outer, start = len(self.loops), len(self.trace.collectives)
        with self.memory.aside():
            for clause in node.generators:
                length = self.start_loop(clause.target, clause.iter)
                chosen = own_values.of(map(self.evaluate, clause.ifs)) & (Tag.DATA | Tag.PLACE)
                self.loops.append(length.plus(Tag.UNEVEN) if chosen else length)
                start = len(self.trace.collectives)
            item = self.evaluate(node.value if isinstance(node, ast.DictComp) else node.elt)
            tags = self._collected(own_values.of([item]) & OWN, outer)
            self.uneven_since(start, node.generators[0].iter, own_values.of(self.loops[outer:]))
            del self.loops[outer:]
        return item if item.value == METRIC else ANY.plus(tags)

    def start_loop(self, target: ast.expr, source: ast.expr) -> Val:
        """Bind a loop's variables, and return its length."""
        item: Tags = Tag.COUNTER
        match source, target:
            case ast.Call(ast.Name("enumerate"), [inner, *_]), ast.Tuple([ast.Name(index), rest]):
                self.store(self.scope, index, ANY.plus(item))
                return self.start_loop(rest, inner)
            case ast.Call(ast.Name("zip"), sources), ast.Tuple(parts) if len(sources) == len(parts):
                lengths = map(self.start_loop, parts, sources)
                return Val((ANY,), own_values.of(lengths) & _UNLIKE)
            case ast.Call(ast.Name("range"), [stop] | [ast.Constant(0), stop]), _:
                length = self.evaluate(stop)
                uneven = own_values.result("", "range", ANY, [length], seeded=True) & Tag.UNEVEN
                length = length.minus(Tag.UNEVEN).plus(uneven)
            case ast.Call(ast.Name("range"), [first, stop]), _:
                bounds = self.evaluate(first), self.evaluate(stop)
                uneven = own_values.result("", "range", ANY, list(bounds), seeded=True)
                length = Val(bounds, uneven & Tag.UNEVEN)
            case _:
                items = self.contents(self.evaluate(source), source.lineno)
                self.iterate(items, source.lineno)
                size = Val(0) if items.value == () else ANY
                length = Val((size.plus(items.tags & Tag.BRANCH),), items.tags & _UNLIKE)
                last = target.elts[-1] if isinstance(target, ast.Tuple) and target.elts else target
                if (example := self.example(items)) != ANY and isinstance(last, ast.Name):
                    self.store(self.scope, last.id, example)
                    target = ast.Tuple(getattr(target, "elts", [])[:-1])
                item |= items.tags & OWN
                training = self.wrapped and not self.evaluating
                if items.has(Tag.SHARD) or (training and guesses.is_training_data(source)):
                    item |= Tag.DATA | (Tag.OPTIONAL if isinstance(target, ast.Name) else Tag.NONE)
        for node in ast.walk(target):
            if isinstance(node, ast.Name):
                counts = node in getattr(target, "elts", ())[:1] and guesses.INDEX.fullmatch(
                    node.id
                )
                self.store(self.scope, node.id, ANY.plus(Tag.COUNTER if counts else item))
        return length

    def example(self, container: Val) -> Val:
        """The first item stands for all, if it is an object or a function."""
        if container.value == METRIC:
            return container  # a collection of them
        is_dict = getattr(container.value, "kind", "") == "dict"
        items = tuple(self.items(container).values()) if is_dict else container.value
        first = items[0] if isinstance(items, tuple) and items else ANY
        return first if isinstance(first.value, Instance | Function | Scope) else ANY

    def special(self, owner: Val, name: str, line: int) -> None:
        if isinstance(method := self.attribute(owner, name).value, Function):
            self.enter(method, [], {}, line)

    def contents(self, value: Val, line: int) -> Val:
        """One of the project's datasets stands for what it yields."""
        if not (isinstance(value.value, Scope) and value.value.kind == "object"):
            return value
        if isinstance(method := self.attribute(value, "__iter__").value, Function):
            return self.enter(method, [], {}, line)
        method = self.attribute(value, "__len__").value
        uneven = isinstance(method, Function) and self.enter(method, [], {}, line).has(Tag.DATA)
        return value.plus(Tag.SHARD | Tag.UNEVEN) if uneven else value


def _unary(op: ast.unaryop, operand: Val) -> Val:
    if isinstance(op, ast.Not) and operand.constant:
        return Val(not operand.value, operand.tags)
    if isinstance(op, ast.USub) and isinstance(operand.value, int):
        return Val(-operand.value, operand.tags)
    return Val(UNKNOWN, operand.tags)
