"""Paths that connect and still fail. Each fault stands beside a healthy look-alike.

Where only the probes matter, the training interpreter has no torch, which skips the trials.
"""

import pytest

from tests.lab import links
from tests.lab.hosts import PYTHON, Lab, plain_torch_trains
from tests.lab.rows import ROWS, checkup, finding, findings


@pytest.fixture
def probe(tmp_path):
    python = links.without_torch(tmp_path)

    def run(*hosts, **options):
        report = checkup(*hosts, flags=["--python", python], **options)[0]
        report["findings"] = [f for f in report["findings"] if f["code"] != "torch-missing"]
        return report

    return run


def counter(host, name):
    return int(host.sh(f"nstat -saz {name}").split()[2])


def black_hole(lab):
    alpha, beta, router = lab.routed()
    links.send_single_packets(alpha, beta)
    links.drop(router, "forward", "meta length gt 1372")
    return alpha, beta


def test_a_black_hole_is_measured_and_its_fix_works(lab, probe):
    alpha, beta = black_hole(lab)
    report = probe(alpha, beta)
    assert [code for code, _ in findings(report)] == ["mtu-black-hole"]
    hole = finding(report, "mtu-black-hole")
    assert "1372" in hole["summary"]
    {"alpha": alpha, "beta": beta}[hole["machine"]].sh("\n".join(hole["fix"]["commands"]))
    assert findings(probe(alpha, beta)) == []


@pytest.mark.long
def test_plain_torch_hangs_in_a_black_hole(lab):
    alpha, beta = black_hole(lab)
    assert not plain_torch_trains(alpha, beta)
    report, _ = checkup(alpha, beta)
    assert report["verdict"] == "blocked"
    beta.sh("\n".join(finding(report, "mtu-black-hole")["fix"]["commands"]))
    assert checkup(alpha, beta)[0]["verdict"] == "works"


def test_a_narrow_link_that_says_so_is_healthy(lab, probe):
    alpha, beta, router = lab.routed()
    links.send_single_packets(alpha, beta)
    router.sh("ip route replace 192.168.78.0/24 dev eth1 mtu lock 1300")
    assert probe(alpha, beta)["findings"] == []


def nat(lab):
    alpha, outer = lab.pair()
    beta = links.behind_nat(lab, outer, "beta")
    return Lab.configure(alpha, beta)


def test_nat_is_not_taken_for_a_firewall(lab, probe):
    report = probe(*nat(lab))
    assert findings(report) == [("nat", "beta")]
    assert "192.168.77.20" in finding(report, "nat")["evidence"][0]


@pytest.mark.long
def test_plain_torch_fails_behind_nat(lab):
    alpha, beta = nat(lab)
    assert not plain_torch_trains(alpha, beta)
    report, _ = checkup(alpha, beta)
    assert (report["verdict"], findings(report)) == ("blocked", [("nat", "beta")])


def lossy(lab):
    alpha, beta, router = lab.routed()
    links.drop(router, "forward", "numgen random mod 100 lt 4")
    return alpha, beta


def test_loss_is_not_taken_for_a_firewall(lab, probe):
    report = probe(*lossy(lab))
    assert findings(report) == []
    assert findings(report, "warning") == [("packet-loss", None)]


@pytest.mark.long
def test_plain_torch_waits_for_lost_packets(lab):
    alpha, beta = lossy(lab)
    links.torch_timings(alpha, beta)
    assert counter(alpha, "TcpRetransSegs") + counter(beta, "TcpRetransSegs") > 5


def wifi_beside_a_cable(lab):
    alpha, beta = lab.pair(("wlan0", "wlan0"))
    lab.cable(alpha, "10.9.0.1/24", beta, "10.9.0.2/24")
    links.shape([alpha, beta], "30mbit", "wlan0")
    return alpha, beta


def test_wifi_beside_a_cable_is_a_warning(lab, probe):
    report = probe(*wifi_beside_a_cable(lab))
    assert (findings(report), findings(report, "warning")) == ([], [("slow-link", None)])
    assert "eth0" in finding(report, "slow-link")["fix"]["summary"]


