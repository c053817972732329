"""Differences between machines as findings, with their cures."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..agent.masking import MASK
from ..base import quoting
from ..base.errors import BadInput
from ..base.grouping import grouped
from ..base.text import counted, listed
from ..model import codes
from ..model.findings import Finding, Fix, Severity
from ..model.uses import Site
from ..systems.traits import TRAITS
from . import names
from .changes import HOST
from .messages import Package, Software
from .variables import A_PATH

EVERYTHING = "*"
"""The pattern of `--allow-differences` without a name."""
SETTINGS_IN = "settings in "
"""With the name of a .env file, it is compared as a variable is."""
_NAMED = 3
_EXPLAINED = 10
_IN_A_COMMAND = 30
_ONLY_SHOW = {
    *("aim", "clearml", "colorama", "comet-ml", "ipdb", "ipython", "loguru", "matplotlib"),
    *("mlflow", "neptune", "plotly", "psutil", "rich", "seaborn", "setuptools", "tabulate"),
    *("tensorboard", "tensorboardx", "termcolor", "tqdm", "typing-extensions", "wandb"),
}
"""Their version does not change what a job computes."""


@dataclass(frozen=True)
class Machine:
    label: str
    site: Site


@dataclass(frozen=True)
class FileDifference:
    name: str
    source: int
    """The machine whose copy is taken to be right."""
    target: int
    evidence: str
    copyable: bool = True


def newer(one: str, other: str, seconds: float) -> str:
    """`seconds` is by how much the copy on `one` is the later."""
    if abs(seconds) < 1:
        return "Both were changed at the same time."
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, length = next((unit, length) for unit, length in units if abs(seconds) >= length)
    span = counted(round(abs(seconds) / length), unit)
    return f"The copy on {one if seconds > 0 else other} is newer, by {span}."


def about_files(
    machines: Sequence[Machine], differences: Sequence[FileDifference], severity: Severity
) -> Iterator[Finding]:
    host = machines[HOST].label
    for target, group in sorted(grouped(differences, lambda d: d.target).items()):
        group = sorted(group, key=lambda difference: difference.name)
        label, sources = machines[target].label, listed(machines[d.source].label for d in group)
        summary = f"{label} differs from {sources} in {some([d.name for d in group])}."
        if len(group) == 1:
            summary = group[0].evidence
        steps = [f"To copy by hand, run this on {host}:"]
        is_copied = not all(names.is_left_out(d.name.rpartition("/")[2]) for d in group)
        if is_copied and any(machine.site.login for machine in machines):
            steps.insert(0, "Start the job again with unhang run --copy.")
        commands = tuple(_copy_commands(machines, [d for d in group if d.copyable]))
        if extra := [d.name for d in group if not d.copyable]:
            steps.insert(-1, f"Move {some(extra)} out of the way on {label}.")
        if (name := group[0].name) != names.PROJECT:
            steps.insert(-1, f"If the difference is meant, add --allow-differences {name}.")
        fix = Fix(" ".join(steps if commands else steps[:-1]), commands)
        evidence = tuple(d.evidence for d in group[:_EXPLAINED]) if group[1:] else ()
        yield Finding(codes.JOB_DIFFERS, severity, label, summary, evidence, fix, target)


def some(found: Sequence[str]) -> str:
    more = [f"{len(found) - _NAMED} more"] * (len(found) > _NAMED)
    return listed([*found[:_NAMED], *more])


def _copy_commands(
    machines: Sequence[Machine], differences: Sequence[FileDifference]
) -> Iterator[str]:
    """For the host's shell. Between two other machines, the way leads through the host."""
    legs = [
        (other, outward, *names.split(d.name))
        for outward in (False, True)
        for d in differences
        if (other := d.target if outward else d.source) != HOST
    ]
    ours = machines[HOST].site
    for (other, outward, start), group in grouped(legs, lambda leg: leg[:3]).items():
        paths = [leg[3] or "." for leg in group]
        while len(paths := names.outermost(paths)) > _IN_A_COMMAND:
            paths = [names.parent(path) for path in paths]
        theirs = machines[other]
        login = theirs.site.login or theirs.label
        here, there = (names.folder_at(site, start).rstrip("/") for site in (ours, theirs.site))
        source, target = (here, f"{login}:{there}")[:: 1 if outward else -1]
        left_out = {path: names.left_out_below(f"{here}/{path}") for path in paths}
        options = sorted({f"--exclude={name}" for path in paths for name in left_out[path]})
        if outward and paths == [names.PROJECT]:
            options.append(f"--rsync-path=mkdir -p {quoting.sh(there)} && rsync")
        lines = [
            ["rsync", "-aIRs", "--copy-unsafe-links", "--backup", *options, "--"]
            + [f"{source}/./{path}" for path in paths]
            + [f"{target}/"]
        ]
        if not TRAITS[ours.system].has_rsync:
            lines = [
                ["scp", "-rp", "--", f"{source}/{path}", f"{target}/{names.parent(path)}/"]
                for path in paths
                if not any(map(names.is_credential, left_out[path]))  # scp cannot pass them over
            ]
        for line in lines:
            try:
                yield TRAITS[ours.system].command(*map(names.on_disk, line))
            except BadInput:
                continue  # no shell can carry that name


