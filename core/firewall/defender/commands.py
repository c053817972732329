"""Windows Defender Firewall's changes, as lines for an administrator's PowerShell."""

from typing import get_args

from ...base.quoting import powershell
from ...base.text import printable
from ...model.firewall import BlockAllTurnedOff, Change, DisabledRule, Lines, Profile
from ..ports import spelled

NAME = "Windows Defender Firewall"


def lines(change: Change, sudo: str = "") -> Lines:
    if isinstance(change, DisabledRule):
        # -Name takes wildcards, and a rule's name holds a path, which may have brackets in it.
        rule = f"Get-NetFirewallRule | Where-Object Name -EQ {_text(change.name)}"
        return Lines(f"{rule} | Disable-NetFirewallRule", f"{rule} | Enable-NetFirewallRule")
    if isinstance(change, BlockAllTurnedOff):
        if change.profile not in get_args(Profile):
            raise ValueError("no such profile")
        setting = f"Set-NetFirewallProfile -Name {change.profile} -AllowInboundRules"
        return Lines(f"{setting} True", f"{setting} False")
    way, side, word = (
        ("Inbound", "Local", "from") if change.arriving else ("Outbound", "Remote", "to")
    )
    program = f" -Program {_text(change.program)}" if change.program else ""
    return Lines(
        f"New-NetFirewallRule -Name {change.label}"
        f" -DisplayName 'unhang: PyTorch {word} {change.peer}' -Direction {way} -Action Allow"
        f" -Protocol TCP -{side}Port {','.join(spelled(change.ports, '-'))}"
        f" -RemoteAddress '{change.peer}'{program} -Profile Any",
        f"Remove-NetFirewallRule -Name {change.label}",
    )


def _text(text: str) -> str:
    if printable(text) != text or "\n" in text or "\t" in text:
        raise ValueError("a line cannot hold control characters")
    return powershell(text)
