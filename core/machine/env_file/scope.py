"""A script's variables as it is read, in any shell.

A part of a value that cannot be known is one private character, which stands for the line and the
reason. So it passes through joining and splitting, and matters only if it reaches a setting.
"""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...base.errors import BadInput
from ...base.files import read_text
from ...model.variables import KNOWN
from .table import Table

MAX_BYTES = 2**20
MAX_LINES = 10_000
MAX_LINE = 4000
"""A longer line, such as a key or a certificate, is passed over unless it matters."""
MAX_VALUE = 20_000
"""Values are cut here, since one that doubles on every line would fill the memory."""
_MAX_STEPS = 50_000

BREAK = "\x1f"
"""Between the items of an array, and between the words that a value splits into."""
RETURN = "\x1e"
"""Stands for a carriage return, which sh keeps in a word, and its grammar takes for a space."""
UNKNOWN = re.compile("[\U000f0000-\U0010ffff]")
_FIRST_UNKNOWN = 0xF0000
LAUNCHER = re.compile(r"\btorchrun\b|torch\.distributed\.(run|launch)|accelerate(\.exe)? +launch")
NOT_UTF8 = "The file is not saved as UTF-8. Save it again with that encoding."

Values = dict[str, str]


def load(path: Path) -> str:
    """Each line keeps its end."""
    lines = io.StringIO(read_text(path, MAX_BYTES), newline="").readlines()
    if len(lines) > MAX_LINES:
        raise BadInput(f"{path} has more than {MAX_LINES} lines, which is the limit.")
    if any(len(line) > MAX_LINE and matters(line) for line in lines):
        raise BadInput(f"{path} has a setting in a line of more than {MAX_LINE} characters.")
    text = "".join(line if len(line) <= MAX_LINE else "\n" for line in lines)
    return UNKNOWN.sub("\ufffd", text).replace(BREAK, "\ufffd")


def with_plain_ends(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text).removesuffix("\n") + "\n"


def matters(source: str) -> bool:
    """Whether it names a setting or a launcher."""
    return bool(LAUNCHER.search(source)) or any(name in source.upper() for name in KNOWN)


def is_known(*values: str) -> bool:
    return not any(map(UNKNOWN.search, values))


def is_empty(value: str) -> bool | None:
    return False if UNKNOWN.sub("", value) else None if value else True


def integer(value: str) -> int | None:
    """Not with a leading zero, which some shells read as octal."""
    return int(value.strip()) if re.fullmatch(r"\s*-?(0|[1-9][0-9]{0,8})\s*", value) else None


def negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


@dataclass(frozen=True)
class Job:
    """A command that may be the training job."""

    line: int
    words: Sequence[str]
    environment: Values