@pytest.mark.long
def test_plain_torch_takes_the_wifi_and_the_plan_the_cable(lab):
    alpha, beta = wifi_beside_a_cable(lab)
    links.torch_timings(alpha, beta)
    sent = {
        name: int(alpha.sh(f"cat /sys/class/net/{name}/statistics/tx_bytes"))
        for name in ("wlan0", "eth0")
    }
    assert sent["wlan0"] > 100 * sent["eth0"]
    report, _ = checkup(alpha, beta)
    assert report["verdict"] == "works"
    assert [node["endpoint"]["interface"] for node in report["plan"]["nodes"]] == ["eth0", "eth0"]


def test_a_cable_beside_unused_wifi_is_healthy(lab, probe):
    alpha, beta = lab.pair()
    lab.cable(alpha, "10.9.0.1/24", beta, "10.9.0.2/24", ("wlan0", "wlan0"))
    links.shape([alpha, beta], "30mbit", "wlan0")
    assert probe(alpha, beta)["findings"] == []


def test_a_dead_name_server_is_a_warning(lab, probe):
    alpha, beta = lab.pair()
    links.dead_name_server(alpha)
    report = probe(alpha, beta)
    assert (findings(report), findings(report, "warning")) == ([], [("slow-lookup", "alpha")])


@pytest.mark.long
def test_plain_torch_waits_for_a_dead_name_server(lab):
    alpha, beta = lab.pair()
    links.dead_name_server(alpha)
    links.torch_timings(alpha, beta)
    assert "packets 0 " not in alpha.sh("nft list table inet bad")
    assert checkup(alpha, beta)[0]["verdict"] == "works"


def one_address_on_both(lab):
    alpha, beta = lab.pair()
    lab.cable(alpha, "10.9.0.1/24", beta, "10.9.0.1/24", ("eth1", "eth1"))
    for host in alpha, beta:
        host.set_hosts(f"10.9.0.1 {host.name}")
    return alpha, beta


def test_one_address_on_both_machines(lab, probe):
    report = probe(*one_address_on_both(lab))
    assert {code for code, _ in findings(report)} == {"hostname-wrong-address"}
    assert findings(report, "warning") == [("address-duplicate", "beta")]


@pytest.mark.long
def test_plain_torch_dials_itself_at_a_shared_address(lab):
    alpha, beta = one_address_on_both(lab)
    assert not plain_torch_trains(alpha, beta)
    assert checkup(alpha, beta)[0]["verdict"] == "fixed"


def test_an_adapters_second_address_is_reached_through_the_host_name(lab, probe):
    alpha, beta = lab.pair()
    alpha.sh("ip -4 addr flush dev eth0")
    alpha.add_address("eth0", "10.9.9.1/24", f"{alpha.address}/24")
    alpha.set_hosts("127.0.1.1 alpha")
    before = alpha.sh("cat /etc/hosts")
    fix = finding(probe(alpha, beta), "interface-unusable")["fix"]
    alpha.sh("\n".join(fix["commands"]))
    assert findings(probe(alpha, beta)) == []
    alpha.sh("\n".join(fix["undo"]))
    assert alpha.sh("cat /etc/hosts") == before


@pytest.mark.long
def test_gloo_listens_in_the_lower_half_of_the_range_only(lab):
    alpha, _ = lab.pair()
    forty_groups = (
        "import psutil, torch.distributed as d; "
        "groups = [d.ProcessGroupGloo(d.HashStore(), 0, 1) for _ in range(40)]; "
        "print(*(c.laddr.port for c in psutil.Process().net_connections()))"
    )
    ports = [int(port) for port in alpha.run(PYTHON, "-c", forty_groups).stdout.split()]
    assert len(ports) == 40 and max(ports) <= (32768 + 60999) // 2 + 1


def test_a_busy_port_behind_a_narrow_firewall_needs_no_new_rule(lab, probe):
    alpha, beta = ROWS["port_is_held"].build(lab)
    alpha.firewall("tcp dport { 29500, 32768-60999 }")
    assert findings(probe(alpha, beta)) == [("master-port-busy", "alpha")]
