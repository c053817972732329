"""Findings, with the same cause on several machines shown once."""

import itertools
from collections.abc import Iterable, Sequence
from enum import IntEnum

from rich.console import Console

from ...core.base.text import listed
from ...core.model import codes
from ...core.model.catalogue import entry_for
from ...core.model.causes import Cause, causes, needs_a_person
from ...core.model.findings import Excerpt, Finding, Fix, with_short_paths
from .output import say, say_commands, say_verbatim

_MARKS = {"error": ("x", "bold red"), "warning": ("!", "bold yellow"), "info": ("i", "bold blue")}


class Detail(IntEnum):
    """Each level adds to the one before it."""

    LEAST = 0  # each code and title, and the first fix of each cause that the user must fix
    ERRORS = 1  # what each error is
    FIXES = 2  # the fixes on the other machines
    WARNINGS = 3  # what each warning is
    ADVICE = 4  # fixes that are optional, or that the launch script applies
    UNDO = 5  # how to undo a change that lasts
    ALL = 6


def print_findings(
    out: Console, findings: Iterable[Finding], detail: Detail = Detail.ALL, here: int | None = None
) -> None:
    """`here` is this machine's place in the report. Its part of each cause comes first."""
    findings = map(with_short_paths, findings)
    for cause in causes(f for f in findings if f.severity != "info" or detail == Detail.ALL):
        first, *others = ordered = sorted(cause.findings, key=lambda f: f.machine_index != here)
        mark, style = _MARKS[first.severity]
        where = f" on {listed(cause.machines)}" if cause.machines else ""
        at = f" at {first.location}" if first.location else ""
        if detail >= Detail.ADVICE:
            out.print()
        has_room = detail >= (Detail.ERRORS if first.severity == "error" else Detail.WARNINGS)
        title = "" if has_room else f": {cause.title}"
        say(out, f"{mark} {first.severity}: {first.code}{where}{at}{title}", style)
        if has_room:
            say(out, first.summary, "bold", 2)
        if detail == Detail.ALL:
            lines = [f.summary for f in others if f.summary != first.summary]
            lines += [line for f in ordered for line in f.evidence]
            lines += [f"As a result: {line}" for f in ordered for line in f.symptoms]
            for line in dict.fromkeys(lines):
                say(out, f"- {line}", indent=4)
            _print_code(out, first.excerpts)
        if detail >= Detail.ADVICE or user_must_fix(first):
            for line in first.possible_causes:
                cause_line, _, step = line.partition("\n")
                say(out, cause_line, indent=2)
                say(out, step, indent=4)
            _print_fixes(out, Cause(tuple(ordered)), detail)


def _print_code(out: Console, excerpts: Sequence[Excerpt]) -> None:
    """Side by side, if they fit."""
    blocks = [[each.heading, *each.numbered] for each in excerpts]
    widths = [max(map(len, block)) + 3 for block in blocks]
    if blocks and sum(widths) < out.width:
        rows = itertools.zip_longest(*blocks, fillvalue="")
        blocks = [["".join(map(str.ljust, row, widths)).rstrip() for row in rows]]
    for heading, *lines in blocks:
        say_verbatim(out, heading, "cyan", 4)
        say_verbatim(out, "\n".join(lines), "", 4)


def user_must_fix(finding: Finding) -> bool:
    return finding.severity == "error" and needs_a_person(finding)


def _print_fixes(out: Console, cause: Cause, detail: Detail) -> None:
    places: dict[Fix, list[str]] = {}
    is_variable = entry_for(cause.first.code).script_cures
    for finding in (f for f in cause.findings if f.fix.summary or f.fix.commands):
        places.setdefault(finding.fix, []).append(finding.machine or "")
    shown = list(places)[: None if detail >= Detail.FIXES else 1]
    for fix in shown:
        where = f" on {listed(places[fix])}" if len(cause.machines) > 1 else ""
        say(out, f"Fix{where}: {fix.summary}", "green", 2)
        say_commands(out, *fix.commands)
        if fix.undo and detail >= (Detail.ALL if is_variable else Detail.UNDO):
            say(out, "To undo:", indent=2)
            say_commands(out, *fix.undo)
    if cause.first.code == codes.PEER_UNREACHABLE:
        say(out, "To give unhang an address, start it with --peer ADDRESS.", "green", 2)
    if len(shown) < len(places):
        say(out, "Each of the other machines needs its own fix, and shows it there.", "green", 2)
