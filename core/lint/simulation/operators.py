"""Arithmetic, comparisons and string building on partly known values."""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from .trace import Facts
from .values import GAP, OWN, SAMPLE, UNKNOWN, Tag, Tags, Val

_MAX_TEXT = 400
_MAX_NUMBER = 10**9
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_PLACEHOLDER = re.compile(r"%[sdi]|\{\w*(?::d)?\}")


def dotted(node: ast.expr) -> str:
    """As `ast.unparse`, but many times faster for names."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ast.unparse(node)


def facts_of(test: ast.expr, way: bool) -> Facts:
    """What is known on the path where a test comes out this way."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return facts_of(operand, not way)
        case ast.BoolOp(op, operands) if isinstance(op, ast.And) is way:
            return frozenset().union(*(facts_of(operand, way) for operand in operands))
        case ast.Name() | ast.Attribute():
            return frozenset({(dotted(test), way)})
    return frozenset()


def arithmetic(op: ast.operator, left: Val, right: Val) -> Val:
    if isinstance(left.value, str) and isinstance(op, ast.Mod):
        return filled(left, right.value if isinstance(right.value, tuple) else (right,))
    if isinstance(op, ast.Add) and (isinstance(left.value, str) or isinstance(right.value, str)):
        return joined((left, right))
    tags = (left.tags | right.tags) & ~Tag.PRESENT
    if any(side.has(OWN) and not side.has(Tag.SIZE) for side in (left, right)):
        tags &= ~Tag.SIZE
    if isinstance(op, ast.Mult):
        tags |= Tag.SCALED
    if isinstance(op, ast.Mod) and left.has(Tag.GLOBAL) and not right.has(Tag.WORLD):
        tags = tags & ~(Tag.GLOBAL | Tag.OFFSET) | Tag.LOCAL
    if isinstance(op, ast.Add) and tags & (Tag.RANK | Tag.COUNTER):
        tags |= Tag.OFFSET
        for index, base in ((left, right), (right, left)):
            if index.has(Tag.LOCAL) and base.value is UNKNOWN:
                return Val(index.value, tags)  # as on the first machine
    if type(op) in _ARITHMETIC and isinstance(left.value, int) and isinstance(right.value, int):
        divides = isinstance(op, ast.FloorDiv | ast.Mod)
        if (right.value or not divides) and max(abs(left.value), abs(right.value)) < _MAX_NUMBER:
            return Val(_ARITHMETIC[type(op)](left.value, right.value), tags)
    return Val(UNKNOWN, tags)


def compared(op: ast.cmpop, left: Val, right: Val) -> Val:
    if right.value is None and left.has(Tag.FILLED):
        return Val()
    tags, other = (left.tags | right.tags) & ~Tag.PRESENT, right.value
    if tags & OWN:
        tags = tags & ~(OWN | Tag.SIZE) | _own_comparison(op, left, right)
    for rank, unknown in ((left, right), (right, left)):
        is_number = rank.has(Tag.GLOBAL) and rank.constant and not rank.has(Tag.GUESS)
        if is_number and unknown.value is UNKNOWN and not unknown.has(Tag.RANK):
            by_name = isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn)
            tags |= Tag.PLACE if by_name else Tag.NONE
    if isinstance(other, tuple) and isinstance(op, ast.In | ast.NotIn):
        if not other or not all(item.constant for item in other):
            return Val(UNKNOWN, tags)
        other = tuple(item.value for item in other)
    elif not right.constant:
        return Val(UNKNOWN, tags)
    if not left.constant or tags & Tag.PARTIAL:
        return Val(UNKNOWN, tags)
    try:
        result = _COMPARISONS[type(op)](left.value, other)
    except TypeError:
        return Val(UNKNOWN, tags)
    if left.has(Tag.WORLD) and not left.has(Tag.RANK) and right.fixed == 1:
        return Val(result)  # the job is taken to have several processes
    return Val(result, tags)


def _own_comparison(op: ast.cmpop, left: Val, right: Val) -> Tags:
    """Tests of a batch's form come out the same on all ranks, and tests of its content do not."""
    tags = left.tags | right.tags
    if right.value is None:
        differs = bool(tags & (Tag.OPTIONAL | Tag.DECIDED))
    elif tags & Tag.SIZE:
        differs = right.value == 0 or (right.value == 1 and isinstance(op, ast.Lt | ast.GtE))
    elif isinstance(op, ast.In | ast.NotIn):
        differs = left.has(OWN | Tag.COUNTER) or left.number is not None
    else:
        differs = True
    return tags & OWN | Tag.MASK if differs else Tag.NONE


def joined(parts: Iterable[Val]) -> Val:
    text = ""
    tags: Tags = Tag.NONE
    for part in parts:
        sure = part.constant and (part.has(Tag.RANK) or not part.has(SAMPLE))
        text += str(part.value) if sure else GAP
        tags |= part.tags if sure else part.tags & ~SAMPLE | Tag.PARTIAL
        if part.has(Tag.FRESH):
            tags |= part.tags & Tag.MAYBE
    return Val(text if len(text) <= _MAX_TEXT else UNKNOWN, tags)


def filled(template: Val, values: Iterable[Val]) -> Val:
    """`%` and `format`, with the values in order."""
    first, *rest = _PLACEHOLDER.split(template.text)
    parts, remaining = [Val(first, template.tags)], iter(values)
    for literal in rest:
        parts += [next(remaining, Val()), Val(literal)]
    return joined(parts)
