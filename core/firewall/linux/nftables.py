"""Rules written with nft. An accept ends only its own base chain, so each needs its own."""

from ...model.firewall import Lines, Opening
from ..ports import spelled
from .shell import found, in_sh, plain

NAME = "nftables"

_TRACK_CHAIN = '$1=="table" {f=$2; t=$3} $1=="chain" {c=$2}'


def rule(opening: Opening) -> str:
    return (
        f"{_family(opening)} {'saddr' if opening.arriving else 'daddr'} {opening.peer}"
        f" tcp {'flags ack tcp sport' if opening.replies else 'dport'}"
        f" {{ {', '.join(spelled(opening.ports, '-'))} }} accept comment {opening.label}"
    )


def chain_of(opening: Opening) -> str:
    assert opening.chain
    return " ".join(map(plain, (opening.chain.family, opening.chain.table, opening.chain.name)))


def _family(opening: Opening) -> str:
    return "ip6" if opening.ipv6 else "ip"


def for_each_chain(opening: Opening, action: str) -> str:
    """An awk program that finds where the rule belongs, and has that in f, t and c."""
    hook = f"/filter hook {opening.direction}put/ && f~/^(inet|{_family(opening)})$/"
    # Chains named in capitals are those of iptables, which refuses a table that nft has edited.
    ours = '(f=="inet" || (c~/^(IN|OUT)PUT$/)==0)'  # no "!", which a shell's history expands
    return f"{_TRACK_CHAIN} {hook} && {ours} {{{action}}}"


def lines(opening: Opening, sudo: str) -> Lines:
    text = rule(opening)
    if opening.chain is None:
        insert = for_each_chain(opening, f'print "insert rule",f,t,c,"{text};"')
        delete = f'{_TRACK_CHAIN} /{opening.label}/ {{print "delete rule",f,t,c,"handle",$NF,";"}}'
        return Lines(
            _piped("list chains", insert, sudo),
            _piped("-a list ruleset", delete, sudo),
            found("nft list ruleset", opening.label),
        )
    chain = chain_of(opening)
    delete = f'/{opening.label}/ {{print "delete rule {chain} handle",$NF,";"}}'
    listing = f"nft list tables && (nft list chain {chain} 2>/dev/null || true)"
    return Lines(
        f"{sudo}nft 'insert rule {chain} {text}'",
        _piped(f"-a list chain {chain}", delete, sudo),
        found(listing, opening.label),
    )


def _piped(listing: str, program: str, sudo: str) -> str:
    return in_sh(sudo, f'nft "$(nft {listing} | awk "$1")"', program)
