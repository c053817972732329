"""How every command prints. Text from users and peers is never read as markup or escapes."""

import contextlib
import errno
import io
import json
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from ...core.base.errors import UnhangError
from ...core.base.text import continued, printable
from ...core.model.report import Report
from ...core.systems.local import SYSTEM
from ...core.systems.traits import TRAITS

PATH = click.Path(path_type=Path, readable=False)
verbose_option = click.option(
    "--verbose", is_flag=True, help="At the end, also print the ranks' last calls and the clocks."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print only a report, as JSON.")
ALLOW_DIFFERENCES: dict[str, Any] = {
    "multiple": True,
    "is_flag": False,
    "flag_value": "*",
    "metavar": "[PATH]",
    "help": "Start although the machines differ: at all, or in this path, package or variable.",
}


for _stream in (sys.stdout, sys.stderr):
    if isinstance(_stream, io.TextIOWrapper):
        _stream.reconfigure(errors="backslashreplace")  # for a code page without these letters


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


@contextlib.contextmanager
def even_after_hang_up() -> Iterator[None]:
    """Once the terminal has been closed, what is printed to it is dropped, and the work goes on."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        with open(os.devnull, "wb") as nowhere:
            for stream in 1, 2:
                if stat.S_ISCHR(os.fstat(stream).st_mode) and not os.isatty(stream):
                    os.dup2(nowhere.fileno(), stream)


def say(out: Console, text: str, style: str = "", indent: int = 0) -> None:
    """Print a sentence. It is wrapped on a terminal, and stays one line in a pipe."""
    text = continued(text)
    if out.is_terminal:
        out.print(Padding(Text(printable(text), style), (0, 0, 0, indent), expand=False))
    else:
        say_verbatim(out, text, style, indent)


def say_verbatim(out: Console, text: str, style: str = "", indent: int = 0) -> None:
    """Print something that will be copied, so is never wrapped."""
    lines = (" " * indent + line for line in printable(text).split("\n"))
    out.print(Text("\n".join(lines), style), soft_wrap=True)


def say_commands(out: Console, *commands: str) -> None:
    for command in commands:
        say_verbatim(out, command, "cyan", 4)


def complain(message: str) -> None:
    say(console(stderr=True), f"unhang: {message}", "red")


def as_typed(file: Path, *, as_program: bool = False) -> str:
    """Unquoted where possible, since cmd and PowerShell quote differently."""
    near = file.is_relative_to(Path.cwd())
    path = os.path.join(".", file.relative_to(Path.cwd())) if near else str(file)
    if re.fullmatch(r"[\w.:/-]+", path.replace(os.sep, "/")):
        return path
    shell = TRAITS[SYSTEM.name]
    return shell.command(path) if as_program else shell.quote(path)


def print_json(report: Report) -> None:
    """In ASCII, because PowerShell reads a program's output in the console's code page."""
    text = re.sub(r"[^\x00-\x7f]+", lambda m: json.dumps(m[0])[1:-1], report.to_json().decode())
    try:
        click.echo(text.encode(), nl=False)
    except OSError as error:
        raise UnhangError(
            f"Cannot write the report to standard output: {error.strerror}."
        ) from None
