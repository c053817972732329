"""Pairing with nothing but the code, though one firewall drops all that comes in, mDNS too."""

import re

import pytest

from tests.conftest import one_in_ci
from tests.lab import firewalls, links
from tests.lab.hosts import PYTHON, wait_for
from tests.lab.rows import CODE, finding, findings
from unhang.core.pairing.newcomers import MAX_GREETED

BLOCKED = {("master-port-blocked", "alpha"), ("data-ports-blocked", "alpha")}
KNOCK = """
import socket, sys
for own in sys.argv[2:]:
    knock = socket.socket(type=socket.SOCK_DGRAM)
    knock.bind((own, 0))
    knock.sendto(b"", (sys.argv[1], 9))
"""


@pytest.fixture
def flags(tmp_path):
    return ["--json", "--python", links.without_torch(tmp_path)]


def start(host, side, *flags):
    host.env.clear()
    code = ["--code", CODE] if side == "host" else [CODE]
    return host.unhang(side, *code, *flags).expect("Waiting for")


def wait_until_announced(host):
    wait_for(lambda: ":5353" in host.sh("ss -Hlun"), what="the announcements")


def count_contacts(host):
    """Returns a function that gives each address to which the host has tried to connect."""
    host.sh(
        "nft 'table ip contacts { set tried { type ipv4_addr; flags dynamic; }; chain out { "
        "type filter hook output priority 0; oif != lo tcp flags syn add @tried { ip daddr }; }; }'"
    )
    return lambda: set(re.findall(r"\d+\.\d+\.\d+\.\d+", host.sh("nft list set ip contacts tried")))


ORDERS = ["host shut first", "host shut second", "join shut first", "join shut second"]


@pytest.mark.parametrize("order", one_in_ci(ORDERS, "join shut first"))
def test_either_side_may_be_shut_and_may_start_first(lab, flags, order):
    shut, open_ = lab.pair()
    shut.default_deny()
    side, _, place = order.split()
    sides = [(shut, side), (open_, "join" if side == "host" else "host")]
    first, second = sides if place == "first" else reversed(sides)
    programs = [start(*first, *flags)]
    wait_until_announced(first[0])
    programs.append(start(*second, *flags))
    for program in programs:
        report = program.wait().report
        assert len(report["machines"]) == 2
        assert BLOCKED & set(findings(report))


@pytest.mark.long
def test_firewalld_public_zone_is_no_obstacle(lab, flags):
    alpha, beta = lab.pair()
    firewalls.firewalld(alpha)
    host = start(alpha, "host", *flags)
    start(beta, "join", *flags)
    host.expect("Paired with beta")


def test_only_a_few_new_neighbours_are_greeted_and_none_gets_a_rule(lab, flags):
    alpha, street = lab.pair()
    old, *new = (f"192.168.77.{number}" for number in range(100, 121))
    street.add_address("eth0", *(f"{address}/24" for address in (old, *new)))
    street.firewall()
    alpha.default_deny()
    contacted = count_contacts(alpha)
    before = alpha.sh("nft list table inet wall")

    def knock(*addresses):
        for address in addresses:  # Each asks for alpha's hardware address by itself.
            street.sh(f"ip neigh flush all; {PYTHON} -IS -c '{KNOCK}' {alpha.address} {address}")

    knock(old)
    host = start(alpha, "host", "--fix", "--wait", 7, *flags)
    wait_until_announced(alpha)
    knock(*new)
    report = host.wait().report
    assert len(contacted()) == MAX_GREETED and contacted() < set(new)
    assert not report["evidence"]["probes"]
    assert not finding(report, "peer-unreachable")["fix"]["commands"]
    assert alpha.sh("nft list table inet wall") == before


@pytest.mark.parametrize("late", one_in_ci(["host", "join"], "host"))
def test_an_address_that_comes_up_after_the_start_is_used(lab, flags, late):
    alpha, beta = lab.pair()
    alpha.default_deny()
    alpha.sh("ip link set eth0 down; ip addr flush dev eth0")
    waiting = start(alpha, late, *flags)
    start(beta, "join" if late == "host" else "host", *flags)
    alpha.add_address("eth0", "192.168.77.10/24")
    report = waiting.wait().report
    assert BLOCKED & set(findings(report))
    if late == "host":
        assert f"--peer {alpha.address}" in waiting.stderr
