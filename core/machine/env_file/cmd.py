"""Follows a batch file. cmd expands a whole line or block first, and parses it afterwards."""

import re
from collections import defaultdict
from collections.abc import Iterator

from .jobs import note_command
from .operators import calculate, compare
from .scope import Scope, is_empty, is_known, negated, nothing
from .table import Table

_PERCENT = re.compile(r"%%|%(~[a-z]*\d|[\d*])|%([^%\n]+)%|%")
_PIECE = re.compile(r'"[^"\n]*"?|\^.|\d?>>?&\d|&&|\|\||.', re.S)
_OPERAND = r'("[^"\n]*"|[^\s="]+)'
_IF = re.compile(
    rf"if\s+(/i\s+)?(not\s+)?(?:(defined|exist|errorlevel)\s+{_OPERAND}"
    rf"|{_OPERAND}\s*(==|\s(?:equ|neq|lss|leq|gtr|geq)\s)\s*{_OPERAND})\s*",
    re.I,
)
_FOR = re.compile(r"for\s.*?\)\s*do\s*", re.I | re.S)
_ELSE = re.compile(r"[ \t]*else\b\s*", re.I)
_REMARK = re.compile(r"[\s@]*(rem\b|:)", re.I)
_REDIRECTION = re.compile(r'("[^"]*"|\^.)|(?:(?<=\s)\d)?(?:>>?|<)\s*(?:&\d|"[^"]*"|\S+)')
_SUCCEED = ("set", "cd", "echo", "call", "conda", "setlocal")
_DELAYED = "delayed expansion"


def read(source: str, scope: Scope) -> None:
    script = _Script(scope)
    for line, statement in _statements(source):
        scope.at(line)
        if statement.lstrip().startswith(":"):
            script.label(statement)
        elif not scope.ended:
            script.run(_PERCENT.sub(script.percent, statement), line)


def _statements(source: str) -> Iterator[tuple[int, str]]:
    """Each line, with those that a ^ or an open bracket joins to it."""
    lines: list[str] = []
    depth = 0
    for number, line in enumerate(source.split("\n"), 1):
        remark = _REMARK.match(line)
        lines.append("" if remark and depth else line)
        for found in _PIECE.finditer("" if remark else line):
            before = line[: found.start()].strip(" \t@").lower() if found[0] == "(" else "x"
            opens = (
                not before
                or before.startswith(("if ", "for "))
                or before.endswith(("else", "&", "|"))
            )
            depth = max(0, depth + opens - (found[0] == ")"))
        if not depth and (remark or not line.endswith("^")):
            yield number - len(lines) + 1, "\n".join(lines)
            lines = []
    yield source.count("\n") + 2 - len(lines), "\n".join(lines)


def _cut(source: str, *ends: str) -> tuple[str, str, str]:
    """At the first of these that is outside quotes and brackets."""
    depth = 0
    for found in _PIECE.finditer(source):
        if found[0] in ends and not depth:
            return source[: found.start()], found[0], source[found.end() :]
        depth = max(0, depth + (found[0] == "(") - (found[0] == ")"))
    return source, "", ""


