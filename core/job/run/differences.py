"""Compares what the machines are about to run. Pure."""

import difflib
from collections.abc import Iterator, Mapping

from ...base.text import counted, listed
from ...base.values import Value
from ...model import codes
from ...model.evidence import Check
from ...model.findings import Finding, Fix
from .fingerprint import Fingerprint

_NAMED_FILES = 8
_SHOWN_CHARACTERS = 300
_FIX = Fix(
    "Copy the same files to every machine, and use the same arguments and package versions. "
    "If the difference is meant, as a data path may be, no change is needed."
)


class Comparison(Value, frozen=True):
    findings: tuple[Finding, ...] = ()
    checks: tuple[Check, ...] = ()
    """What could not be compared."""
    commands_differ: bool = False


def compare(machines: Mapping[str, Fingerprint]) -> Comparison:
    """Each machine with the first, by their labels."""
    (host, ours), *others = machines.items()
    findings = []
    for index, (other, theirs) in enumerate(others, 1):
        if found := list(_differences(host, ours, other, theirs)):
            summary = f"{other} differs from {host} in {listed(what for what, _ in found)}."
            evidence = tuple(line for _, line in found)
            findings.append(
                Finding(codes.JOB_DIFFERS, "warning", other, summary, evidence, _FIX, index)
            )
    commands = {found.arguments for found in machines.values()} - {None}
    return Comparison(tuple(findings), tuple(_gaps(machines)), len(commands) > 1)


def _differences(
    host: str, ours: Fingerprint, other: str, theirs: Fingerprint
) -> Iterator[tuple[str, str]]:
    """What differs, and how."""

    def both(what: str, here: str, there: str) -> str:
        return f"{what}: {here} on {host}, and {there} on {other}."

    if ours.script_hash != theirs.script_hash:
        hashes = (f"{f.script_hash or 'no such file'}" for f in (ours, theirs))
        names = listed(f.script for f in (ours, theirs))
        yield f"the script {names}", both(f"The hash of {names}", *hashes)
    if files := [name for name, own in ours.files.items() if theirs.files.get(name, own) != own]:
        more = [f"{len(files) - _NAMED_FILES} more"] * (len(files) > _NAMED_FILES)
        what = f"the file {files[0]}" if len(files) == 1 else counted(len(files), "file")
        yield what, f"The contents differ in {listed([*files[:_NAMED_FILES], *more])}."
    if ours.commit and theirs.commit and ours.commit != theirs.commit:
        yield "the git commit", both("The git commit", ours.commit[:12], theirs.commit[:12])
    if ours.arguments is not None and theirs.arguments not in (None, ours.arguments):
        here, there = _apart(ours.arguments, theirs.arguments or ())
        yield "the arguments", both("The arguments", here, there)
    if ours.packages is not None and theirs.packages is not None:
        # One that only some machines have is not used, or else the job fails and says so.
        for name, own in ours.packages.items():
            if (version := theirs.packages.get(name, own)) != own:
                line = both(name, f"{own} in {ours.python}", f"{version} in {theirs.python}")
                yield f"the version of {name}", line


def _apart(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, str]:
    """The parts that differ, each with the option that it follows."""
    parts: tuple[list[str], list[str]] = [], []
    for kind, *ends in difflib.SequenceMatcher(None, one, other, autojunk=False).get_opcodes():
        if kind != "equal":
            for side, words, (start, end) in zip(
                parts, (one, other), (ends[:2], ends[2:]), strict=True
            ):
                side += words[start - (kind == "replace" and _is_value(words, start)) : end]
    here, there = (
        repr(" ".join(side)[:_SHOWN_CHARACTERS]) if side else "nothing" for side in parts
    )
    return here, there


def _is_value(words: tuple[str, ...], place: int) -> bool:
    return place > 0 and words[place - 1].startswith("-") and not words[place].startswith("--")


def _gaps(machines: Mapping[str, Fingerprint]) -> Iterator[Check]:
    if partial := [label for label, found in machines.items() if not found.complete]:
        reason = f"The project is too large on {listed(partial)}, or its disk too slow."
        yield Check("Whether all modules are the same", "not-checked", reason)
    if unknown := [label for label, found in machines.items() if found.packages is None]:
        reason = f"unhang cannot tell which Python the command uses on {listed(unknown)}."
        yield Check("Whether the packages are the same", "not-checked", reason)
