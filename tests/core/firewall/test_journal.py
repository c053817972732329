import json
import os
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import astuple, replace

from tests.core import builders
from unhang.app.cli import cli as main
from unhang.core.base.errors import UnhangError
from unhang.core.firewall import change, journal, offers, outdated
from unhang.core.firewall.by_system import BY_SYSTEM
from unhang.core.firewall.planning import lines
from unhang.core.model.firewall import FirewallResult, KeptRule, Need, NoAnswer, Opening, Reading
from unhang.core.systems.local import SYSTEM

STORED = Path(__file__).with_name("journal-format-1.json")
NEED = Need("in", "192.168.77.20", ((29500, 29500),))
BLOCKED = [Reading(0, NEED, (FirewallResult("ufw", "blocks", "Dropped."),))]
OPENING = Opening("ufw", "in", NEED.peer, NEED.ports)


class Pretend:
    """An administrator whose commands fail as told. The real one is tested in the lab."""

    def __init__(self):
        self.rules, self.failure, self.helps = set(), None, True

    def read(self, needs, program):
        return [() if self.rules and self.helps else BLOCKED[0].walls]

    def in_effect(self, change):
        return change in self.rules

    def execute(self, commands):
        if self.failure:
            raise self.failure
        if commands:
            assert journal.files()
            self.rules = {OPENING} if commands == [lines(OPENING).make] else set()

    def close(self):
        pass


@pytest.fixture
def admin(monkeypatch):
    admin = Pretend()
    system = BY_SYSTEM[SYSTEM.name]._replace(administrator=lambda graphical: admin)
    monkeypatch.setitem(BY_SYSTEM, SYSTEM.name, system)
    return admin


def test_format_1_still_finds_the_rule_that_it_made():
    undo = lines(journal.load(STORED).change).undo
    assert "/unhang-fdd1d87a/" in undo
    assert "delete rule inet wall input" in undo


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (STORED.read_bytes()[:90], "damaged"),
        (b"\xff\xfe", "damaged"),
        (STORED.read_bytes().replace(b'"wall"', b'"x; reboot"'), "damaged"),
        (b"{}", "damaged"),
        (b"[]", "damaged"),
        (b'{"format": 3}', "has format 3"),
    ],
)
def test_a_bad_entry_is_named_and_kept_and_the_others_are_undone(admin, content, cause):
    change.apply(BLOCKED, graphical=False)
    bad = journal.folder() / "0.json"
    bad.write_bytes(content)
    with pytest.raises(UnhangError, match=rf"0\.json.*{cause}.*Undone: the ufw rule"):
        change.undo(graphical=False)
    assert journal.files() == [bad]
    assert bad.read_bytes() == content
    assert not admin.rules
    assert change.pending()


def test_no_change_is_made_without_a_journal(admin):
    journal.folder().write_text("in the way")
    with pytest.raises(UnhangError, match="Cannot write the firewall journal"):
        change.apply(BLOCKED, graphical=False)
    assert not admin.rules


@pytest.mark.parametrize(("failure", "kept"), [(UnhangError("no"), False), (NoAnswer("no"), True)])
def test_an_entry_stays_only_if_its_change_may_still_happen(admin, failure, kept):
    admin.failure = failure
    with pytest.raises(UnhangError, match="no"):
        change.apply(BLOCKED, graphical=False)
    assert change.pending() == kept


def test_a_rule_that_does_not_help_is_no_success(admin):
    admin.helps = False
    with pytest.raises(UnhangError, match=r"not enough.*unhang undo"):
        change.apply(BLOCKED, graphical=False)


def test_a_failed_undo_can_be_tried_again(admin):
    change.apply(BLOCKED, graphical=False)
    admin.failure = UnhangError("It is locked.")
    with pytest.raises(UnhangError, match=r"locked.*stays in the journal"):
        change.undo(graphical=False)
    admin.failure = None
    assert "Undone" in change.undo(graphical=False)[0]
    assert not change.pending()


def test_machines_that_share_a_home_keep_each_other_s_entries(admin, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "alpha")
    journal.record(OPENING)
    monkeypatch.setattr(socket, "gethostname", lambda: "beta")
    assert not change.pending()
    assert "on alpha" in change.undo(graphical=False)[0]
    assert journal.files()


def test_the_command_reports_as_json_when_it_fails_too():
    assert "nothing to undo" in CliRunner().invoke(main, ["undo"]).stdout
    journal.folder().mkdir()
    (journal.folder() / "0.json").write_text("{")
    result = CliRunner().invoke(main, ["undo", "--json"])
    assert result.exit_code == 1
    assert "damaged" in json.loads(result.stdout)["summary"]


def test_a_kept_rule_has_its_own_entry():
    rule = journal.load(STORED).change
    kept = replace(KeptRule(*astuple(rule)), file="/etc/nftables.conf")
    assert journal.load(journal.record(rule)).format == 1
    assert change.not_kept() == [rule]
    assert journal.load(journal.record(kept)) == journal.Entry(2, socket.gethostname(), kept)
    assert change.not_kept() == []
    with pytest.raises(UnhangError, match="not a file that the firewall loads"):
        journal.load(journal.record(replace(kept, file="/etc/passwd")))


def test_a_rule_is_outdated_once_its_machine_has_another_address():
    alpha, beta, gamma = map(builders.machine, range(3))
    moved = replace(beta, adapters=(builders.adapter("eth0", "192.168.77.99/24"),))
    path = journal.record(replace(journal.load(STORED).change, peer="192.168.77.20"))
    os.utime(path, (5, 5))
    assert outdated.review([alpha, moved], 0) == (), "whose address it was is not known yet"
    assert outdated.review([alpha, beta], 0) == outdated.review([alpha, gamma], 0) == ()
    assert (journal.files(), path.stat().st_mtime) == ([path], 5)
    evidence = builders.probed(alpha, moved, outdated_rules=outdated.review([alpha, moved], 0))
    assert builders.found(evidence, "warning") == [("firewall-rule-outdated", "alpha")]


@pytest.mark.parametrize(
    ("firewall", "verdict", "is_saved", "counts"),
    [
        ("ufw", "unknown", False, True),
        ("ufw", None, False, False),  # It was turned off instead.
        ("nftables", "allows", False, True),
        ("nftables", "unknown", True, True),
        ("nftables", "unknown", False, False),
    ],
)
def test_a_rule_that_was_shown_is_outdated_only_if_it_was_pasted(
    monkeypatch, firewall, verdict, is_saved, counts
):
    alpha, beta = map(builders.machine, range(2))
    moved = replace(beta, adapters=(builders.adapter("eth0", "192.168.77.99/24"),))
    rule = replace(OPENING, firewall=firewall)
    walls = (FirewallResult(firewall, verdict, ""),) if verdict else ()
    monkeypatch.setattr(offers, "read", lambda *_: [Reading(0, NEED, walls)])
    monkeypatch.setattr(offers.saved, "files_in_use", lambda: ["/etc/nftables.conf"])
    monkeypatch.setattr(offers, "read_or_nothing", lambda _: rule.label * is_saved)
    journal.record(rule, journal.OFFERED)
    assert (
        outdated.review([alpha, beta], 0, [NEED.peer]) == outdated.review([alpha, moved], 0) == ()
    )
    assert outdated.review([alpha, beta], 0) == () and not change.pending()
    assert bool(outdated.review([alpha, moved], 0)) == change.pending() == counts
