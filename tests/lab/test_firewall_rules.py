"""Reading, opening and restoring the real firewalls, judged by real TCP connections."""

import os
from pathlib import Path

import msgspec
import pytest

from tests.lab import firewalls, wine
from tests.lab.firewalls import FIREWALLS, listen, reachable, snapshot, turn_on
from tests.lab.hosts import PYTHON, UNHANG
from unhang.core.firewall.proposal import explain, propose
from unhang.core.model.firewall import Need, Reading

DRIVER = Path(__file__).with_name("firewall_driver.py")
RANGES = ((29500, 29500), (32768, 60999))
NEEDED, OTHER = {29500, 40000}, 8080
ALPHA, BETA = "192.168.77.10", "192.168.77.20"
IN, OUT = Need("in", BETA, RANGES, "eth0"), Need("out", BETA, RANGES, "eth0")
IN6 = Need("in", "fd77::2", RANGES)


def drive(host, action, argument=(), user=(), **options):
    return host.run(
        *user, PYTHON, DRIVER, action, msgspec.json.encode(argument).decode(), **options
    )


def read(host, *needs, user=()):
    done = drive(host, "read", needs, user)
    assert done.returncode == 0, done.output
    return msgspec.json.decode(done.stdout, type=list[Reading])


def apply(host, readings, user=(), **options):
    done = drive(host, "apply", readings, user, **options)
    assert done.returncode == 0, done.output
    return done.report


def undo(host, user=()):
    done = host.run(*user, UNHANG, "undo", "--json")
    assert done.returncode == 0, done.output
    return done.report["summary"]


def paste(host, lines, user=()):
    assert lines
    for line in lines:
        (host.folder / "line").write_text(f"{line}\n")
        with (host.folder / "line").open() as typed:
            done = host.run(*user, "bash", "--norc", "-i", stdin=typed)
        assert done.returncode == 0, f"{line}\n{done.output}"


def verdicts(reading):
    return [(wall.firewall, wall.verdict) for wall in reading.walls]


def open_ports(client, address=ALPHA):
    return reachable(client, address, *NEEDED, OTHER)


def serving(hosts):
    for number, host in enumerate(hosts, 1):
        host.add_address("eth0", f"fd77::{number}/64")
        listen(host, *NEEDED, OTHER)
    return hosts


@pytest.fixture
def pair(lab):
    return serving(lab.pair())


def check_pasted_fix(host, readings, connects, user=()):
    before, fix = snapshot(host), propose(readings, "linux")
    paste(host, fix.commands, user)
    assert connects() == NEEDED
    paste(host, fix.undo, user)
    assert snapshot(host) == before


@pytest.mark.parametrize("firewall", FIREWALLS)
def test_the_fix_admits_the_peer_alone_and_is_undone(lab, firewall):
    alpha, beta, gamma = serving(lab.lan("alpha", "beta", "gamma"))
    turn_on(alpha, firewall)
    before = snapshot(alpha)
    assert open_ports(beta) == set()
    inward, inward6, outward = readings = read(alpha, IN, IN6, OUT)
    assert verdicts(inward) == verdicts(inward6) == [(firewall, "blocks")]
    assert outward.clear
    assert f"{firewall} on alpha blocks incoming TCP from {BETA}" in explain(inward, "alpha")[0]

    fix = propose(readings, "linux")
    paste(alpha, fix.commands)
    assert open_ports(beta) == open_ports(beta, "fd77::1") == NEEDED
    assert open_ports(gamma) == set()
    assert verdicts(read(alpha, IN)[0]) == [(firewall, "allows")]
    # The same rule, added by the user, is not unhang's to take back.
    pasted = snapshot(alpha)
    assert "already has the rules" in apply(alpha, readings)
    assert "nothing to undo" in undo(alpha)
    assert snapshot(alpha) == pasted
    paste(alpha, fix.undo)
    assert snapshot(alpha) == before

    assert firewall in apply(alpha, [inward])
    assert open_ports(beta) == NEEDED
    applied = snapshot(alpha)
    apply(alpha, [inward])
    assert snapshot(alpha) == applied
    assert "Undone" in undo(alpha)
    assert snapshot(alpha) == before


