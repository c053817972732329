"""ufw, which writes iptables rules."""

import re
from pathlib import Path

from ...model.firewall import Lines, Opening
from ..ports import spelled
from .netfilter import Stop, Trace
from .ruleset import Ruleset
from .shell import found, installed, plain

NAME = "ufw"

_USER_CHAIN = re.compile(r"ufw6?-user-(in|out)put")


def is_on() -> bool:
    return _setting("/etc/ufw/ufw.conf", "ENABLED") == "yes" and bool(installed("ufw"))


def denies_by_default(direction: str) -> bool:
    return _setting("/etc/default/ufw", f"DEFAULT_{direction.upper()}PUT_POLICY") != "accept"


def drops_ipv6(ruleset: Ruleset) -> bool:
    """The setting takes effect when ufw starts, so rules that could be read count for more."""
    hooks = (hook for hook in ruleset.hooks if hook.chain.family == "ip6" and hook.iptables)
    shut = any(hook.policy == "drop" and "ufw6-user-input" not in hook.rules for hook in hooks)
    return _setting("/etc/default/ufw", "IPV6") == "no" and (shut or bool(ruleset.unread))


def _setting(file: str, name: str) -> str:
    try:
        text = Path(file).read_text(errors="replace")
    except OSError:
        return ""
    values = re.findall(rf"""^{name}=["']?(\w+)""", text, re.M)
    return str(values[-1]).lower() if values else ""


def runs(trace: Trace) -> bool:
    return any(map(_USER_CHAIN.fullmatch, trace.hook.rules))


def owns(stop: Stop) -> bool:
    """Whether the stop is ufw's, and comes late enough for a ufw rule to get ahead of it."""
    reached = any(_USER_CHAIN.fullmatch(trail[-1]) for trail in stop.trace.trails[: stop.entered])
    return reached and (stop.rule is None or stop.trail[-1].startswith("ufw"))


def is_default(stop: Stop) -> bool:
    return stop.rule is None or "-reject-" in stop.trail[-1]


def has_similar_rule(trace: Trace) -> bool:
    peer = f" {trace.packet.peer}/{trace.packet.peer.max_prefixlen} "
    chains = filter(_USER_CHAIN.fullmatch, trace.hook.rules)
    texts = (rule.text for chain in chains for rule in trace.hook.rules[chain])
    return any(peer in text and "--dport" in text for text in texts)


def lines(opening: Opening, sudo: str) -> Lines:
    on = f" on {plain(opening.interface)}" if opening.interface else ""
    source, target = (opening.peer, "any") if opening.arriving else ("any", opening.peer)
    if opening.twin:
        source += " port 1024:65535"
    ports = ",".join(spelled(opening.ports, ":"))
    rule = (
        f"allow {opening.direction}{on} proto tcp from {source} to {target} port {ports}"
        f" comment {opening.label}"
    )
    # The rules for different adapters have the same label.
    here = f"grep -F '{on} '" if on else "grep -v ' on '"
    listing = f'all=$(ufw show added) && (echo "$all" | {here} || true)'
    return Lines(
        f"{sudo}ufw prepend {rule}", f"{sudo}ufw delete {rule}", found(listing, opening.label)
    )
