"""Whether a firewall rule that unhang added on this machine may be gone."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import socket
import sys
import time

from .plan import Plan


def unkept_rule(plan: Plan) -> tuple[bool, str]:
    """Whether a reboot has removed one, and what to say."""
    if sys.platform != "linux":
        return False, ""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    peers = {plan.master, *(node.address for node in plan.nodes)}
    added: dict[tuple[str, str, str], float] = {}
    kept = set()
    for path in glob.glob(glob.escape(state) + "/unhang/firewall-journal/*.json"):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(path) as file:
            entry = json.load(file)
            rule = entry["change"]
            key = rule["firewall"], rule["peer"], str(rule["ports"])
            if entry["host"] == socket.gethostname() and key[1] in peers:
                if rule["type"] == "kept-rule":
                    kept.add(key)
                elif key[0] in ("firewalld", "nftables", "iptables"):
                    added[key] = max(added.get(key, 0), os.path.getmtime(path))
    for key in sorted(added.keys() - kept):
        rebooted = added[key] < time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        lost = "a reboot has removed it" if rebooted else "a reload removes it"
        return rebooted, (
            f"If the machines do not connect, the likely cause is the firewall on "
            f"{plan.own.label}. The {key[0]} rule that unhang added for {key[1]} was not kept, "
            f"and {lost}. Run unhang again with --keep-fix."
        )
    return False, ""
