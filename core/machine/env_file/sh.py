"""Follows a sh or bash script, statement by statement."""

import itertools
import re
from collections.abc import Sequence
from functools import partial

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from ...base.errors import BadInput
from . import sh_set_up
from .jobs import note_command
from .operators import compare
from .scope import BREAK, Scope, is_empty, is_known, load, matters, negated, nothing
from .sh_words import Words, text
from .table import Table

_LANGUAGE = Language(tree_sitter_bash.language())
_SUCCEED = {":", "true", "cd", "pushd", "echo", "printf", "mkdir", "conda", "set", "source", "."}
_SETS_ITS_ARGUMENTS = {"read", "let", "mapfile", "readarray", "getopts"}
_BARE_VARIABLE = re.compile(rb"\$([A-Za-z_]\w*|\d)")
_MAX_REPAIRS = 10
_ALL_EXPORT = "set -a"


def read(source: str, scope: Scope) -> None:
    _Script(scope).run(_parse(source))


def expand(value: str, scope: Scope) -> str:
    """As between double quotes."""
    root = _parse('x="{}"'.format(re.sub(r'["\\]', r"\\\g<0>", value)))
    if root.has_error or root.children[0].type != "variable_assignment":
        return scope.computed(value)
    return Words(scope).value(root.children[0].child_by_field_name("value"))


def _parse(source: str) -> Node:
    """The grammar loses the second $ of `$A/$B/$C`, so such a variable is given braces."""
    data = source.encode(errors="replace")
    for _ in range(_MAX_REPAIRS):
        root = Parser(_LANGUAGE).parse(data).root_node
        before, data = data, _BARE_VARIABLE.sub(partial(_braced_if_lost, root), data)
        if data == before:
            break
    return root


def _braced_if_lost(root: Node, variable: re.Match[bytes]) -> bytes:
    sign = root.descendant_for_byte_range(variable.start(), variable.start() + 1)
    lost = sign and sign.type == "$" and sign.parent and sign.parent.type != "simple_expansion"
    return b"${%s}" % variable[1] if lost else variable[0]


