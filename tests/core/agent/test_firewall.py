import os

import pytest

from unhang.core.agent.firewall import AddedRules
from unhang.core.agent.plan import Node, Plan
from unhang.core.firewall import journal
from unhang.core.model.firewall import Opening

ALPHA, BETA, MOVED = "192.168.77.10", "192.168.77.20", "192.168.77.99"


@pytest.fixture(autouse=True)
def private_journal(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def rules_on(me):
    nodes = [Node("alpha", ALPHA, "eth0", 1), Node("beta", BETA, "eth0", 1)]
    return AddedRules(Plan("key", "gloo", False, nodes, "launch.sh", me, "python", ALPHA, 29500))


def opened(firewall, peer):
    return journal.record(Opening(firewall, "in", peer, ((29500, 29500),)))


def test_without_a_rule_nothing_is_said():
    opened("ufw", "10.0.0.1")
    assert rules_on(0).suspicion() == (False, "")
    assert list(rules_on(0).outdated([ALPHA, MOVED])) == []


def test_a_rule_for_a_machine_that_has_moved_is_named():
    opened("ufw", ALPHA)
    assert list(rules_on(1).outdated([ALPHA, BETA])) == []
    (notice,) = rules_on(1).outdated([MOVED, BETA])
    assert f"on beta was opened for {ALPHA}, but alpha now has the address {MOVED}" in notice


def test_a_machine_that_waits_says_whom_its_firewall_lets_in():
    opened("ufw", BETA)
    assert f"only for {BETA}" in rules_on(0).suspicion()[1]


def test_a_rule_that_was_not_saved_is_gone_after_a_reboot():
    path = opened("nftables", BETA)
    assert rules_on(0).suspicion()[0] is False
    os.utime(path, (0, 0))
    rebooted, notice = rules_on(0).suspicion()
    assert rebooted and "a reboot has removed it" in notice


def test_a_rule_that_was_shown_counts_once_it_was_pasted():
    path = journal.record(Opening("ufw", "in", ALPHA, ((29500, 29500),)), journal.OFFERED)
    assert list(rules_on(1).outdated([MOVED, BETA])) == []
    journal.name_peer(path, journal.load(path), "alpha")
    assert len(list(rules_on(1).outdated([MOVED, BETA]))) == 1
