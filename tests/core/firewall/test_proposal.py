import pytest
from hypothesis import given
from hypothesis import strategies as st

from unhang.core.firewall import ports, reading
from unhang.core.firewall.by_system import BY_SYSTEM
from unhang.core.firewall.proposal import explain, propose
from unhang.core.model.firewall import Chain, FirewallResult, Need, Reading
from unhang.core.systems.local import SYSTEM

MASTER = Need("in", "10.0.0.2", ((29500, 29500),))
DATA = Need("in", "10.0.0.2", ((32768, 60999),))
OUT = Need("out", "10.0.0.2", ((32768, 60999),))


def blocked(need, firewall="ufw", sudo=False, **fields):
    return Reading(
        0, need, (FirewallResult(firewall, "blocks", "They are dropped.", **fields),), sudo
    )


def test_one_peer_s_needs_make_one_rule():
    fix = propose([blocked(MASTER, sudo=True), blocked(DATA)], "linux")
    [command] = fix.commands
    assert command.startswith(
        "sudo ufw prepend allow in proto tcp from 10.0.0.2 to any port 29500,32768:60999 comment"
    )
    assert "stays after a reboot" in fix.summary


def test_without_sudo_the_lines_are_for_root():
    fix = propose([blocked(MASTER, "iptables", chains=(Chain("ip", "filter", "INPUT"),))], "linux")
    assert fix.commands[0].startswith("iptables -I INPUT -s 10.0.0.2 ")
    assert "as root" in fix.summary
    assert "a reboot removes it" in fix.summary


def test_nothing_is_proposed_for_an_open_firewall():
    readings = [Reading(0, MASTER), Reading(0, DATA, (FirewallResult("ufw", "allows", ""),))]
    assert propose(readings, "linux").commands == ()


def test_a_known_blocker_comes_before_suspects_and_likely_ones_before_others():
    likely = Reading(0, DATA, (FirewallResult("ufw", "unknown", ""),))
    unlikely = Reading(0, OUT, (FirewallResult("ufw", "unknown", "", unlikely=True),))
    assert "port 29500 " in propose([blocked(MASTER), likely, unlikely], "linux").commands[0]
    assert [" in " in line for line in propose([likely, unlikely], "linux").commands] == [True]
    assert " out " in propose([unlikely], "linux").commands[0]


def test_many_ranges_stay_within_multiport_s_limit():
    needs = [Need("in", "10.0.0.2", ((port, port + 1),)) for port in range(1000, 1100, 10)]
    commands = propose([blocked(need) for need in needs], "linux").commands
    assert [command.count(":") for command in commands] == [7, 3]


@pytest.mark.parametrize("text", ["a; reboot", "$(id)", "a'b", 'a"b', "a\nb", "a\n", "-j", "a b"])
def test_a_peer_s_text_never_becomes_a_command(text):
    for hostile in (
        blocked(MASTER, "ufw", interface=text),
        blocked(MASTER, "firewalld", zone=text),
        blocked(MASTER, "firewalld", policy=text),
        blocked(MASTER, "firewalld", interface=text),
        blocked(MASTER, "nftables", chains=(Chain("inet", text, "input"),)),
        blocked(MASTER, "iptables", chains=(Chain("ip", "filter", text),)),
        blocked(Need("in", text, MASTER.ports)),
    ):
        fix = propose([hostile], "linux")
        assert fix.commands == fix.undo == ()
        assert "In the settings of" in fix.summary


@pytest.mark.parametrize("peer", ["0.0.0.0", "::", "::ffff:0.0.0.0", "abc", "1.2.3"])
def test_no_rule_is_wider_than_one_peer(peer):
    assert propose([blocked(Need("in", peer, MASTER.ports))], "linux").commands == ()


def test_evidence_names_the_firewall_the_direction_and_the_closed_ports():
    both = Need("in", "10.0.0.2", MASTER.ports + DATA.ports)
    assert explain(blocked(both, ports=DATA.ports), "alpha") == (
        "ufw on alpha blocks incoming TCP from 10.0.0.2 on ports 32768-60999. They are dropped.",
    )


def test_a_reader_that_fails_gives_unknown(monkeypatch):
    failing = BY_SYSTEM[SYSTEM.name]._replace(read=lambda needs, program: 1 / 0)
    monkeypatch.setitem(BY_SYSTEM, SYSTEM.name, failing)
    [answer] = reading.read([MASTER], 0, "python")
    assert not answer.clear
    assert not answer.blockers


@given(st.sets(st.integers(1, 65535), max_size=20))
def test_port_sets_round_trip(numbers):
    spans = ports.ranges(ports.of((number, number) for number in numbers))
    assert {port for first, last in spans for port in range(first, last + 1)} == numbers