class _Script:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._passed: set[str] = set()
        self._jumps: dict[str, list[Table]] = defaultdict(list)
        self._saved: list[Table] = []

    def label(self, line: str) -> None:
        name = "".join(line.lower().split()[:1])[1:]
        self._passed.add(name)
        self._scope.rejoin(self._jumps.pop(name, []))

    def percent(self, found: re.Match[str]) -> str:
        if found[1] or ":" in (found[2] or ""):
            return self._scope.computed(found[0])
        if found[2] and f'"{found[0]}"==""' in found.string.replace(" ", ""):
            return self._scope.values.get(found[2].upper(), "")  # It asks whether this is set.
        return self._scope.get(found[2].upper()) if found[2] else found[0][1:]

    def run(self, block: str, line: int) -> None:
        while block and not self._scope.ended:
            statement, _, block = _cut(block, "\n")
            self._scope.at(line)
            self._statement(statement)
            line += statement.count("\n") + 1

    def _statement(self, source: str) -> None:
        scope, source = self._scope, source.lstrip(" \t@")
        line = scope.line
        if _REMARK.match(source) or scope.ended:
            return
        if condition := _IF.match(source):
            then, otherwise = source[condition.end() :], ""
            inside, _, after = _cut(then[1:], ")")
            if then.startswith("(") and (found := _ELSE.match(after)):
                then, otherwise = f"({inside})", after[found.end() :]
            scope.choose(
                self._truth(condition),
                lambda: self.run(then, line),
                lambda: self.run(otherwise, line + then.count("\n")),
            )
        elif loop := _FOR.match(source):
            body = re.sub(r"%~?\w+", scope.computed(loop[0]), source[loop.end() :])
            scope.repeat(lambda: self.run(body, line))
        else:
            first, joint, rest = _cut(source, "&", "&&", "||", "|")
            if first.startswith("("):
                self.run(_cut(first[1:], ")")[0], line)
            elif joint == "|":
                scope.apart(lambda: self._command(first))
            else:
                self._command(first)
            succeeds = True if first.lower().startswith(_SUCCEED) else None
            goes_on = {"&&": succeeds, "||": negated(succeeds)}.get(joint, True)
            if rest and not scope.ended:
                certain, _, always = _cut(rest, "&") if joint in ("&&", "||") else (rest, "", "")
                scope.choose(goes_on, lambda: self._statement(certain), nothing)
                self._statement(always)

    def _truth(self, condition: re.Match[str]) -> bool | None:
        any_case, opposite, test, subject, left, sign, right = (
            self._delayed(part or "") for part in condition.groups()
        )
        truth = None
        if test.lower() == "defined" and is_known(subject):
            truth = negated(is_empty(self._scope.values.get(subject.upper(), "")))
        elif sign == "==" and is_known(left, right):
            truth = left.lower() == right.lower() if any_case else left == right
        elif sign:
            truth = compare(left, right, sign.strip())
        return negated(truth) if opposite else truth

    def _delayed(self, source: str) -> str:
        scope = self._scope
        if _DELAYED not in scope.values:
            return source
        return re.sub(r"!([^!]+)!|!", lambda m: scope.get(m[1].upper()) if m[1] else "", source)

    def _command(self, source: str) -> None:
        scope = self._scope
        source = _REDIRECTION.sub(lambda found: found[1] or "", source.replace("^\n", ""))
        source = self._delayed(re.sub(r'("[^"]*")|\^(.)', lambda m: m[1] or m[2], source))
        words = [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"?|[^\s"])+', source)]
        match [word.lower() for word in words]:
            case ["set", _, *_]:
                self._set(source.lstrip()[3:].lstrip())
            case ["setlocal", *options]:
                self._saved.append(scope.values.copy())
                if "enabledelayedexpansion" in options:
                    scope.set(_DELAYED, "on")
            case ["endlocal", *_] if self._saved:
                scope.values = self._saved.pop()
            case ["goto", label, *_] if is_known(label) and label.lstrip(":") not in self._passed:
                self._jumps[label.lstrip(":")].append(scope.values)
                scope.ended = True
            case ["exit" | "goto:eof", *_]:
                scope.ended = True
            case ["call", *_] if re.search("(?i)activate|conda", source):
                pass
            case ["call", target, *_] if (
                target.startswith((":", "set")) or ".bat" in target or ".cmd" in target
            ):
                raise scope.refusal(f"cannot follow {source.strip()[:80]!r}")
            case ["goto" | "if" | "for", *_]:
                raise scope.refusal(f"cannot follow {source.strip()[:80]!r}")
            case _:
                note_command(scope, words, {})

    def _set(self, source: str) -> None:
        scope, option = self._scope, source[:2].lower()
        if option in ("/a", "/p"):
            source = source[2:].lstrip()
        if source.startswith('"'):
            source = source[1:].rpartition('"')[0] or source[1:]
        name, equals, value = source.partition("=")
        scope.require_known("which variables are set", name)
        if option == "/a":
            terms = re.fullmatch(r"\s*(\w+)\s*(?:([-+*/])\s*(\w+)\s*)?", value)
            if terms and name.strip().isidentifier():
                left, right = (
                    term if term.isdigit() else scope.get(term.upper())
                    for term in (terms[1], terms[3] or "0")
                )
                name, value = name.strip(), calculate(scope, left, right, terms[2] or "+")
            else:
                for changed in re.findall(r"(\w+)\s*[-+*/%]?=", source):
                    scope.set(changed.upper(), scope.computed(f"set /a {source}"), export=True)
                return
        elif option == "/p":
            value = scope.unknown("it is read while the script runs")
        if equals:
            scope.set(name.upper(), value or None, export=True)
