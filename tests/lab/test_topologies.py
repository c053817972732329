"""Networks other than one cable, and users other than one who has set four variables."""

import pytest

from tests.lab.hosts import Lab, plain_torch_trains
from tests.lab.rows import assert_script_trains, checkup, finding, findings


def planned(report, index):
    return {s["name"]: s["value"] for s in report["plan"]["nodes"][index]["settings"]}


@pytest.mark.long
def test_twins_with_nothing_set_pair_by_the_code_alone_over_ipv6(lab):
    one, other = lab.host("ubuntu"), lab.host("ubuntu")
    lab.cable(one, "fd77::10/64", other, "fd77::20/64")
    for host in one, other:
        host.set_hosts("127.0.1.1 ubuntu")
    report, _ = checkup(one, other)
    assert report["verdict"] == "fixed"
    assert findings(report) == [("hostname-loopback", "ubuntu")] * 2
    assert [f["machine_index"] for f in report["findings"][:2]] == [0, 1]
    assert planned(report, 1)["MASTER_ADDR"] == "fd77::10"
    assert [planned(report, n)["RANK"] for n in (0, 1)] == ["0", "1"]


def test_a_device_between_routed_machines_is_told_from_their_own_firewalls(lab):
    alpha, beta, router = lab.routed()
    router.sh(
        "nft 'table inet wall { chain through { type filter hook forward priority 0; "
        "ct state established accept; tcp dport 29500 accept; drop; }; }'"
    )
    report, _ = checkup(alpha, beta)
    assert (report["verdict"], findings(report)) == ("blocked", [("data-ports-blocked", None)])
    assert "between the machines" in finding(report, "data-ports-blocked")["summary"]


@pytest.mark.long
def test_a_healthy_routed_pair_works(lab):
    alpha, beta, _ = lab.routed()
    report, _ = checkup(alpha, beta)
    assert (report["verdict"], report["findings"]) == ("works", [])


@pytest.mark.long
def test_the_plan_goes_round_a_blocked_path(lab):
    alpha, beta = lab.pair()
    lab.cable(alpha, "10.9.0.1/24", beta, "10.9.0.2/24", ("eth1", "eth1"))
    alpha.firewall("iifname eth1")
    report, _ = checkup(alpha, beta)
    assert (report["verdict"], findings(report)) == ("fixed", [("master-port-blocked", "alpha")])
    assert planned(report, 1)["GLOO_SOCKET_IFNAME"] == "eth1"
    assert "eth1" in finding(report, "master-port-blocked")["fix"]["summary"]


@pytest.mark.long
def test_a_firewall_that_gloo_does_not_meet_today_is_a_warning(lab):
    alpha, beta = lab.pair()
    beta.firewall()
    assert plain_torch_trains(alpha, beta)
    report, _ = checkup(alpha, beta)
    assert (report["verdict"], findings(report)) == ("works", [])
    assert findings(report, "warning") == [("data-ports-blocked", "beta")]


@pytest.mark.long
def test_the_joiner_may_be_rank_0(lab):
    alpha, beta = lab.pair()
    Lab.configure(beta, alpha)
    report, _ = checkup(alpha, beta)
    assert (report["verdict"], report["findings"]) == ("works", [])
    assert planned(report, 0)["MASTER_ADDR"] == beta.address


def stale_hosts_entry(alpha, beta):
    beta.set_hosts("192.168.1.77 beta")
    alpha.set_hosts("192.168.1.66 alpha")


def two_families(alpha, beta):
    alpha.add_address("eth0", "fd77::10/64")
    beta.add_address("eth0", "fd77::20/64")
    beta.set_hosts("fd77::20 beta")


def worlds_of_one(alpha, beta):
    for host in alpha, beta:
        host.env.update(WORLD_SIZE="1", RANK="0", MASTER_ADDR="localhost")


def a_rank_that_nobody_starts(alpha, beta):
    alpha.env["WORLD_SIZE"] = beta.env["WORLD_SIZE"] = "3"


def a_master_name_that_only_the_master_knows(alpha, beta):
    alpha.env["MASTER_ADDR"] = beta.env["MASTER_ADDR"] = "alpha"
    beta.set_hosts(f"{beta.address} beta")


def debugging_on_one_side(alpha, beta):
    alpha.env["TORCH_DISTRIBUTED_DEBUG"] = "DETAIL"


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (stale_hosts_entry, "hostname-wrong-address"),
        (debugging_on_one_side, "setting-mismatch"),
        (two_families, "address-family-mismatch"),
        (worlds_of_one, "separate-worlds"),
        (a_rank_that_nobody_starts, "rank-missing"),
        (a_master_name_that_only_the_master_knows, "master-addr-wrong"),
    ],
)
def test_faults_beyond_the_usual_rows(lab, fault, code):
    alpha, beta = lab.pair()
    fault(alpha, beta)
    assert not plain_torch_trains(alpha, beta)
    report, _ = checkup(alpha, beta)
    assert report["verdict"] == "fixed"
    assert {found for found, _ in findings(report)} == {code}
    assert_script_trains(alpha, beta)


@pytest.mark.long
def test_machines_may_run_unequal_numbers_of_ranks(lab):
    alpha, beta = lab.pair()
    alpha.env.clear()
    beta.env.clear()
    report, _ = checkup(alpha, beta, host_flags=["--procs", 2])
    assert (report["verdict"], findings(report)) == ("works", [])
    assert [lane["rank"] for lane in report["evidence"]["trials"][-1]["lanes"]] == [0, 1, 2]


@pytest.mark.long
def test_of_four_hosts_the_faulty_one_is_named_and_trains_after_its_fix(lab):
    hosts = lab.lan("alpha", "beta", "gamma", "delta")
    hosts[2].firewall()
    reports = checkup(*hosts, flags=["--fix"])
    for report in reports:
        assert (report["verdict"], findings(report)) == ("fixed", [("data-ports-blocked", "gamma")])
    lanes = reports[0]["evidence"]["trials"][-1]["lanes"]
    assert {lane["rank"]: lane["state"] for lane in lanes} == dict.fromkeys(range(4), "passed")
    assert [bool(host.sh("nft list ruleset")) for host in hosts] == [False, False, True, False]


def test_one_machine_alone(lab):
    alpha, _ = lab.pair()
    alpha.set_hosts("127.0.1.1 alpha")
    (alpha.home / "out").mkdir()
    (alpha.home / "out/launch.sh").write_text("mine")
    done = alpha.unhang("check", "--json", "--out", "out").wait()
    assert (done.returncode, done.report["verdict"]) == (0, "works")
    assert findings(done.report, "warning") == [("hostname-loopback", "alpha")]
    assert len(done.report["evidence"]["trials"][-1]["lanes"]) == 2
    assert (alpha.home / "out/launch.sh.1.bak").read_text() == "mine"
    assert {c["name"]: c["state"] for c in done.report["checks"]}["network"] == "not-checked"
    alpha.assert_nothing_left()
