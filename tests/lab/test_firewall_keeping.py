"""Rules that last after a reboot, with each firewall's real way of loading its saved rules."""

import os

import pytest
from msgspec.structs import replace

from tests.conftest import one_in_ci
from tests.lab import firewalls
from tests.lab.firewalls import snapshot
from tests.lab.hosts import TRAIN
from tests.lab.rows import checkup, finding, findings
from tests.lab.test_firewall_rules import (
    IN,
    IN6,
    NEEDED,
    OTHER,
    apply,
    open_ports,
    read,
    serving,
    undo,
)
from unhang.core.firewall.proposal import propose
from unhang.core.model.firewall import FirewallResult

LONG = pytest.mark.long


def private_etc(host):
    etc = host.private_folder("/etc")
    assert host.sh("stat -c %d:%i /etc") != "{0.st_dev}:{0.st_ino}\n".format(os.stat("/etc"))
    return etc


def enable(host, service):
    wants = "/etc/systemd/system/sysinit.target.wants"
    host.sh(f"mkdir -p {wants}; ln -sf /lib/systemd/system/{service}.service {wants}")


class Nftables:
    save = "(echo flush ruleset; nft list ruleset) > /etc/nftables.conf"
    experiment = f"nft insert rule inet wall input tcp dport {OTHER} accept"

    def __init__(self, host):
        self.host, self.etc = host, private_etc(host)
        firewalls.nftables(host)
        host.sh(self.save)
        enable(host, "nftables")

    def boot(self):
        self.host.sh("nft flush ruleset; nft -f /etc/nftables.conf")

    def saved(self):
        return (self.etc / "nftables.conf").read_bytes()


class Iptables:
    save = "iptables-save > /etc/iptables/rules.v4; ip6tables-save > /etc/iptables/rules.v6"
    experiment = f"iptables -I INPUT -p tcp --dport {OTHER} -j ACCEPT"

    def __init__(self, host):
        self.host, self.etc = host, private_etc(host)
        firewalls.iptables(host)
        host.sh(f"iptables -t mangle -A INPUT -j LOG; mkdir -p /etc/iptables; {self.save}")
        enable(host, "netfilter-persistent")

    def boot(self):
        self.host.sh(
            "nft flush ruleset; cd /etc/iptables; "
            "iptables-restore < rules.v4; ip6tables-restore < rules.v6"
        )

    def saved(self):
        return {file.name: file.read_bytes() for file in (self.etc / "iptables").iterdir()}


class Firewalld:
    experiment = f"firewall-cmd --add-port={OTHER}/tcp"

    def __init__(self, host):
        self.host = host
        firewalls.firewalld(host)

    def boot(self):
        self.host.sh("firewall-cmd --reload")

    def saved(self):
        return self.host.sh("firewall-offline-cmd --zone=public --list-all")


@pytest.mark.parametrize("kind", [Nftables, Iptables, pytest.param(Firewalld, marks=LONG)])
def test_a_kept_rule_alone_lasts_and_is_undone(lab, kind):
    alpha, beta = serving(lab.pair())
    firewall = kind(alpha)
    firewall.boot()
    rules, saved = snapshot(alpha), firewall.saved()
    readings = read(alpha, IN, IN6)
    alpha.sh(firewall.experiment)

    assert "stays after a reboot" in apply(alpha, readings)
    assert open_ports(beta) == {*NEEDED, OTHER}
    firewall.boot()
    assert open_ports(beta) == open_ports(beta, "fd77::1") == NEEDED

    assert "Undone: the copy in" in undo(alpha)
    assert (snapshot(alpha), firewall.saved()) == (rules, saved)


@pytest.mark.parametrize("is_read", one_in_ci([False, True], False))
@pytest.mark.parametrize("kind", one_in_ci([Nftables, Iptables, Firewalld], Nftables))
def test_a_pasted_rule_lasts_too_in_every_shell(lab, kind, is_read):
    firewalls.require("fish", "tcsh")
    alpha, beta = serving(lab.pair())
    firewall = kind(alpha)
    firewall.boot()
    before, [reading] = (snapshot(alpha), firewall.saved()), read(alpha, IN)
    unread = FirewallResult(kind.__name__.lower(), "unknown", "", interface="eth0")
    fix = propose([reading if is_read else replace(reading, walls=(unread,))], "linux")
    assert "stays after a reboot" in fix.summary
    for shell in ("bash",), ("fish", "--no-config"), ("tcsh", "-f"):
        for lines, expected in (fix.commands, NEEDED), (fix.undo, set()):
            done = alpha.run(*shell, "-c", "\n".join(lines))
            assert (done.returncode, open_ports(beta)) == (0, expected), done.output
            firewall.boot()
            assert open_ports(beta) == expected
        assert (snapshot(alpha), firewall.saved()) == before


@LONG
@pytest.mark.parametrize("kind", [Nftables, Iptables])
def test_a_rule_is_undone_after_the_user_has_saved_all_rules(lab, kind):
    alpha, beta = serving(lab.pair())
    firewall = kind(alpha)
    apply(alpha, read(alpha, IN))
    firewall.boot()
    assert open_ports(beta) == NEEDED
    alpha.sh(firewall.save)
    undo(alpha)
    firewall.boot()
    assert open_ports(beta) == set() and "unhang" not in str(firewall.saved())


