"""Rules written with iptables, on nf_tables or legacy."""

from ...model.firewall import Chain, Lines, Opening
from ..ports import spelled
from .shell import found, in_sh, plain

NAME = "iptables"


def program(ipv6: bool, variant: str) -> str:
    return ("ip6tables" if ipv6 else "iptables") + (f"-{plain(variant)}" if variant else "")


def chain_of(opening: Opening) -> Chain:
    return opening.chain or Chain("", "filter", "INPUT" if opening.arriving else "OUTPUT")


def rule(opening: Opening) -> str:
    return (
        f"{plain(chain_of(opening).name)} {'-s' if opening.arriving else '-d'} {opening.peer}"
        f" -p tcp{' --tcp-flags ACK ACK' if opening.replies else ''}"
        f" -m multiport --{'s' if opening.replies else 'd'}ports"
        f" {','.join(spelled(opening.ports, ':'))} -m comment --comment {opening.label} -j ACCEPT"
    )


def lines(opening: Opening, sudo: str) -> Lines:
    chain = chain_of(opening)
    table = "" if chain.table == "filter" else f" -t {plain(chain.table)}"
    tool = program(opening.ipv6, chain.variant) + table
    insert, delete = f"{tool} -I {rule(opening)}", f"{tool} -D {rule(opening)}"
    check = found(f"{tool} -S {chain.name}", opening.label)
    if opening.chain:
        return Lines(sudo + insert, sudo + delete, check)
    # Inserting into a chain that is not in use would create it, and the undo would leave it.
    return Lines(
        in_sh(sudo, f"if {tool} -S {chain.name} | grep -qv ACCEPT; then {insert}; fi"),
        in_sh(sudo, f"if {tool} -S | grep -q {opening.label}; then {delete}; fi"),
        check,
    )
