"""What a word of sh expands to."""

import re
from collections.abc import Iterable

from tree_sitter import Node

from .operators import calculate
from .scope import BREAK, Scope, is_empty

_NAME = re.compile(r"[A-Za-z_]\w*(\[[@*]\])?")


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


class Words:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def value(self, node: Node | None) -> str:
        """As in an assignment, where nothing is split."""
        return self._expand(node, split=False).replace(BREAK, " ") if node else ""

    def split(self, nodes: Iterable[Node]) -> list[str]:
        """As a command's arguments."""
        return [
            word
            for node in nodes
            for word in self._expand(node, split=True).split(BREAK)
            if word or (node.type in ("string", "raw_string") and "[@]" not in text(node))
        ]

    def _expand(self, node: Node, *, split: bool, quoted: bool = False) -> str:
        source = text(node)
        match node.type:
            case "word" | "number" | "variable_name" if not node.children:
                if source.startswith("~/") and not quoted and _starts_a_word(node):
                    return self._scope.get("HOME") + _unescaped(source[1:], quoted)
                if source.startswith("~") or (split and source in "{}"):
                    return self._scope.computed(source) + source[1:]
                return _unescaped(source, quoted)
            case "raw_string":
                return source if quoted else source[1:-1]
            case "string":
                return self._string(node)
            case "concatenation" | "command_name":
                return "".join(self._expand(c, split=split, quoted=quoted) for c in node.children)
            case "simple_expansion" | "expansion":
                value = self._variable(node, quoted)
                return re.sub(r"[ \t\n]+", BREAK, value) if split else value
            case "arithmetic_expansion" if len(node.named_children) == 1:
                return self._number(node.named_children[0])
        return self._scope.computed(source)

    def _string(self, node: Node) -> str:
        source, done, parts = node.text or b"", 1, []
        for child in node.named_children:
            if child.type != "string_content":
                # The grammar counts the spaces before an expansion as a part of it.
                start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
                parts.append(_unescaped(source[done:start].decode(errors="replace"), True))
                parts.append(self._expand(child, split=False, quoted=True))
                done = child.end_byte - node.start_byte
        return "".join([*parts, _unescaped(source[done:-1].decode(errors="replace"), True)])

    def _variable(self, node: Node, quoted: bool) -> str:
        scope, source = self._scope, text(node).strip()
        subject, *rest = [part for part in node.children[1:] if part.type != "}"] or [node]
        name = text(subject).replace("[*]", "[@]")
        if not _NAME.fullmatch(name) or name in ("RANDOM", "HOSTNAME", "PWD", "SECONDS"):
            return scope.computed(source)
        if not rest:
            return scope.get(name)
        how, value = rest[0].type, scope.values.get(name)
        if how.lstrip(":") == "?":
            return scope.get(name)
        if how.lstrip(":") not in ("-", "=", "+"):
            return scope.computed(source)
        if value is not None and is_empty(value) is None:
            return value
        missing = value is None or (how.startswith(":") and not value)
        if missing == how.endswith("+"):
            return "" if missing else value or ""
        if sum(len(text(part)) for part in node.children) != len(text(node)):
            return scope.computed(source)  # The grammar has dropped spaces.
        other = "".join(self._expand(part, split=False, quoted=quoted) for part in rest[1:])
        if how.endswith("="):
            scope.set(name, other)
        return other

    def _number(self, node: Node) -> str:
        parts = node.named_children
        for changed in re.findall(r"\b([A-Za-z_]\w*)\s*(?:[-+*/%]?=(?!=)|\+\+|--)", text(node)):
            self._scope.set(changed, self._scope.computed(text(node)))
        if node.type == "parenthesized_expression" and len(parts) == 1:
            return self._number(parts[0])
        if node.type == "binary_expression" and len(parts) == 2:
            left, right = map(self._number, parts)
            return calculate(self._scope, left, right, node.children[1].type)
        value = self._scope.get(text(node)) if node.type == "variable_name" else self.value(node)
        return calculate(self._scope, value, "0", "+")


def _unescaped(source: str, quoted: bool) -> str:
    escape = r'\\([$`"\\\n])' if quoted else r"(?s)\\(.)"
    return re.sub(escape, lambda found: found[1].strip("\n"), source)


def _starts_a_word(node: Node) -> bool:
    return not (node.parent and node.parent.type == "concatenation" and node.prev_sibling)
