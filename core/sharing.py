"""A report fit for a forum post, with user names, paths and public addresses masked."""

import contextlib
import getpass
import re
from collections.abc import Iterator

from .addresses import parse_ip
from .findings import Finding
from .machine.model import Machine
from .report import Report
from .text import listed, printable

_HOME = re.compile(r"(?:/home/|/Users/|\\Users\\+)([^/\\\n\"']+)[/\\]", re.IGNORECASE)
_FOLDERS = re.compile(
    r"(?<![\w.:/\])])/(?!etc/|dev/|proc/)(?:[^/\s\"',:]+(?: [^/\s\"',:]+){0,2}/)+"
    r"|\b[A-Za-z]:[\\/](?:[^\\/\n\"':]+[\\/]+)*"
)
_ADDRESS = re.compile(
    r"(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){2,7})(?!\w)"
)
_TOO_COMMON = {"root", "user", "admin", "ubuntu", "public"}


def markdown(report: Report) -> str:
    """All that came from a machine stands in one code block, where nothing is rendered."""
    body = redact(printable("\n".join(_lines(report))), report.to_json().decode())
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", body))])
    return f"**unhang: {report.verdict or 'report'}**\n\n{fence}text\n{body}\n{fence}\n"


def redact(text: str, context: str = "") -> str:
    """User names are learnt from home folders, in the text and in its context."""
    users = set(_HOME.findall(text + context))
    with contextlib.suppress(OSError, KeyError, ImportError):
        users.add(getpass.getuser())
    numbers: dict[object, int] = {}

    def mask(match: re.Match[str]) -> str:
        ip = parse_ip(match[0]) or parse_ip(match[0].rstrip(":"))
        if ip is None or not ip.is_global:
            return match[0]
        return f"<public-ipv{ip.version}-{numbers.setdefault(ip, len(numbers) + 1)}>"

    text = _ADDRESS.sub(mask, _FOLDERS.sub("<path>/", text))
    for user in sorted(users, key=len, reverse=True):
        if len(user) > 2 and user.lower() not in _TOO_COMMON:
            text = re.sub(rf"(?i)(?<![a-z]){re.escape(user)}s?(?![a-z])", "<user>", text)
    return text


def _lines(report: Report) -> Iterator[str]:
    yield report.summary
    for machine in report.evidence.machines if report.evidence else ():
        yield from _machine(machine)
    for finding in report.findings:
        yield from _finding(finding)
    if report.checks:
        yield ""
    for check in report.checks:
        yield f"{check.name}: {check.state.replace('-', ' ')}. {check.reason}".strip()


def _machine(machine: Machine) -> Iterator[str]:
    torch = machine.torch.version if machine.torch and machine.torch.version else "unknown"
    yield f"\n{machine.label}: {machine.system}, torch {torch}"
    if machine.gpus:
        yield f"  GPUs: {listed(gpu.name for gpu in machine.gpus)}, driver {machine.gpu_driver}"
    for adapter in machine.adapters:
        if adapter.addresses and adapter.kind != "loopback":
            address = min(adapter.addresses, key=lambda address: ":" in address.ip)
            network = f"{address.ip}/{address.prefix}"
            yield f"  {adapter.name}: {adapter.kind}, {network}, MTU {adapter.mtu}"
    yield from (f"  {name}={value}" for name, value in machine.variables.items())


def _finding(finding: Finding) -> Iterator[str]:
    where = "".join(
        f" {w} {v}" for w, v in (("on", finding.machine), ("at", finding.location)) if v
    )
    yield f"\n{finding.severity}: {finding.code}{where}\n  {finding.summary}"
    yield from (f"  - {line}" for line in (*finding.evidence, *finding.symptoms))
    yield f"  Fix: {finding.fix.summary}"
    yield from (f"    {command}" for command in finding.fix.commands)
