"""Follows a PowerShell script, statement by statement."""

import re
from collections.abc import Sequence

import tree_sitter_powershell
from tree_sitter import Language, Node, Parser

from .jobs import note_command
from .operators import calculate, compare
from .scope import BREAK, Scope, integer, is_empty, is_known, negated, nothing

_LANGUAGE = Language(tree_sitter_powershell.language())
_VARIABLE = r"\$\{[^}]*\}|\$\w+(?::\w+)?"
_IN_A_STRING = re.compile(rf'`(.)|""|\$\(({_VARIABLE})\)|({_VARIABLE})|\$\(.*', re.S)
_FLAG_WITH_VALUE = re.compile(rb"(?<=\s)(--[\w-]+)=")
_DRIVE = re.compile(r"env:\\?(\S+)", re.I)


class _Number(str):
    """`+` adds to a number, and joins to a string."""


def read(source: str, scope: Scope) -> None:
    data = source.encode(errors="replace")
    # The grammar fails on --flag=value. Text is taken from the source, so strings keep theirs.
    tree = Parser(_LANGUAGE).parse(_FLAG_WITH_VALUE.sub(rb"\1 ", data))
    if source.strip():  # For the grammar, an empty script is an error.
        _Script(data, scope).run(tree.root_node)


def _key(variable: str) -> str:
    name = variable.lstrip("$@").strip("{}").upper()
    name = re.sub("^(SCRIPT|GLOBAL):", "", name)
    return name[4:] if name.startswith("ENV:") else f"${name}"


def _as_text(value: str) -> str:
    return " ".join(value.rstrip(BREAK).split(BREAK))


def _inner(node: Node) -> Node:
    """Without the many levels that the grammar puts round an expression."""
    whole = ("variable", "string_literal", "command", "flow_control_statement", "script_parameter")
    while node.child_count == 1 and node.type not in whole and not node.is_error:
        node = node.children[0]
    return node


