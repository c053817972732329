"""Fetching all of the kernel's rules, once."""

import functools
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..processes import capture
from . import iptables, iptables_rules, nftables_rules
from .model import Firewall
from .netfilter import Hook
from .shell import installed, is_root

LISTING_TIMEOUT = 5.0
"""A listing takes milliseconds, but sudo can stall while it looks up the host's name."""

Lister = Callable[[Sequence[str]], str | None]
"""Runs a command with the rights to read rules. Gives its output, or None if it failed."""

_refused: set[str] = set()
"""What sudo would not run without a password, or sudo itself if it stalled. It logs each try."""


@dataclass
class Ruleset:
    hooks: list[Hook] = field(default_factory=list)
    unread: set[Firewall] = field(default_factory=set)


def list_quietly(command: Sequence[str]) -> str | None:
    done = capture(command, LISTING_TIMEOUT)
    if done and done.returncode == 0:
        return done.stdout
    sudo = installed("sudo")
    if sudo and not is_root() and not _refused & {sudo, command[0]}:
        done = capture([sudo, "-n", *command], LISTING_TIMEOUT)
        if done and done.returncode == 0:
            return done.stdout
        _refused.add(command[0] if done else sudo)
    return None


def fetch(families: Collection[str], run: Lister) -> Ruleset:
    ruleset = Ruleset()
    native = _fetch_nftables(ruleset, run)
    for family in families:
        for save, variant, on_nftables in _savers(family):
            if on_nftables and native is not None and not any(map(_named_by_iptables, native)):
                continue
            dump = run([save])
            if dump is None:
                ruleset.unread.add("iptables")
                continue
            hooks = list(iptables_rules.parse(dump, family, variant))
            ruleset.hooks += hooks
            if on_nftables and native:
                # nft lists the same chains, without the details of their matches.
                listed = {(family, hook.chain.table, hook.chain.name) for hook in hooks}
                native = [hook for hook in native if _key(hook) not in listed]
    by_iptables = "iptables" in ruleset.unread
    for hook in native or ():
        ruleset.hooks.append(replace(hook, iptables=by_iptables and _named_by_iptables(hook)))
    if not installed("nft") and not installed("iptables-save"):
        ruleset.unread.add("other")
    return ruleset


def _fetch_nftables(ruleset: Ruleset, run: Lister) -> list[Hook] | None:
    if not (nft := installed("nft")):
        return None
    try:
        as_text = functools.cache(lambda: run([nft, "--terse", "list", "ruleset"]) or "")
        return list(nftables_rules.parse(run([nft, "--json", "list", "ruleset"]) or "", as_text))
    except (LookupError, TypeError, ValueError):
        ruleset.unread.add("nftables")
        return None


def _savers(family: str) -> list[tuple[str, Literal["", "nft", "legacy"], bool]]:
    """Each iptables-save with rules of its own: its path, variant, and whether on nf_tables."""
    usual = installed(iptables.program(family == "ip6", "") + "-save")
    if not usual:
        return []
    on_nftables = "nft" in os.path.basename(os.path.realpath(usual))
    variant: Literal["nft", "legacy"] = "legacy" if on_nftables else "nft"
    other = installed(iptables.program(family == "ip6", variant) + "-save")
    if not other or (on_nftables and not os.path.exists(f"/proc/net/{family}_tables_names")):
        return [(usual, "", on_nftables)]
    return [(usual, "", on_nftables), (other, variant, not on_nftables)]


def _key(hook: Hook) -> tuple[str, str, str]:
    return hook.chain.family, hook.chain.table, hook.chain.name


def _named_by_iptables(hook: Hook) -> bool:
    family, table, name = _key(hook)
    return (
        family in ("ip", "ip6")
        and table in iptables_rules.TABLES
        and name in iptables_rules.ARRIVING
    )