def about_packages(
    machines: Sequence[Machine],
    software: Sequence[Software | None],
    imports: Mapping[str, bool],
    allowed: Sequence[str],
) -> Iterator[Finding]:
    """`imports` says which modules the job's own code is certain to import."""
    host, ours = machines[HOST].label, software[HOST]
    for index, theirs in enumerate(software):
        if index == HOST or not (ours and theirs):
            continue
        label = machines[index].label
        found: dict[Severity, dict[Package, str]] = {"error": {}, "warning": {}}
        for module, own in ours.packages.items():
            other = theirs.packages.get(module)
            if _is_named(module, allowed) or _is_named(own.name, allowed):
                continue
            severity: Severity = "error" if imports.get(module) else "warning"
            if other is None and module in imports:
                line = f"The job imports {module}, which {theirs.python} on {label} lacks."
                found[severity][own] = line
            elif other and _differ(own, other) and own.name not in _ONLY_SHOW:
                line = f"{own.name} is {own.version} on {host}, and {other.version} on {label}."
                later = max((own, host), (other, label), key=lambda p: _numbers(p[0].version))[1]
                found[severity][own] = f"{line} The one on {later} is newer."
        for severity, lines in found.items():
            if lines:
                yield _package_finding(machines, index, theirs, severity, lines)
        if ours.version != theirs.version and not _is_named("python", allowed):
            summary = f"Python is {ours.version} on {host}, and {theirs.version} on {label}."
            fix = Fix("If the job misbehaves, use the same version of Python on both.")
            yield Finding(codes.JOB_DIFFERS, "warning", label, summary, (), fix, index)


def _package_finding(
    machines: Sequence[Machine],
    index: int,
    theirs: Software,
    severity: Severity,
    lines: Mapping[Package, str],
) -> Finding:
    label, site = machines[index].label, machines[index].site
    summary, evidence = next(iter(lines.values())), tuple(lines.values()) if len(lines) > 1 else ()
    if evidence:
        packages = some([package.name for package in lines])
        summary = f"{label} differs from {machines[HOST].label} in the packages {packages}."
    # A peer's text must not become an option or an address for pip.
    pins = [f"{p.name}=={_release(p)}" if p.version else p.name for p in lines]
    pins = [pin for pin in pins if re.fullmatch(r"\w[\w.-]*==[\w.!]+", pin)]
    install = ["uv", "pip", "install", "--python", theirs.python]
    if not theirs.uses_uv:
        install = [theirs.python, "-m", "pip", "install"]
    commands = (TRAITS[site.system].command(*install, *pins),) if pins else ()
    meant = f"If the difference is meant, add --allow-differences {next(iter(lines)).name}."
    fix = Fix(f"{meant} Otherwise install the same on {label}{':' if pins else '.'}", commands)
    return Finding(codes.JOB_DIFFERS, severity, label, summary, evidence, fix, index)


def _release(package: Package) -> str:
    """Without the build, such as +cu128, which follows the machine's GPU."""
    return package.version.partition("+")[0]


def _differ(one: Package, other: Package) -> bool:
    return bool(one.version and other.version) and _release(one) != _release(other)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)]


def about_variables(
    machines: Sequence[Machine],
    values: Sequence[Mapping[str, str | None]],
    allowed: Sequence[str],
) -> Iterator[Finding]:
    """`values` holds those that the job reads on each machine. None is one that is not set."""
    host = machines[HOST].label
    for index, theirs in enumerate(values):
        label = machines[index].label
        has_error = False
        for key, own in sorted(values[HOST].items(), key=lambda pair: SETTINGS_IN in pair[0]):
            other, name = theirs.get(key, own), key.removeprefix(SETTINGS_IN)
            if other == own or _is_named(name, allowed) or (own is None and other == MASK):
                continue
            severity: Severity = "warning" if A_PATH in (own, other) else "error"
            here, there = (value or "not set" for value in (own, other))
            summary = f"The job reads {name}, which is {here} on {host}, and {there} on {label}."
            cure = f"To give every machine the value on {host}, add --env {name}."
            if own is None:
                cure = f"Clear it on {label}, or give all machines one with --env {name}=VALUE."
            elif own == MASK:
                severity = "warning"
                summary = f"The job reads the secret {name}, which {host} has and {label} lacks."
                cure = f"A secret travels only when it is named. To send it, add --env {name}."
            if key != name and has_error:
                continue
            if key != name:
                severity = "warning"  # The job may not use the one that differs.
                summary = (
                    f"The job reads {name}, which has other settings on {label} than on {host}."
                )
                cure = "unhang never copies a file of credentials. Make them the same yourself."
            elif not name.isidentifier():
                cure = f"unhang never copies a file of credentials. Put it on {label} yourself."
            elif files := [k.removeprefix(SETTINGS_IN) for k in values[HOST] if SETTINGS_IN in k]:
                cure = f"If {listed(files, 'or')} sets it, make that file the same on {label}."
                if machines[index].site.login:
                    cure += f" If your shell sets it, add --env {name}."
            elif not any(machine.site.login for machine in machines):
                cure = f"Give {name} the same value on every machine."
            has_error |= severity == "error"
            fix = Fix(f"{cure} If the difference is meant, add --allow-differences {name}.")
            yield Finding(codes.JOB_DIFFERS, severity, label, summary, (), fix, index)


def named_in(allowed: Sequence[str]) -> list[str]:
    return [pattern for pattern in allowed if pattern != EVERYTHING]


def _is_named(name: str, allowed: Sequence[str]) -> bool:
    return name.lower() in map(str.lower, allowed)
