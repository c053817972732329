"""Whether a firewall rule of unhang's on this machine is gone, or names an old address."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import socket
import sys
import time
from typing import Iterator, NamedTuple, Sequence

from .plan import Plan

_LOST_AT_BOOT = ("firewalld", "nftables", "iptables")


class AddedRule(NamedTuple):
    firewall: str
    peer: str
    ports: str


class AddedRules:
    """From the journal, since only root can read the firewall."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._added: dict[AddedRule, float] = {}
        self._saved: set[AddedRule] = set()
        if sys.platform == "win32":
            state = os.environ.get("LOCALAPPDATA", "")
        else:
            state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        for path in glob.glob(glob.escape(state) + "/unhang/firewall-*/*.json"):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                self._read(path)

    def _read(self, path: str) -> None:
        with open(path, "rb") as file:
            entry = json.load(file)
        change = entry["change"]
        rule = AddedRule(change["firewall"], change["peer"], str(change["ports"]))
        is_made = os.path.dirname(path).endswith("journal") or "peer_name" in entry  # or pasted
        if is_made and entry["host"] == socket.gethostname():
            self._added[rule] = max(self._added.get(rule, 0), os.path.getmtime(path))
            if change["type"] == "kept-rule" or rule.firewall not in _LOST_AT_BOOT:
                self._saved.add(rule)

    def suspicion(self) -> tuple[bool, str]:
        """Whether a reboot has removed one, and what to say if the machines do not meet."""
        plan = self._plan
        peers = {node.address: node.label for node in plan.nodes if node is not plan.own}
        rules = sorted(rule for rule in self._added if rule.peer in (*peers, plan.master))
        for rule in rules:
            if rule not in self._saved and sys.platform == "linux":
                booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
                rebooted = self._added[rule] < booted
                lost = "a reboot has removed it" if rebooted else "a reload removes it"
                return rebooted, (
                    f"If the machines do not connect, the likely cause is the firewall on "
                    f"{plan.own.label}. The {rule.firewall} rule for {rule.peer} "
                    f"was not kept, and {lost}. Run unhang again with --fix."
                )
        if plan.me or not rules:  # The others connect to the machine of rank 0, and not back.
            return False, ""
        addresses = " and ".join(sorted({rule.peer for rule in rules}))
        return False, (
            f"The firewall on {plan.own.label} was opened only for {addresses}. If a machine "
            "has a new address, run unhang again with --fix."
        )

    def outdated(self, addresses: Sequence[str]) -> Iterator[str]:
        """What to say, given the address that each machine has now."""
        allowed, own = {rule.peer for rule in self._added}, self._plan.own
        for place, now in enumerate(addresses[: len(self._plan.nodes)]):
            node = self._plan.nodes[place]
            if node.address in allowed and node.address != now:
                yield (
                    f"The firewall on {own.label} was opened for {node.address}, but "
                    f"{node.label} now has the address {now}. Run unhang again with --fix, which "
                    "replaces the rule."
                )