class Scope:
    def __init__(
        self, path: Path, environment: Mapping[str, str], *, keeps_returns: bool = False
    ) -> None:
        self.path, self.line = path, 1
        self.inherited = {name: UNKNOWN.sub("\ufffd", v) for name, v in environment.items()}
        self.values = Table({**self.inherited, **{_exported(n): "yes" for n in environment}})
        self.ended = False
        """Whether the script has left the part that is being read, as with `exit`."""
        self.mentioned: set[str] = set()
        self.jobs: list[Job] = []
        self.windows_files: dict[Path, str] = {}
        """The text of each sh script that has Windows line ends."""
        self._keeps_returns = keeps_returns
        self._of_jobs = {*KNOWN, *filter(_is_for_torchrun, environment)}
        self._marks: dict[tuple[str, str], str] = {}
        self._reasons: dict[str, tuple[str, str]] = {}
        self._steps = 0

    def lines_of(self, script: str) -> str:
        """The sh script at `path`, ready to be parsed."""
        if "\r\n" in script:
            self.windows_files[self.path] = script
        kept = script.replace("\r\n", f"{RETURN}\n") if self._keeps_returns else script
        return with_plain_ends(kept)

    def at(self, line: int) -> None:
        self.line, self._steps = line, self._steps + 1
        if self._steps > _MAX_STEPS:
            raise self.refusal("the script has too many steps to be read")

    def refusal(self, why: str) -> BadInput:
        advice = NOT_UTF8 if "\ufffd" in why else "Write the settings in a file as NAME=value."
        return BadInput(f"{self._place}: {why}. {advice}")

    def unknown(self, why: str) -> str:
        new = chr(min(_FIRST_UNKNOWN + len(self._marks), 0x10FFFF))
        mark = self._marks.setdefault((self._place, why), new)
        self._reasons.setdefault(mark, (self._place, why))
        return mark

    def computed(self, source: str) -> str:
        return self.unknown(f"it depends on {UNKNOWN.sub('…', ' '.join(source.split()))[:80]}")

    def require_known(self, name: str, value: str) -> None:
        if marks := UNKNOWN.findall(value):
            place, why = self._reasons[min(marks)]
            raise BadInput(
                f"{place}: only a shell can work out {name}, because {why}. "
                "Write its value there, or in a copy of the file."
            )

    def get(self, name: str, shown: str = "") -> str:
        """A variable that is unset here is probably set where the job runs, as by a scheduler."""
        if name in self.values:
            return self.values[name]
        return self.unknown(f"{(shown or name)[:80]} is not set here")

    def set(self, name: str, value: str | None, *, export: bool = False) -> None:
        self.mentioned.add(name)
        if _is_for_torchrun(name):
            self._of_jobs.add(name)
        if value is None:
            self.values.pop(name, None)
            self.values.pop(_exported(name), None)
            return
        self.values[name] = value if len(value) <= MAX_VALUE else self._cut(value)
        if export:
            self.export(name)

    def export(self, name: str) -> None:
        self.values[_exported(name)] = "yes"

    def restore(self, name: str, earlier: Table) -> None:
        self.set(name, None)
        self.values.update({key: earlier[key] for key in (name, _exported(name)) if key in earlier})

    def environment(self) -> Values:
        """The settings that a program gets if it starts now."""
        names = (name for name in self._of_jobs if name in self.values)
        flags = ((name, self.values.get(_exported(name))) for name in names)
        return {name: self.values[name] if flag == "yes" else flag for name, flag in flags if flag}

    def skip(self, source: str, assigned: Sequence[str]) -> None:
        """For text that cannot be parsed, and that may set these variables."""
        if matters(source):
            raise self.refusal(f"cannot read {source.strip().splitlines()[0][:80]!r}")
        for name in assigned:
            self.set(name, self.unknown("this line cannot be read"))

    def choose(
        self, truth: bool | None, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        if truth is None:
            self.any_of(then, otherwise)
        else:
            (then if truth else otherwise)()

    def any_of(self, *branches: Callable[[], object]) -> None:
        """One of these runs. What they leave different is unknown."""
        before, line, results = self.values, self.line, []
        for branch in branches:
            self.values, self.ended = before.copy(), False
            branch()
            results.append((self.ended, self.values))
        self.line, self.ended = line, all(ended for ended, _ in results)
        self._merge([values for ended, values in results if ended == self.ended])

    def _merge(self, states: Sequence[Table]) -> None:
        self.values = states[0].copy()
        for other in states[1:]:
            for name in self.values.differences(other):
                self.values[name] = self.unknown("it depends on which commands run here")

    def rejoin(self, jumps: Sequence[Table]) -> None:
        """At a place that the script also reaches by jumping, with these variables."""
        if jumps:
            self._merge([*jumps, *[self.values] * (not self.ended)])
            self.ended = False

    def repeat(self, body: Callable[[], object]) -> None:
        """It runs any number of times."""
        line, before = self.line, None
        while before is None or before.differences(self.values):
            before, self.line = self.values, line
            self.any_of(body, nothing)

    def apart(self, body: Callable[[], object]) -> None:
        """It runs in a process of its own."""
        before, self.values = self.values, self.values.copy()
        body()
        self.values, self.ended = before, False

    @property
    def _place(self) -> str:
        return f"{self.path}, line {self.line}"

    def _cut(self, value: str) -> str:
        return value[:MAX_VALUE] + self.unknown("it is longer than the limit")


def nothing() -> None:
    """The branch that is not written."""


def _is_for_torchrun(name: str) -> bool:
    """It takes these in place of its flags."""
    return name.startswith("PET_")


def _exported(name: str) -> str:
    return f"export {name}"
