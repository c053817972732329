"""firewalld, which writes nftables or iptables rules."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...model.firewall import Lines, Opening
from ..ports import spelled
from .netfilter import Hook, Stop
from .ruleset import Lister
from .shell import in_sh, installed, plain

NAME = "firewalld"

_PRIORITY = -32000
"""Ahead of the zone's own denials, and different from any rule that the user is likely to have."""
_GONE = "112|140"
"""firewall-cmd's statuses for "no such zone" and "no such policy"."""
_RUNNING = "grep -qsx firewalld /proc/[0-9]*/comm"
_DISPATCHER = re.compile(
    r"(filter_)?((IN|OUT)PUT_(ZONES|POLICIES)\w*|IN_.+_to_HOST|OUT_HOST_to_.+)"
)
"""The chains that enter zones and policies. The last two are those of release 2.5."""


def is_on() -> bool:
    """Asking firewall-cmd would be slow, and could raise a password prompt."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if name.read_bytes() == b"firewalld\n":
                return True
    return False


def runs(hook: Hook) -> bool:
    return hook.chain.table == "firewalld" or "INPUT_direct" in hook.rules


def with_policies(hooks: Sequence[Hook], run: Lister) -> list[Hook]:
    """With iptables, the name of a chain does not tell a policy from a zone."""
    program = installed("firewall-cmd")
    if not (program and any(hook.iptables and runs(hook) for hook in hooks)):
        return list(hooks)
    names = frozenset((run([program, "--get-policies"]) or "").split())
    return [replace(hook, policies=names) for hook in hooks]


def place(stop: Stop) -> dict[str, str]:
    """The policy or zone in which a rich rule gets ahead of the stop, if there is one."""
    hook, entered = stop.trace.hook, stop.trace.trails[: stop.entered]
    places = [_dispatched(hook, trail) for trail in entered if len(trail) > 1]
    own = (_dispatched(hook, stop.trail[:end]) for end in range(2, len(stop.trail) + 1))
    policies = [found for found in own if "policy" in found]
    zones = [found for found in places if "zone" in found and stop.trace.packet.arriving]
    return next(iter(policies or zones), {})


def _dispatched(hook: Hook, trail: tuple[str, ...]) -> dict[str, str]:
    """The zone or policy whose main chain the trail ends in."""
    parent, chain = trail[-2:]
    named = re.fullmatch(r"(?:filter_)?(?:IN|OUT)_(policy_)?(.+)", chain)
    if not named or not _DISPATCHER.fullmatch(parent):
        return {}
    return {"policy" if named[1] or named[2] in hook.policies else "zone": named[2]}


def lines(opening: Opening, sudo: str, *, permanent: bool = False) -> Lines:
    place, tool = _place_option(opening), "firewall-cmd" + " --permanent" * permanent
    query = _call(f"firewall-cmd{place}", "query", opening)
    check = f"{query} >/dev/null; case $? in 0) echo yes;; 1|{_GONE}) ;; *) ! {_RUNNING};; esac"
    if opening.zone or opening.policy:
        add, remove = (_call(sudo + tool + place, verb, opening) for verb in ("add", "remove"))
    else:
        # A zone that is bound to the peer's address comes before the adapter's zone. Only root can
        # tell which that is, so the rule, which names one peer, goes into each zone with sources.
        zones = f'"{_adapter_s_zone(opening)}" $(firewall-cmd --get-active-zones | awk "$1")'
        loop = f'for z in {zones}; do {tool} -q --zone="$z" "$2" || exit; done'
        with_sources = '/^[^ ]/ {z=$1} $1=="sources:" {print z}'
        add, remove = (
            " && ".join(in_sh(sudo, loop, with_sources, one) for one in _options(verb, opening))
            for verb in ("add", "remove")
        )
    if permanent:  # The saved rule must be found while firewalld is stopped, too.
        either = f'tool=firewall-offline-cmd; {_RUNNING} && tool="{tool}"; $tool{place}'
        answer = f"case $? in 0) echo yes;; 1|127|{_GONE}) ;; *) false;; esac"
        check = f"{_call(either, 'query', opening)} >/dev/null; {answer}"
        if opening.zone or opening.policy:
            remove = in_sh(sudo, f'{either} "$@"', *_options("remove", opening))
    return Lines(add, remove, check)


def _call(command: str, verb: str, opening: Opening) -> str:
    quoted = (option.replace("=", "='", 1) + "'" for option in _options(verb, opening))
    return " ".join([command, *quoted])


def _options(verb: str, opening: Opening) -> list[str]:
    end = "source" if opening.arriving else "destination"
    return [
        f"--{verb}-rich-rule=rule priority={_PRIORITY} family=ipv{6 if opening.ipv6 else 4}"
        f" {end} address={opening.peer} port port={ports} protocol=tcp accept"
        for ports in spelled(opening.ports, "-")
    ]


def _place_option(opening: Opening) -> str:
    if opening.policy:
        return f" --policy={plain(opening.policy)}"
    if opening.zone:
        return f" --zone={plain(opening.zone)}"
    if not opening.arriving:
        raise ValueError("only a policy stops outgoing connections, and its name is not known")
    return f' --zone="{_adapter_s_zone(opening)}"'


def _adapter_s_zone(opening: Opening) -> str:
    """An adapter in no zone gives nothing, which selects the default zone."""
    if not opening.interface:
        return ""
    return f"$(firewall-cmd --get-zone-of-interface={plain(opening.interface)} 2>/dev/null)"