class _Script:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._words = scope, Words(scope)
        self._functions: dict[str, Node] = {}
        self._locals: list[set[str]] = []
        self._returned: list[list[Table]] = []
        """For each function that is running, the variables at each of its `return`s."""
        self._jumped: list[list[Table]] = []
        """The same for loops, with `break` and `continue`."""
        self._in_set_up = False

    def run(self, node: Node) -> bool | None:
        """Returns whether it succeeds, if that can be known."""
        scope, parts = self._scope, node.named_children
        scope.at(node.start_point[0] + 1)
        if node.is_error or (node.has_error and node.type != "program") or _is_misparsed(node):
            scope.line = _first_error(node).start_point[0] + 1
            scope.skip(text(node), re.findall(r"(\w+)\+?=", text(node)))
            return None
        match node.type:
            case "variable_assignment":
                self._assign(node)
                return None if "$(" in text(node) or "`" in text(node) else True
            case "declaration_command":
                self._declare(node.children[0].type, parts)
                return True
            case "unset_command":
                for name in self._words.split(parts):
                    scope.set(name, None)
                    scope.set(f"{name}[@]", None)
                return True
            case "command":
                return self._command(node)
            case "redirected_statement":
                return self.run(parts[0])
            case "list":
                return self._list(node)
            case "test_command":
                return (
                    self._test(parts[0], text(node).startswith("[[")) if len(parts) == 1 else None
                )
            case "negated_command":
                return negated(self.run(parts[0]))
            case "if_statement":
                self._if(node.children)
            case "case_statement":
                arms = [arm.children for arm in parts if arm.type == "case_item"]
                scope.any_of(nothing, *(partial(self._all, arm) for arm in arms))
            case "for_statement" | "c_style_for_statement" | "while_statement":
                for field in "variable", "initializer", "update":
                    self._forget(node.child_by_field_name(field))
                body = parts if node.type == "while_statement" else parts[-1:]
                scope.repeat(lambda: self._until_left(self._jumped, body))
            case "function_definition":
                self._functions[text(parts[0])] = parts[1]
            case "subshell":
                scope.apart(lambda: self._all(node.children))
            case "pipeline":
                self._pipeline(parts)
            case "compound_statement" if text(node).startswith("(("):
                self._forget(node)
            case "program" | "compound_statement" | "do_group" | "variable_assignments":
                return self._all(node.children)
        return None

    def _all(self, nodes: Sequence[Node]) -> bool | None:
        status = None
        for node, following in itertools.zip_longest(nodes, nodes[1:]):
            if self._scope.ended or not node.is_named or node.type == "comment":
                continue
            if following and following.type == "&":
                self._scope.apart(partial(self.run, node))
            else:
                status = self.run(node)
        return status

    def _pipeline(self, parts: Sequence[Node]) -> None:
        # The grammar reads `a && b > c | d` as `(a && b > c) | d`, where `a` is in no pipeline.
        if parts[0].type == "redirected_statement" and parts[0].children[0].type == "list":
            self.run(parts[0])
            parts = parts[1:]
        for part in parts:
            self._scope.apart(partial(self.run, part))

    def _list(self, node: Node) -> bool | None:
        left, right = node.named_children[0], node.named_children[-1]
        goes_on_after = any(child.type == "&&" for child in node.children)
        status = self.run(left)
        if self._scope.ended or status is (not goes_on_after):
            return status
        if status is not None:
            return self.run(right)
        self._scope.any_of(partial(self.run, right), nothing)
        return None

    def _if(self, nodes: Sequence[Node]) -> None:
        if not nodes or nodes[0].type == "else":
            self._all(nodes)
            return
        kinds = [node.type for node in nodes]
        start = kinds.index("then")
        end = next((n for n, kind in enumerate(kinds) if kind.endswith("_clause")), len(nodes))
        rest = [*nodes[end].children, *nodes[end + 1 :]] if nodes[end:] else []
        truth = self._all(nodes[:start])
        self._scope.choose(truth, lambda: self._all(nodes[start:end]), lambda: self._if(rest))

    def _test(self, node: Node, patterns: bool) -> bool | None:
        match [text(part) for part in node.children], node.type:
            case ["!", _], "unary_expression":
                return negated(self._test(node.children[1], patterns))
            case ["-z" | "-n" as sign, operand], "unary_expression":
                name = re.fullmatch(r'"\$\{?([A-Za-z_]\w*)\}?"', operand)
                unset = name and name[1] not in self._scope.values
                empty = True if unset else is_empty(self._words.value(node.children[1]))
                if empty and not (patterns or operand.startswith('"')):
                    return None
                return empty if sign == "-z" else negated(empty)
            case [_, sign, _], "binary_expression":
                left, right = map(self._words.value, node.children[::2])
                if sign in ("=", "==", "!=") and is_known(left, right) and left and right:
                    return None if re.search(r"[*?[]", right) else (left == right) != (sign == "!=")
                return compare(left, right, sign)
        return None

    def _assign(self, node: Node, *, export: bool = False) -> None:
        scope, value = self._scope, node.child_by_field_name("value")
        name, index, _ = text(node.child_by_field_name("name")).partition("[")
        adds = node.children[1].type == "+="
        if index:
            self._forget(node)
        elif value and value.type == "array":
            items = self._words.split(n for n in value.named_children if n.type != "comment")
            items = [*filter(None, [scope.values.get(f"{name}[@]")] * adds), *items]
            scope.set(f"{name}[@]", BREAK.join(items))
            scope.set(name, BREAK.join(items).partition(BREAK)[0])
        else:
            whole = scope.values.get(name, "") * adds + self._words.value(value)
            scope.set(name, whole, export=export or _ALL_EXPORT in scope.values)

    def _declare(self, keyword: str, parts: Sequence[Node]) -> None:
        scope = self._scope
        options = "".join(text(part)[1:] for part in parts if text(part).startswith("-"))
        export = keyword == "export" or "x" in options
        before, after = scope.values, scope.values.copy()
        for part in parts:  # Every word is expanded before the first is assigned.
            scope.values = before.copy()
            if part.type == "variable_assignment":
                self._assign(part)
                names = [text(part.child_by_field_name("name"))]
            else:
                names = []
                for word in self._words.split([part]):
                    name, equals, value = word.partition("=")
                    self._require_known_names(name)
                    names.append(name)
                    if equals or (keyword == "local" and not name.startswith("-")):
                        scope.set(name, value)
            for name in names:
                if self._locals and keyword in ("local", "declare", "typeset"):
                    self._locals[-1].add(name)
                if set(options) - set("xrag"):
                    scope.set(name, scope.computed(f"{keyword} -{options}"))
                if export:
                    scope.export(name)
            changed = scope.values.differences(before)
            after.update({name: scope.values[name] for name in changed if name in scope.values})
        scope.values = after

    def _command(self, node: Node) -> bool | None:
        scope = self._scope
        arguments = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        words = self._words.split([*arguments, *_arguments_after_redirection(node)])
        prefixes = [part for part in node.children if part.type == "variable_assignment"]
        if not any(words):
            return self._all(prefixes)
        names = [text(part.child_by_field_name("name")) for part in prefixes]
        before, scope.values = scope.values, scope.values.copy()
        for part in prefixes:
            self._assign(part, export=True)
        if words[0] in self._functions:
            self._call(self._functions[words[0]])
            status = None
        else:
            note_command(scope, words, {name: scope.get(name) for name in names})
            status = self._builtin(node, *words)
        for name in names:
            scope.restore(name, before)
        return status

    def _builtin(self, node: Node, name: str, *arguments: str) -> bool | None:
        scope = self._scope
        if name == "return" and self._returned:
            self._returned[-1].append(scope.values)
        if name in ("exit", "return") or (name == "exec" and arguments):
            scope.ended = True
        elif name in ("break", "continue") and self._jumped:
            self._jumped[-1].append(scope.values)
            scope.ended = True
        elif name == "set":
            for option, following in itertools.zip_longest(arguments, arguments[1:]):
                if re.fullmatch(r"[-+][a-z]*a[a-z]*", option) or following == "allexport":
                    scope.set(_ALL_EXPORT, "on" if option[0] == "-" else None)
        elif name in ("command", "builtin", "time") and {"export", "unset"} & set(arguments):
            scope.skip(text(node), re.findall(r"\w+", text(node)))
        elif name in _SETS_ITS_ARGUMENTS or (name == "printf" and "-v" in arguments):
            self._forget(node)
        elif name in ("source", "."):
            self._include("".join(arguments[:1]), optional=sh_set_up.seems_one(text(node)))
        elif name == "eval" and (is_known(*arguments) or not sh_set_up.seems_one(text(node))):
            self._require_known_names(*arguments)
            self.run(_parse("\n" * (scope.line - 1) + " ".join(arguments)))
        return True if name in _SUCCEED else False if name == "false" else None

    def _include(self, file: str, *, optional: bool) -> None:
        """The script is taken to run in its own folder."""
        scope, path, line = self._scope, self._scope.path, self._scope.line
        optional |= self._in_set_up
        if not optional:
            self._require_known_names(file)
        try:
            source = load(path.parent / file)
        except BadInput:
            if optional:
                return
            raise scope.refusal(f"it loads {file[:80]}, which cannot be read") from None
        before = self._in_set_up
        if sh_set_up.is_one(file) or (optional and not matters(source)):
            source, self._in_set_up = sh_set_up.simple_lines(source), True
        scope.path = path.parent / file
        self._call(_parse(scope.lines_of(source)))
        scope.path, scope.line, self._in_set_up = path, line, before

    def _call(self, body: Node) -> None:
        scope, before = self._scope, self._scope.values.copy()
        self._locals.append(set())
        self._until_left(self._returned, [body])
        for name in self._locals.pop():
            scope.restore(name, before)

    def _until_left(self, exits: list[list[Table]], nodes: Sequence[Node]) -> None:
        exits.append([])
        self._all(nodes)
        self._scope.rejoin(exits.pop())

    def _require_known_names(self, *words: str) -> None:
        """For a command that could set any variable."""
        self._scope.require_known("which variables are set", "".join(words))

    def _forget(self, node: Node | None) -> None:
        for name in re.findall(r"(?<![$\w{-])[A-Za-z_]\w*", text(node)):
            for key in name, f"{name}[@]":
                self._scope.set(key, self._scope.computed(text(node)))


def _arguments_after_redirection(command: Node) -> list[Node]:
    """The grammar gives the `b` of `a > log b` to the redirection."""
    while command.parent and command.parent.type == "list" and not command.next_sibling:
        command = command.parent
    following, found = command.next_named_sibling, []
    while following and following.type == "file_redirect":
        found += following.children_by_field_name("destination")[1:]
        following = following.next_named_sibling
    return found


def _is_misparsed(node: Node) -> bool:
    """The grammar splits some words that the shell does not, and joins some lines."""
    if node.type not in ("command", "declaration_command", "variable_assignments"):
        return False
    source, start = node.text or b"", node.start_byte
    gaps = (
        source[one.end_byte - start : other.start_byte - start].replace(b"\\\n", b"")
        for one, other in itertools.pairwise(node.children)
        if "redirect" not in other.type and other.end_byte > other.start_byte
    )
    return any(not gap or gap.strip(b" \t") for gap in gaps)


def _first_error(node: Node) -> Node:
    inner = next((child for child in node.children if child.has_error), None)
    return _first_error(inner) if inner and not node.is_error else node
