"""A report fit for a forum post, with secrets, user names, paths and public addresses masked."""

import re
import textwrap
from collections.abc import Iterator

from ..agent.masking import masked_text
from ..backends.gpus import installed
from ..backends.nccl import library_of
from ..base.text import counted, listed, printable
from ..model.causes import Cause, causes
from ..model.machine import Machine
from ..model.report import Report
from .masking import Mask

MAX_CHARACTERS = 30_000
"""Discourse, which runs the PyTorch forum, takes 32 000 in a post."""
WIDTH = 100


def markdown(report: Report) -> str:
    """All that came from a machine stands in one code block, where nothing is rendered."""
    mask = Mask(report.to_json().decode(), _host_names(report))
    lines = printable(masked_text("\n".join(_lines(report)))).split("\n")
    kept: list[str] = []
    room = MAX_CHARACTERS
    for place, line in enumerate(lines):
        kept.append(_wrapped(mask(line)))
        if (room := room - len(kept[-1]) - 1) < 0:
            kept[-1] = f"[{counted(len(lines) - place, 'more line')} in the full report]"
            break
    body = "\n".join(kept)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", body))])
    return f"**unhang: {report.verdict or 'report'}**\n\n{fence}text\n{body}\n{fence}\n"


def _host_names(report: Report) -> Iterator[str]:
    yield from (machine.name for machine in report.machines)
    for machine in report.evidence.machines if report.evidence else ():
        yield from (machine.name, machine.variables.get("MASTER_ADDR", ""))


def _wrapped(line: str) -> str:
    """A forum scrolls a code block sideways. Commands are indented most, and stay whole."""
    if len(line) <= WIDTH or line.startswith("    "):
        return line
    return textwrap.fill(
        line, WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )


def _lines(report: Report) -> Iterator[str]:
    yield report.summary
    for machine in report.evidence.machines if report.evidence else ():
        yield from _machine(machine)
    for cause in causes(report.findings):
        yield from _cause(cause)
    if plan := report.plan:
        yield f"\nThe launch script: {plan.backend}. {plan.path_reason}"
        for node in plan.nodes:
            settings = (f"{s.name}={s.value}" for s in node.settings if s.value is not None)
            yield f"  {node.label}: {' '.join(settings)}"
    if report.checks:
        yield ""
    for check in report.checks:
        yield f"{check.title}: {check.state.replace('-', ' ')}. {check.reason}".strip()


def _machine(machine: Machine) -> Iterator[str]:
    torch = machine.torch.version if machine.torch and machine.torch.version else "unknown"
    yield f"\n{machine.label}: {machine.system}, torch {torch}"
    if cards := listed(f"{gpu.name} {gpu.architecture}".strip() for gpu in installed(machine)):
        library = library_of(machine) or "no NCCL"
        yield f"  GPUs: {cards}, driver {machine.gpu_driver or 'unknown'}, {library}"
    for adapter in machine.adapters:
        if adapter.addresses and adapter.kind != "loopback":
            address = min(adapter.addresses, key=lambda address: ":" in address.ip)
            network = f"{address.ip}/{address.prefix}"
            yield f"  {adapter.name}: {adapter.kind}, {network}, MTU {adapter.mtu}"
    yield from (f"  {name}={value}" for name, value in machine.variables.items())


def _cause(cause: Cause) -> Iterator[str]:
    first, findings = cause.first, cause.findings
    on = f" on {listed(cause.machines)}" if cause.machines else ""
    at = f" at {first.location}" if first.location else ""
    yield f"\n{first.severity}: {first.code}{on}{at}"
    yield from dict.fromkeys(f"  {finding.summary}" for finding in findings)
    yield from dict.fromkeys(f"  - {line}" for f in findings for line in (*f.evidence, *f.symptoms))
    yield from (f"  {line}" for text in first.possible_causes for line in text.split("\n"))
    for fix in dict.fromkeys(finding.fix for finding in findings):
        machines = listed(finding.machine for finding in findings if finding.fix == fix)
        yield f"  Fix{f' on {machines}' if len(findings) > 1 else ''}: {fix.summary}"
        yield from (f"    {command}" for command in fix.commands)