class _Script:
    def __init__(self, source: bytes, scope: Scope) -> None:
        self._source, self._scope = source, scope
        self._functions: dict[str, Node] = {}

    def run(self, node: Node) -> None:
        scope, node = self._scope, _inner(node)
        if scope.ended or not node.is_named:
            return
        scope.at(node.start_point[0] + 1)
        source, parts = self._text(node), node.named_children
        if node.is_error or (node.has_error and node.type not in ("program", "statement_list")):
            line = self._source.split(b"\n")[scope.line - 1].decode(errors="replace")
            raise scope.refusal(f"cannot read {line[:80]!r}")
        match node.type:
            case "assignment_expression":
                self._assign(self._text(parts[0]), self._text(parts[1]), parts[2])
            case "command":
                self._command(node)
            case "if_statement":
                self._if(parts)
            case "function_statement":
                self._functions[self._text(parts[0]).lower()] = node
            case "script_parameter":
                name = next(self._text(part) for part in parts if part.type == "variable")
                self._set(name, scope.unknown(f"{name} is an argument of the script"))
            case "invokation_expression" if "setenvironmentvariable" in source.lower():
                self._set_by_method(node)
            case "flow_control_statement":
                if not source.lower().startswith(("exit", "throw")):
                    raise scope.refusal(f"cannot follow {source[:80]!r}")
                scope.ended = True
            case kind if kind.endswith(("crement_expression", "foreach_statement")):
                self._set(re.findall(_VARIABLE, source)[0], scope.computed(source))
                scope.repeat(lambda: self._all(parts))
            case "for_statement" | "while_statement" | "do_statement" | "script_block_expression":
                scope.repeat(lambda: self._all(parts))
            case "switch_clause" | "catch_clause" | "trap_statement":
                scope.any_of(lambda: self._all(parts), nothing)
            case "pipeline" if "||" in map(self._text, parts):
                self.run(parts[0])
                scope.any_of(lambda: self._all(parts[1:]), nothing)
            case _:
                self._all(parts)

    def _all(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self.run(node)

    def _if(self, parts: Sequence[Node]) -> None:
        parts = [part for part in parts if part.type != "comment"]
        if parts and parts[0].type.startswith("else"):
            self._if([*parts[0].named_children, *parts[1:]])
        elif len(parts) < 2:
            self._all(parts)
        else:
            truth = self._truth(parts[0])
            self._scope.choose(truth, lambda: self.run(parts[1]), lambda: self._if(parts[2:]))

    def _truth(self, node: Node) -> bool | None:
        node = _inner(node)
        match node.type, [self._text(part).lower() for part in node.children]:
            case "variable", _ if not (name := _key(self._text(node))).startswith("$"):
                return negated(is_empty(self._scope.values.get(name, "")))
            case "expression_with_unary_operator", ["-not" | "!", _]:
                return negated(self._truth(node.children[1]))
            case "comparison_expression", [_, "-eq" | "-ne" as sign, _]:
                left, right = map(self._value, node.children[::2])
                if is_known(left, right) and left and right and BREAK not in left:
                    if isinstance(left, _Number):
                        return compare(left, right, sign)
                    return (left.lower() == right.lower()) == (sign == "-eq")
        return None

    def _assign(self, target: str, sign: str, source: Node) -> None:
        value = self._value(source)
        if sign == "+=":
            value = self._sum(self._get(target), value, "+")
        typed = re.fullmatch(rf"(?:\[(int|string)\]\s*)?({_VARIABLE})", target, re.I)
        if not typed or sign not in ("=", "+="):
            for name in re.findall(_VARIABLE, target):
                self._set(name, self._scope.computed(f"{target} {sign}"))
        else:
            self._set(typed[2], self._cast(typed[1] or "", value))

    def _set(self, variable: str, value: str) -> None:
        if (name := _key(variable)).startswith("$"):
            self._scope.set(name, value)
        else:  # On Windows, an empty variable does not exist.
            self._scope.set(name, _as_text(value) or None, export=True)

    def _get(self, variable: str) -> str:
        return "" if _key(variable) == "$NULL" else self._scope.get(_key(variable), variable)

    def _cast(self, kind: str, value: str) -> str:
        if kind.lower() == "int":
            return _Number(calculate(self._scope, value, "0", "+"))
        return _as_text(value) if kind else value

    def _sum(self, left: str, right: str, sign: str) -> str:
        if isinstance(left, _Number):
            return _Number(calculate(self._scope, left, right, sign))
        if sign == "+":
            return left + BREAK * (BREAK in left) + right
        return self._scope.computed(f"{left} {sign} {right}")

    def _value(self, node: Node) -> str:
        node = _inner(node)
        source, parts = self._text(node), node.named_children
        match node.type:
            case "variable":
                return self._get(source)
            case "decimal_integer_literal" if integer(source) is not None:
                return _Number(source)
            case "string_literal" if source.startswith("'"):
                return source[1:-1].replace("''", "'")
            case "string_literal" if source.startswith('"'):
                return self._interpolated(source[1:-1])
            case "parenthesized_expression" | "sub_expression" if len(parts) == 1:
                return self._value(parts[0])
            case "array_expression" | "array_literal_expression":
                items = (self._value(part) for part in parts if part.type != "comment")
                return BREAK.join(items) + BREAK * (node.type == "array_expression")
            case "additive_expression" | "multiplicative_expression" if len(parts) == 2:
                left, right = map(self._value, parts)
                return self._sum(left, right, self._text(node.children[1]))
            case "cast_expression" if re.match(r"\[(int|string)\]", source, re.I):
                return self._cast(self._text(parts[0])[1:-1], self._value(parts[1]))
        return self._scope.computed(source)

    def _interpolated(self, source: str) -> str:
        def part(found: re.Match[str]) -> str:
            if variable := found[2] or found[3]:
                return _as_text(self._get(variable))
            literal = found[0] == '""' or (found[1] and not found[1].isalnum())
            return found[0][1] if literal else self._scope.computed(found[0])

        return _IN_A_STRING.sub(part, source)

    def _command(self, node: Node) -> None:
        scope, words = self._scope, self._words(node)
        name, source = "".join(words[:1]).lower(), self._text(node)
        variables = [found[1] for word in words if (found := _DRIVE.fullmatch(word))]
        values = [w for w in words[1:] if not (_DRIVE.fullmatch(w) or re.match("-[A-Za-z]", w))]
        if name in self._functions:
            before = scope.values.copy()
            self._all(self._functions[name].named_children[1:])
            for own in scope.values.differences(before):
                if own.startswith("$") and own in scope.values:
                    scope.set(own, scope.computed(source))
        elif variables and name in ("remove-item", "rm", "del", "set-item", "new-item"):
            for variable in variables:
                if not variable.isidentifier():
                    raise scope.refusal(f"cannot read {source[:80]!r}")
                sets = name in ("set-item", "new-item")
                self._set(f"$env:{variable}", "".join(values[:1]) if sets else "")
        elif re.match(r"(?i)\.\s|iex|invoke-expression|set-variable", source):
            if not re.search("(?i)activate|conda", source):
                raise scope.refusal(f"{source[:80]} may set any variable")
        else:
            note_command(scope, words, {})
            self._all(node.named_children[1:])

    def _words(self, command: Node) -> list[str]:
        groups: list[list[Node]] = [command.children_by_field_name("command_name"), []]
        for elements in command.children_by_field_name("command_elements"):
            for part in elements.named_children:
                if part.type == "command_argument_sep" and ":" not in self._text(part):
                    groups.append([])
                elif part.type not in ("redirection", "comment"):
                    groups[-1].append(part)
        return [
            word for group in groups if group for word in self._word(group).split(BREAK) if word
        ]

    def _word(self, group: Sequence[Node]) -> str:
        source = self._source[group[0].start_byte : group[-1].end_byte].decode(errors="replace")
        if len(group) == 1 and source.startswith(("'", '"', "(", "$(", "@")):
            return self._value(group[0])
        if re.fullmatch(_VARIABLE, source):
            return self._get(source)
        if re.search(r"[\"'(,[]", source) or re.match(rf"({_VARIABLE})\.", source):
            return self._scope.computed(source)
        return self._interpolated(source)

    def _set_by_method(self, node: Node) -> None:
        listed = node.named_children[-1].named_children
        arguments = [self._value(part) for group in listed for part in group.named_children]
        if len(arguments) < 2:
            raise self._scope.refusal(f"cannot read {self._text(node)[:80]!r}")
        self._scope.require_known("which variables are set", arguments[0])
        if len(arguments) == 2 or "process" in self._text(node.named_children[-1]).lower():
            self._set(f"$env:{arguments[0]}", arguments[1])

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace").strip()
