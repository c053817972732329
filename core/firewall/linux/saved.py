"""Keeping a rule after a reboot, by adding it alone to what its firewall loads at boot.

Saving all the running rules would also save those of Docker, a VPN, or the user's experiments.
"""

import itertools
import os
from collections.abc import Callable, Collection
from pathlib import Path
from shlex import quote

from msgspec.structs import astuple, replace

from ...model.firewall import Change, KeptRule, Lines, Opening
from . import firewalld, iptables, nftables
from .iptables_rules import ARRIVING, TABLES
from .shell import in_sh

LOST_AT_BOOT = ("firewalld", "nftables", "iptables")

_BOOT_FILES = {
    "nft": (
        ("nftables", "/etc/sysconfig/nftables.conf"),
        ("nftables", "/etc/nftables.conf"),
    ),
    "iptables": (
        ("netfilter-persistent", "/etc/iptables/rules.v4"),
        ("iptables", "/etc/sysconfig/iptables"),
        ("iptables", "/etc/iptables/iptables.rules"),
    ),
    "ip6tables": (
        ("netfilter-persistent", "/etc/iptables/rules.v6"),
        ("ip6tables", "/etc/sysconfig/ip6tables"),
        ("ip6tables", "/etc/iptables/ip6tables.rules"),
    ),
}
"""For each program: the services that start it at boot, and the file that each gives it."""
_EDIT = "sed -i --follow-symlinks"


def files_in_use() -> tuple[str, ...]:
    wanted = list(Path("/etc/systemd/system").glob("*.wants"))
    return tuple(
        file
        for service, file in itertools.chain(*_BOOT_FILES.values())
        if os.path.isfile(file) and any(os.path.lexists(f / f"{service}.service") for f in wanted)
    )


def keeping(opening: Opening, in_use: Collection[str]) -> KeptRule | None:
    """None if the machine loads that firewall's rules in a way that unhang does not know."""
    files = [""] if opening.firewall == "firewalld" else _boot_files(opening)
    kept = KeptRule(*astuple(opening))
    return next((replace(kept, file=file) for file in files if file in ("", *in_use)), None)


def not_saved(changes: Collection[Change]) -> list[Opening]:
    """The rules among them that a reboot removes."""
    kept = {change.rule for change in changes if isinstance(change, KeptRule)}
    openings = (change for change in changes if type(change) is Opening)
    return [one for one in openings if one.firewall in LOST_AT_BOOT and one not in kept]


def lines(kept: KeptRule, sudo: str) -> Lines:
    if kept.rule.firewall == "firewalld":
        return firewalld.lines(kept.rule, sudo, permanent=True)
    if kept.file not in _boot_files(kept.rule):
        raise ValueError("this is not a file that the firewall loads at boot")
    write = _nftables if kept.rule.firewall == "nftables" else _iptables
    return write(kept.rule, kept.file, sudo)


def _boot_files(opening: Opening) -> list[str]:
    program = {
        "nftables": "nft",
        "iptables": iptables.program(opening.ipv6, iptables.chain_of(opening).variant),
    }.get(opening.firewall, "")
    return [file for _, file in _BOOT_FILES.get(program, ())]


def _nftables(opening: Opening, file: str, sudo: str) -> Lines:
    insert = "insert rule $f $t $c $1"
    fits = f'nft --check "flush ruleset; include \\"{file}\\"; {insert}" >/dev/null 2>&1'
    # One error makes nft load nothing. So the line must stay valid if the user removes the chain.
    add = f'{_EDIT} "\\$a add table $f $t; add chain $f $t $c; {insert}" {file}'
    unfit = f'echo "Not saved for $f $t $c: {file} lacks that chain, or has an error."'
    unfit += "; false" if opening.chain else ""  # Other chains may be those of Docker or a VPN.
    keep = f"while read f t c; do if {fits}; then {add}; else {unfit}; fi; done"
    if opening.chain:
        chain = nftables.chain_of(opening)
        make = in_sh(sudo, f"echo {chain} | {keep}", nftables.rule(opening))
    else:
        chain, chains = ".*", nftables.for_each_chain(opening, "print f,t,c")
        make = in_sh(sudo, f'nft list chains | awk "$2" | {keep}', nftables.rule(opening), chains)
    # The second form is the rule as nft lists it, if the user has saved all rules since.
    ours = (
        f"/^add table .* insert rule {chain.replace('/', '.')} .* comment {opening.label}$/",
        f'/^[[:space:]]*ip6* [sd]addr .* accept comment "{opening.label}"$/',
    )
    return _in_file(file, sudo, make, lambda action: ";".join(line + action for line in ours))


def _iptables(opening: Opening, file: str, sudo: str) -> Lines:
    chain = iptables.chain_of(opening)
    if chain.table not in TABLES or chain.name not in ARRIVING:
        raise ValueError("this is not a built-in chain")
    table = f"/^\\*{chain.table}[[:space:]]*$/,/^COMMIT/"
    add = quote(f"{table} s/^COMMIT/-I {iptables.rule(opening)}\\n&/")
    ours = f"/^[^#]*-[AI] {chain.name} .*--comment .*{opening.label}/"
    make = f"{sudo}{_EDIT} {add} {file}"
    return _in_file(file, sudo, make, lambda action: f"{table}{{{ours}{action}}}")


def _in_file(file: str, sudo: str, make: str, script: Callable[[str], str]) -> Lines:
    """`script` gives a sed script that applies one command to unhang's lines."""
    check = f"[ ! -e {file} ] || sed -n {quote(script('p'))} {file}"
    return Lines(make, f"{sudo}{_EDIT} {quote(script('d'))} {file}", check)