@pytest.mark.parametrize("firewall", FIREWALLS)
def test_without_root_the_rules_are_unknown_and_the_fix_is_right(pair, firewall):
    alpha, beta = pair
    turn_on(alpha, firewall)
    if firewall == "firewalld":
        alpha.sh("firewall-cmd --zone=work --add-interface=eth0")
    user, before = firewalls.ordinary_user(alpha), snapshot(alpha)
    readings = read(alpha, IN, OUT, user=user)
    assert (firewall, "unknown") in verdicts(readings[0])
    assert {verdict for _, verdict in verdicts(readings[0])} == {"unknown"}
    assert "without root" in explain(readings[0], "alpha")[0]
    assert "needs root" in drive(alpha, "apply", readings, user).stderr

    firewalls.allow_sudo(alpha)
    check_pasted_fix(alpha, readings, lambda: open_ports(beta), user)
    assert verdicts(read(alpha, IN, user=user)[0]) == [(firewall, "blocks")]
    if firewall == "nftables":
        assert "iptables" not in apply(alpha, readings, user)
        assert open_ports(beta) == NEEDED
        undo(alpha, user)
        assert snapshot(alpha) == before


def firewalld_egress(host):
    policy = "--permanent --policy egress"
    firewalls.firewalld(
        host,
        "--permanent --new-policy egress",
        f"{policy} --add-ingress-zone HOST",
        f"{policy} --add-egress-zone ANY",
        f"{policy} --set-target REJECT",
        "--reload",
    )


OUTBOUND = {
    "ufw": lambda host: firewalls.ufw(host, "default reject outgoing"),
    "firewalld": firewalld_egress,
    "nftables": lambda host: host.sh(
        "nft 'table ip t { chain o { type filter hook output priority 0; policy drop; }; }'"
    ),
    "iptables": lambda host: host.sh("iptables -A OUTPUT -p tcp --syn -j REJECT"),
}


@pytest.mark.parametrize(
    "firewall", ["ufw", pytest.param("firewalld", marks=pytest.mark.long), "nftables", "iptables"]
)
def test_outbound_rules(pair, firewall):
    alpha, _ = pair
    OUTBOUND[firewall](alpha)
    assert open_ports(alpha, BETA) == set()
    readings = read(alpha, OUT)
    assert verdicts(readings[0]) == [(firewall, "blocks")]
    assert "outgoing TCP to" in explain(readings[0], "alpha")[0]
    check_pasted_fix(alpha, readings, lambda: open_ports(alpha, BETA))


def nft_input(rules, table="inet t", hook="input priority 0", more=""):
    return f"nft 'table {table} {{ {more} chain c {{ type filter hook {hook}; {rules}; }}; }}'"


def appended(*rules, tool="iptables"):
    return "; ".join(f"{tool} -A INPUT {rule}" for rule in rules)


RULE_SETS = [
    nft_input("policy drop; tcp dport 29500 accept"),
    nft_input("policy drop; ip saddr 192.168.77.0/24 tcp dport >= 30000 accept"),
    nft_input("policy drop; ip saddr != 192.168.77.15-192.168.77.25 accept"),
    nft_input("ip6 saddr != fd00::1 drop; udp dport != 1 drop; tcp dport != 29500 reject"),
    nft_input('iifname "eth*" tcp flags & (syn|ack) == syn tcp dport < 30000 drop'),
    nft_input("tcp flags != syn ct state new drop; tcp flags fin,rst drop; iif lo drop"),
    nft_input("policy drop; tcp flags syn / fin,syn,rst,ack th dport 40000 accept"),
    nft_input("policy drop; ct state vmap { invalid : drop, new : accept, established : accept }"),
    nft_input("policy drop; ip saddr . tcp dport { 192.168.77.20 . 40000 } accept"),
    nft_input(
        "ip saddr @bad counter log drop",
        more="set bad { type ipv4_addr; flags timeout; elements = { 192.168.77.20 timeout 1h }; };",
    ),
    nft_input(
        "policy drop; iifname vmap { eth0 : jump lan }; tcp dport 29500 accept",
        more="chain far { tcp dport 40000 drop; }; chain lan { goto far; accept; };",
    ),
    nft_input("policy drop; accept", "ip a") + "; " + nft_input("tcp dport 40000 drop", "inet b"),
    nft_input("policy drop; meta l4proto ipv6-icmp accept", "ip6 t"),
    nft_input("fib daddr type local tcp dport 29500 drop", hook="prerouting priority -300"),
    nft_input("ip protocol tcp drop", "netdev t", "ingress device eth0 priority 0"),
    nft_input("ip protocol tcp drop", "netdev t", "ingress device lo priority 0"),
    nft_input("policy drop", more="flags dormant;"),
    nft_input("policy drop; tcp dport 22 accept", hook="output priority 0"),
    nft_input("tcp dport 40000 drop", "ip filter"),
    appended("-p tcp -m multiport ! --dports 22,29000:30000 -j REJECT --reject-with tcp-reset"),
    appended("! -s 192.168.77.0/24 -j DROP", "-p tcp ! --syn -m state --state NEW -j DROP"),
    appended("-m iprange --src-range 192.168.77.15-192.168.77.25 -p tcp --dport 40000 -j DROP"),
    appended('-i eth+ -m comment --comment "-j ACCEPT" -j LOG', "-i eth+ -j DROP"),
    appended("-m limit --limit 5/s -j LOG", "-p tcp --dport 22 -m recent --update -j DROP"),
    "iptables -N a; iptables -A a -p tcp --dport 29500 -j RETURN; iptables -A a -j DROP; "
    + appended("-j a"),
    "iptables -t raw -A PREROUTING -s 192.168.77.20 -j DROP; iptables -P INPUT DROP",
    "iptables -P OUTPUT DROP",
    appended("-p tcp --dport 40000 -j DROP", tool="iptables-legacy")
    + "; "
    + appended("-p tcp --dport 29500 -j DROP"),
]


