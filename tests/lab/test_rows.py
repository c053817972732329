import click
import pytest

from tests.app.screen import rows_on_screen
from tests.conftest import one_in_ci
from tests.lab.hosts import plain_torch_trains
from tests.lab.rows import CODE, ROWS, assert_script_trains, checkup, finding, findings
from unhang.core import load_report

PAIRING = [name for name in ROWS if name != "firewalls_on_both"]

LEFT_TO_LONG = (
    *("healthy", "names_do_not_resolve", "master_is_the_other", "ports_differ"),
    *("both_are_rank_0", "world_sizes_differ", "master_is_localhost", "ubuntu_hosts_file"),
    *("healthy_with_idle_adapters", "interface_name_is_copied", "interface_is_docker0"),
    "healthy_with_firewalls",
)
"""These differ from a set-up that CI runs only in a pure rule, which has its own tests."""


def diagnose(row, alpha, beta):
    ours, theirs = checkup(alpha, beta)
    assert ours["verdict"] == theirs["verdict"] == row.verdict
    assert findings(ours)[:1] == ([(row.code, row.machine)] if row.code else [])
    assert {code for code, _ in findings(ours)} <= {row.code}
    assert ours["findings"] == theirs["findings"]
    assert [machine["name"] for machine in ours["machines"]] == ["alpha", "beta"]
    scripts = [host.home / "unhang-out/launch.sh" for host in (alpha, beta)]
    if row.verdict == "blocked":
        assert not ours["scripts"] and not any(script.exists() for script in scripts)
    else:
        assert scripts[0].read_bytes() == scripts[1].read_bytes()
    if row.code == "master-port-busy":
        assert "python" in finding(ours, row.code)["summary"]
    else:
        alpha.assert_nothing_left()
    beta.assert_nothing_left()


@pytest.mark.parametrize("name", [name for name in PAIRING if name not in LEFT_TO_LONG])
def test_the_cause_is_named(lab, name):
    alpha, beta = ROWS[name].build(lab)
    diagnose(ROWS[name], alpha, beta)


@pytest.mark.long
@pytest.mark.parametrize("name", PAIRING)
def test_from_plain_torch_to_the_users_own_script(lab, name):
    row = ROWS[name]
    alpha, beta = row.build(lab)
    assert plain_torch_trains(alpha, beta) == (row.verdict == "works")
    diagnose(row, alpha, beta)
    if row.verdict != "blocked":
        assert_script_trains(alpha, beta)


def test_with_firewalls_on_both_each_shows_its_own_fix(lab):
    hosts = ROWS["firewalls_on_both"].build(lab)
    reports = checkup(*hosts, wait=7, host_flags=["--wait", 9])
    for host, other, report in zip(hosts, reversed(hosts), reports, strict=True):
        assert report["verdict"] == "blocked"
        assert findings(report) == [("peer-unreachable", host.name)]
        commands = finding(report, "peer-unreachable")["fix"]["commands"]
        assert commands and all(other.address in command for command in commands)

    saved = [host.home / "unhang-out/report.json" for host in reversed(hosts)]
    both = hosts[0].unhang("explain", "--json", *saved).wait()
    assert both.returncode == 1
    assert findings(both.report) == [("peer-unreachable", "alpha"), ("peer-unreachable", "beta")]

    for host, report in zip(hosts, reports, strict=True):
        host.sh("\n".join(finding(report, "peer-unreachable")["fix"]["commands"]))
    assert [report["verdict"] for report in checkup(*hosts)] == ["works", "works"]


def test_several_faults_are_named_in_one_run(lab):
    alpha, beta = lab.pair()
    alpha.set_hosts("127.0.1.1 alpha")
    alpha.firewall("tcp dport 29500")
    beta.env.update(RANK="0", MASTER_PORT="12355", GLOO_SOCKET_IFNAME="Eth0")
    report, _ = checkup(alpha, beta)
    assert report["verdict"] == "blocked"
    assert set(findings(report)) == {
        ("rank-duplicate", "beta"),
        ("master-port-mismatch", "beta"),
        ("interface-missing", "beta"),
        ("hostname-loopback", "alpha"),
        ("data-ports-blocked", "alpha"),
    }
    assert "current settings" not in str(finding(report, "hostname-loopback")["evidence"])


@pytest.mark.parametrize(
    "name", one_in_ci(["ubuntu_hosts_file", "firewall_on_alpha"], "firewall_on_alpha")
)
def test_the_ending_fits_one_screen_and_verbose_has_the_rest(lab, name):
    row = ROWS[name]
    alpha, beta = row.build(lab)
    brief = alpha.unhang("host", "--code", CODE, env={"FORCE_COLOR": "1", "COLUMNS": "80"})
    verbose = beta.unhang("join", CODE, "--verbose")
    ending = click.unstyle(brief.wait().stdout).strip()
    assert rows_on_screen(ending) < 24, ending
    assert ending.startswith(f"Verdict: {row.verdict}.")
    assert ending.count(row.code) == 1
    assert (
        "./unhang-out/launch.sh train.py" if row.verdict == "fixed" else "nft 'insert"
    ) in ending
    assert ending.endswith("unhang explain ./unhang-out")
    evidence = load_report(alpha.home / "unhang-out").findings[0].evidence[0]
    for more in ("MTU 1500", "rank 0 on alpha", evidence):
        assert more in verbose.wait().output and more not in brief.output
    assert evidence in alpha.unhang("explain", "./unhang-out").wait().stdout