@LONG
def test_firewalld_s_saved_rule_is_undone_while_it_is_stopped(lab):
    alpha, _ = lab.pair()
    firewall = Firewalld(alpha)
    saved = firewall.saved()
    apply(alpha, read(alpha, IN))
    assert firewall.saved() != saved
    alpha.kill_all()
    assert "Undone: the copy in" in undo(alpha)
    assert firewall.saved() == saved


def test_keeping_never_breaks_the_saved_rules_and_says_when_it_cannot(lab):
    alpha, beta = serving(lab.pair())
    firewall = Nftables(alpha)
    file, saved = firewall.etc / "nftables.conf", firewall.saved()
    file.write_bytes(other := saved.replace(b"wall", b"other"))
    readings = read(alpha, IN)
    assert "Not saved for inet wall input" in apply(alpha, readings)
    assert (firewall.saved(), open_ports(beta)) == (other, NEEDED)

    file.write_bytes(saved)
    alpha.sh("rm /etc/systemd/system/*.wants/nftables.service")
    assert "does not know how this machine loads" in apply(alpha, readings)
    enable(alpha, "nftables")
    assert "stays after a reboot" in apply(alpha, readings)
    file.write_bytes(saved)  # The user restores the file, while the journal has the rule as kept.
    assert "stays after a reboot" in apply(alpha, readings) and firewall.saved() != saved
    file.write_bytes(firewall.saved().replace(b"wall {", b"renamed {"))
    firewall.boot()
    assert open_ports(beta) == set()


@LONG
def test_the_launch_script_names_a_rule_that_was_not_kept(lab):
    alpha, beta = lab.pair()
    firewall = Nftables(alpha)
    alpha.sh("rm /etc/systemd/system/*.wants/nftables.service")
    assert checkup(alpha, beta, host_flags=["--fix"])[0]["verdict"] == "fixed"
    journal = alpha.home / ".local/state/unhang/firewall-journal"

    def reboot():
        alpha.kill_all()
        firewall.boot()
        for entry in journal.iterdir():
            os.utime(entry, (0, 0))

    firewall.boot()
    waiting = alpha.start("unhang-out/launch.sh", TRAIN).expect("is waiting for")
    assert "firewall" not in waiting.output
    waiting.expect("was not kept, and a reload removes it")
    reboot()
    alpha.start("unhang-out/launch.sh", TRAIN).expect("a reboot has removed it")
    alpha.kill_all()

    enable(alpha, "nftables")
    assert checkup(alpha, beta, host_flags=["--fix"])[0]["verdict"] == "fixed"
    reboot()
    for job in [host.start("unhang-out/launch.sh", TRAIN) for host in (alpha, beta)]:
        assert "trained in a world of 2" in job.wait().output and "firewall" not in job.output


@LONG
@pytest.mark.parametrize(("joins", "pasted"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("kind", [Nftables, Firewalld, firewalls.ufw])
def test_the_rule_for_an_address_that_the_peer_has_lost_is_replaced(lab, kind, joins, pasted):
    alpha, beta, stranger = lab.lan("alpha", "beta", "stranger")
    lab.configure(alpha, beta)
    alpha.env["GLOO_SOCKET_IFNAME"] = beta.env["GLOO_SOCKET_IFNAME"] = "eth0"
    firewall, old, new = kind(alpha), beta.address, "192.168.77.99"

    def check(peer, *flags):
        hosts = (beta, alpha) if joins else (alpha, beta)
        return checkup(*hosts, flags=["--peer", peer, "--peer", alpha.address, *flags])[0]

    if pasted:
        alpha.sh("\n".join(check(old)["findings"][0]["fix"]["commands"]))
        assert check(old)["verdict"] == "works" and "nothing to undo" in undo(alpha)
    else:
        assert check(old, "--fix")["verdict"] == "fixed"
    beta.sh(f"ip address flush dev eth0; ip address add {new}/24 dev eth0")
    stranger.sh(f"ip address flush dev eth0; ip address add {old}/24 dev eth0")
    alpha.sh("ip neighbour flush all")
    warning = finding(check(new), "firewall-rule-outdated")
    assert warning["machine"] == "alpha" and old in warning["summary"]

    report = check(new, "--fix")
    assert (report["verdict"], findings(report)) == ("fixed", [("master-port-blocked", "alpha")])
    if firewall:
        firewall.boot()
    firewalls.listen(alpha, *NEEDED)
    assert (open_ports(beta), open_ports(stranger)) == (NEEDED, set())


@LONG
def test_the_launch_script_names_a_rule_for_an_address_that_the_peer_has_lost(lab):
    alpha, beta = lab.pair()
    beta.firewall()
    beta.sh("ip -4 address flush dev eth0; ip address add 192.168.77.5/24 dev eth0")
    beta.address, new = "192.168.77.5", "192.168.77.99"
    lab.configure(alpha, beta)
    assert checkup(alpha, beta, flags=["--fix"])[0]["verdict"] == "fixed"
    alpha.sh(f"ip -4 address flush dev eth0; ip address add {new}/24 dev eth0")
    alpha.start("unhang-out/launch.sh", TRAIN)
    job = beta.start("unhang-out/launch.sh", "--master", new, TRAIN)
    job.expect(f"for 192.168.77.10, but alpha now has the address {new}")