@pytest.mark.long
def test_readings_agree_with_the_kernel(pair):
    alpha, beta = pair
    opened = set()
    for rules in RULE_SETS:
        alpha.sh(f"nft flush ruleset; iptables-legacy -F; {rules}")
        truth = open_ports(beta) & NEEDED
        *single, whole = read(alpha, *(Need("in", BETA, ((p, p),)) for p in NEEDED), IN)
        said = "\n".join([rules, *explain(whole, "alpha")])
        assert {one.need.ports[0][0] for one in single if one.clear} == truth, said
        if truth != NEEDED:
            assert whole.blockers, said
            chains = [chain for wall in whole.blockers for chain in wall.chains]
            if (shape := frozenset(chains)) not in opened:
                opened.add(shape)
                check_pasted_fix(alpha, [whole], lambda: open_ports(beta) & NEEDED)


@pytest.mark.parametrize(
    ("rules", "firewall"),
    [
        (nft_input("meta mark 7 drop"), "nftables"),
        (
            nft_input(
                "add @s { ip saddr limit rate over 9/second } drop",
                more="set s { type ipv4_addr; flags dynamic; };",
            ),
            "nftables",
        ),
        (appended("-m mac ! --mac-source 02:00:00:00:00:01 -j DROP"), "iptables"),
    ],
    ids=["mark", "rate", "mac"],
)
def test_a_match_that_cannot_be_evaluated_is_unknown(lab, rules, firewall):
    alpha, _ = lab.pair()
    assert read(alpha, IN)[0].walls == ()
    alpha.sh(rules)
    [reading] = read(alpha, IN)
    assert verdicts(reading) == [(firewall, "unknown")]
    assert "cannot evaluate" in reading.walls[0].detail


@pytest.mark.long
def test_ufw_beside_other_rules(pair):
    alpha, beta = pair
    twin = f"deny in on eth0 proto tcp from {BETA} to any port 29500,32768:60999"
    firewalls.ufw(alpha, "allow 29500/tcp", twin)
    [reading] = read(alpha, IN)
    assert reading.walls[0].ports == ((32768, 60999),)
    check_pasted_fix(alpha, [reading], lambda: open_ports(beta))

    alpha.sh(f"iptables -I INPUT -s {BETA} -j DROP")
    [reading] = read(alpha, IN)
    assert verdicts(reading) == [("iptables", "blocks")]
    check_pasted_fix(alpha, [reading], lambda: open_ports(beta))

    assert read(alpha, Need("in", ALPHA, RANGES, "eth0"))[0].clear
    alpha.sh("iptables -D INPUT 1; ufw disable")
    assert read(alpha, IN)[0].clear


@pytest.mark.parametrize("backend", ["nftables", pytest.param("iptables", marks=pytest.mark.long)])
@pytest.mark.long
def test_firewalld_zone_of_a_source_and_a_reload(pair, backend):
    alpha, beta = pair
    firewalls.firewalld(alpha, "--zone=drop --add-source=192.168.77.16/28", backend=backend)
    [reading] = read(alpha, IN)
    assert [(wall.firewall, wall.zone) for wall in reading.blockers] == [("firewalld", "drop")]
    apply(alpha, [reading])
    assert open_ports(beta) == NEEDED
    alpha.sh("firewall-cmd --reload") if backend == "nftables" else alpha.kill_all()
    assert "Already undone" in undo(alpha)


