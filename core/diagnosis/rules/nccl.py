"""NCCL: its versions, its adapters, and the parts of it that had to be turned off."""

import re
from collections.abc import Iterator

from ...backends import NCCL
from ...backends.nccl import (
    file_settings,
    libraries_clash,
    libraries_differ,
    library_of,
    nccl_setting,
)
from ...base.text import listed
from ...model import codes
from ...model.catalogue import entry_for
from ...model.findings import Finding, Fix, Severity
from ...model.machine import Machine
from ...plan.remedies import REMEDIES
from ...trial.failures import errors_in
from ..reinstall import install_fix, pip, to_change
from ..rule import rule
from ..situation import Situation
from ..trials import facts_about
from .interfaces import adapters_of
from .names import dead_ends

_PACKAGE = re.compile(r"nvidia-nccl-cu[0-9]+==[0-9.]+")


@rule(NCCL, suspect=True)
def nccl_versions(s: Situation) -> Iterator[Finding]:
    if not libraries_differ(s.machines):
        return
    builds = [(n, m, m.torch) for n, m in enumerate(s.machines) if m.torch and m.torch.nccl]
    evidence = [
        f"{machine.label} loads {library_of(machine)} from {torch.nccl_library or 'torch itself'}, "
        f"with torch {torch.version}."
        for _, machine, torch in builds
    ]
    versions = listed(f"{library_of(machine)} on {machine.label}" for _, machine, _ in builds[:4])
    summary = f"The machines have different versions of NCCL: {versions}."
    fixes: dict[int | None, Fix] = {index: install_fix(s, index) for index in to_change(s)}
    replaced = [build for build in builds if build[2].nccl_built not in ("", build[2].nccl)]
    if len({bool(torch.hip) for _, _, torch in builds}) > 1:
        advice = "NVIDIA and AMD GPUs cannot share an NCCL job. Use gloo, or one kind of GPU."
        fixes = {None: Fix(advice)}
    elif replaced and not fixes and len({torch.nccl_built for _, _, torch in builds}) == 1:
        index, machine, torch = replaced[0]
        evidence.append(f"The torch on {machine.label} was built for NCCL {torch.nccl_built}.")
        package = f"nvidia-nccl-cu{torch.cuda.partition('.')[0]}=={torch.nccl_built}"
        fixes[index] = Fix(
            f"Make torch load its own NCCL, {torch.nccl_built}. If LD_PRELOAD or LD_LIBRARY_PATH "
            "leads to the other one, remove that entry. Otherwise install it again.",
            (pip(machine, "install", package),) if _PACKAGE.fullmatch(package) else (),
        )
    elif not fixes:
        same = Fix("Install the same build of torch, from one source, on every machine.")
        fixes[None] = same if s.builds else install_fix(s, 0)
    severity: Severity = "error" if libraries_clash(s.machines) else "warning"
    for where, fix in fixes.items():
        yield s.finding(codes.NCCL_VERSION_MISMATCH, where, summary, evidence, fix, severity)


@rule(NCCL, suspect=True)
def nccl_interface(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        endpoints, fix = NCCL.endpoints(machine), s.use_good_adapter(index, NCCL)
        how, asked = _chooser(machine), list(_asked(machine))
        if nccl_setting(machine, "NCCL_COMM_ID"):
            fix = _without_comm_id(s, index)
        if not endpoints:
            evidence = [*asked, adapters_of(machine)]
            if family := nccl_setting(machine, "NCCL_SOCKET_FAMILY"):
                evidence.append(f"NCCL_SOCKET_FAMILY is {family}.")
            summary = f"On {machine.label}, {how} matches no adapter that is up."
            if nccl_setting(machine, NCCL.interface_variable).endswith("\r"):
                summary += " The file has Windows line endings, and NCCL keeps the \\r."
            yield s.finding(codes.INTERFACE_MISSING, index, summary, evidence, fix)
        for endpoint in endpoints:
            if dead := dead_ends(s, index, endpoint.address):
                first = endpoint is endpoints[0]
                summary = (
                    f"On {machine.label}, {how} {'selects' if first else 'also matches'} "
                    f"{endpoint.interface}, which the other machines cannot reach."
                )
                matched = f"It matches {listed(e.interface for e in endpoints)}, in that order."
                severity: Severity = "error" if first else "warning"
                evidence = [*asked, matched, *dead]
                yield s.finding(
                    codes.INTERFACE_UNREACHABLE, index, summary, evidence, fix, severity
                )
                break


def _chooser(machine: Machine) -> str:
    for name in ("NCCL_COMM_ID", NCCL.interface_variable):
        if value := nccl_setting(machine, name):
            source = "" if name in machine.variables else ", from nccl.conf,"
            return f'{name}="{value.strip()}"{source}'
    return "NCCL's own choice"


def _asked(machine: Machine) -> Iterator[str]:
    if pick := machine.torch and machine.torch.nccl_pick:
        did = f"listened on {pick.address} ({pick.interface})" if pick.address else ""
        did = did or f"said: {pick.error}"
        yield f"Started alone on {machine.label}, {library_of(machine)} {did}."


def _without_comm_id(s: Situation, index: int) -> Fix:
    if "NCCL_COMM_ID" in file_settings(s.machines[index]):
        return Fix("Remove the line with NCCL_COMM_ID from ~/.nccl.conf and /etc/nccl.conf.")
    return s.set_variable(index, "NCCL_COMM_ID", None)


@rule(NCCL, suspect=True, outlasts_plan=True)
def comm_id_in_a_file(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        if (value := file_settings(machine).get("NCCL_COMM_ID")) is not None:
            summary = (
                f"nccl.conf on {machine.label} sets NCCL_COMM_ID, which overrides the address "
                "that NCCL connects to. No launch script can clear it."
            )
            evidence, fix = [f"Its value is {value!r}."], _without_comm_id(s, index)
            yield s.finding(codes.SETTING_INVALID, index, summary, evidence, fix, "warning")


@rule(NCCL)
def remedies(s: Situation) -> Iterator[Finding]:
    for trial in (t for t in s.evidence.trials if t.state == "passed"):
        failures = [t for t in s.evidence.trials if t.rung == trial.rung and t.state == "failed"]
        errors = [error for failure in failures for error in errors_in(failure)]
        for remedy in filter(None, map(REMEDIES.get, trial.remedies)):
            error = next((e for e in errors if e.code in remedy.answers), None)
            code, index = (error.code, error.lane.machine) if error else (remedy.answers[0], None)
            summary = f"NCCL works only {remedy.effect}."
            evidence = [f'"{trial.title}" passed, after the same test had failed without it.']
            if error:
                evidence += [error.line, *facts_about(code, s.machines[error.lane.machine])]
            values = [remedy.value(s, n) for n in range(len(s.machines))]
            where = f"={values[0]} on every machine"
            if len(set(values)) > 1:
                where = " to " + listed(f"{v} on {s.label(n)}" for n, v in enumerate(values) if v)
            advice = f"Set {remedy.variable}{where}, as the launch script does."
            if error and code != remedy.answers[0]:
                advice += f" Or fix the cause: {entry_for(code).fix}"
            yield s.finding(code, index, summary, evidence, Fix(advice))
