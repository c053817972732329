"""firewalld, which writes nftables or iptables rules."""

import contextlib
import re
from pathlib import Path

from .model import Lines, Opening
from .netfilter import Stop, Walk
from .ports import spelled
from .shell import plain

NAME = "firewalld"
LASTS = "The firewalld rule lasts until a reboot or reload; to keep it, repeat it with --permanent."

_PRIORITY = -32000
"""Ahead of the zone's own denials, and unlike any rule that the user is likely to have."""
_GONE = "112|252"
"""firewall-cmd's statuses for "no such zone" and "not running". Its rules are gone with either."""


def is_on() -> bool:
    """Asking firewall-cmd would be slow, and could raise a password prompt."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if name.read_bytes() == b"firewalld\n":
                return True
    return False


def runs(walk: Walk) -> bool:
    return walk.hook.chain.table == "firewalld" or "INPUT_ZONES" in walk.hook.rules


def place(walk: Walk, stop: Stop) -> dict[str, str]:
    """The policy or zone in which a rich rule gets ahead of the stop, if there is one."""
    if policy := _entered_from("POLICIES", stop.trail):
        return {"policy": policy.removeprefix("policy_")}
    zones = (_entered_from("ZONES", trail) for trail in walk.trails[: stop.entered])
    return next(({"zone": zone} for zone in zones if zone), {})


def _entered_from(dispatcher: str, trail: tuple[str, ...]) -> str:
    for parent, chain in zip(trail, trail[1:], strict=False):  # noqa: RUF007
        named = re.fullmatch(r"(?:filter_)?(?:IN|OUT)_(.+)", chain)
        if named and dispatcher in parent and "POLICIES" not in chain:
            return named[1]
    return ""


def lines(opening: Opening, sudo: str) -> Lines:
    command = f"{sudo}firewall-cmd{_place_option(opening, sudo)}"
    end = "source" if opening.arriving else "destination"
    rules = [
        f"'rule priority={_PRIORITY} family=ipv{6 if opening.ipv6 else 4}"
        f" {end} address={opening.peer} port port={ports} protocol=tcp accept'"
        for ports in spelled(opening.ports, "-")
    ]
    add, remove, query = (
        " ".join([command, *(f"--{verb}-rich-rule={rule}" for rule in rules)])
        for verb in ("add", "remove", "query")
    )
    check = f"{query} >/dev/null; case $? in 0) echo yes;; 1|{_GONE}) ;; *) false;; esac"
    return Lines(add, remove, check)


def _place_option(opening: Opening, sudo: str) -> str:
    if opening.policy:
        return f" --policy={plain(opening.policy)}"
    if opening.zone:
        return f" --zone={plain(opening.zone)}"
    if not opening.arriving:
        raise ValueError("only a policy stops outgoing connections, and its name is not known")
    if not opening.interface:
        return ""
    # An adapter in no zone prints nothing, which selects the default zone.
    lookup = f"{sudo}firewall-cmd --get-zone-of-interface={plain(opening.interface)} 2>/dev/null"
    return f' --zone="$({lookup})"'