def test_undo_after_a_crash_at_each_step_or_a_reboot(pair):
    alpha, _ = pair
    turn_on(alpha, "nftables")
    before, readings = snapshot(alpha), read(alpha, IN)
    for step, changed in [("record", False), ("execute", True)]:
        assert drive(alpha, "apply", readings, env={"DIE_AFTER": step}).returncode == 9
        assert (snapshot(alpha) != before) == changed
        assert drive(alpha, "undo", env={"DIE_AFTER": "execute"}).returncode == 9
        assert "Already undone" in undo(alpha)
        assert snapshot(alpha) == before
    apply(alpha, readings)
    alpha.sh("nft flush ruleset")
    assert "Already undone" in undo(alpha)
    assert "nothing to undo" in undo(alpha)


def test_an_undo_that_cannot_see_the_rules_keeps_the_journal(pair):
    alpha, _ = pair
    turn_on(alpha, "nftables")
    before = snapshot(alpha)
    apply(alpha, read(alpha, IN))
    denied = alpha.run("setpriv", "--bounding-set=-net_admin", UNHANG, "undo")
    assert denied.returncode == 1
    assert "not permitted" in denied.stderr
    undo(alpha)
    assert snapshot(alpha) == before


def test_a_terminal_is_asked_for_the_password_once(pair):
    alpha, beta = pair
    firewalls.require("openssl")
    turn_on(alpha, "iptables")
    user = firewalls.ordinary_user(alpha)
    alpha.sh(
        'echo "nobody:$(openssl passwd -6 secret):19000:0:99999:7:::" > /run/shadow; '
        "mount --bind /run/shadow /etc/shadow; "
        "printf 'Defaults timestamp_timeout=0\nnobody ALL=(ALL) ALL\n' > /etc/sudoers.d/lab"
    )
    readings = msgspec.json.encode(read(alpha, IN, IN6, user=user)).decode()
    keyboard, terminal = os.openpty()
    command = ("setsid", "--ctty", "--wait", *user, PYTHON, DRIVER, "apply", readings)
    applying = alpha.start(*command, stdin=terminal)
    assert b"password" in os.read(keyboard, 1000)
    os.write(keyboard, b"secret\n")
    assert applying.wait().returncode == 0, applying.output
    assert open_ports(beta) == NEEDED
    os.close(keyboard)
    os.close(terminal)


def test_a_window_asks_through_pkexec(pair):
    alpha, beta = pair
    firewalls.require("pkexec")
    turn_on(alpha, "nftables")
    user, graphical = firewalls.ordinary_user(alpha), {"GRAPHICAL": "1", "SHELL": "/opt/fish"}
    rules = alpha.private_folder("/etc/polkit-1/rules.d")
    rules.chmod(0o755)
    firewalls.dbus(alpha)
    readings = read(alpha, IN, user=user)
    assert "not granted" in drive(alpha, "apply", readings, user, env=graphical).stderr

    (rules / "lab.rules").write_text("polkit.addRule(function () { return polkit.Result.YES; });")
    alpha.kill_all()
    alpha.sh("rm -r /run/dbus")
    firewalls.dbus(alpha)
    listen(alpha, *NEEDED)
    apply(alpha, readings, user, env=graphical)
    assert open_ports(beta) == NEEDED


def test_without_root_a_started_service_names_the_firewall(lab):
    alpha, _ = lab.pair()
    user = firewalls.ordinary_user(alpha)
    alpha.sh("mkdir -p /run/systemd/units; ln -s 0 /run/systemd/units/invocation:nftables.service")
    assert verdicts(read(alpha, IN, user=user)[0]) == [("nftables", "unknown")]


def test_under_wine_defender_is_unknown_and_nothing_is_changed(lab):
    alpha, _ = lab.pair()
    windows = wine.Windows(alpha)

    def drive_windows(action, argument):
        argument = msgspec.json.encode(argument).decode()
        return windows.run(wine.PYTHON, wine.windows_path(DRIVER), action, argument)

    readings = msgspec.json.decode(drive_windows("read", [IN]).stdout, type=list[Reading])
    assert verdicts(readings[0]) == [("defender", "unknown")]
    assert wine.PYTHON in propose(readings, "windows").commands[0]
    assert "Cannot read the rules" in drive_windows("apply", readings).stderr
