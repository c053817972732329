"""The checkup under Wine, with Windows builds of Python and torch."""

import json
import signal

import pytest

from tests.lab import stand_in, wine
from tests.lab.hosts import TRAIN, wait_for

PATIENCE = 600
"""Under Wine, importing torch takes ten times as long on a busy machine as on an idle one."""

pytestmark = pytest.mark.timeout(3 * PATIENCE)


def checkup(alpha, beta, *flags, each=((), ())):
    """The host's report, once both machines have ended and agreed."""
    code, flags = "correct horse", ("--json", *flags)
    runs = [
        alpha.unhang("host", "--code", code, *flags, *each[0], **_deadline(alpha)),
        beta.unhang("join", code, "--peer", "192.168.77.10", *flags, *each[1], **_deadline(beta)),
    ]
    hosted, joined = (run.wait(PATIENCE + 10).report for run in runs)
    assert (hosted["verdict"], hosted["findings"]) == (joined["verdict"], joined["findings"])
    for run in runs:
        assert "Traceback" not in run.stderr, run.stderr
        assert run.returncode == (hosted["verdict"] not in ("works", "fixed"))
    return hosted


def _deadline(machine):
    return {"seconds": PATIENCE} if isinstance(machine, wine.Windows) else {}


def errors(report):
    return {(f["code"], f["machine"]): f for f in report["findings"] if f["severity"] == "error"}


def assert_no_python_left(*machines):
    wait_for(lambda: not any(m.pythons() for m in machines), 30, "every Python to end")


def mislead(host):
    """As a Hyper-V switch does, an idle adapter takes the host name's first address."""
    host.idle_adapter("vEthernet", "172.28.0.1/20")
    host.set_hosts(f"172.28.0.1 {host.name}")


WRONG_NAMES = {("interface-missing", "alpha"), ("interface-missing", "beta")}


def with_wrong_names(lab):
    hosts = lab.pair(("Wi-Fi", "Réseau"))
    hosts[0].env["GLOO_SOCKET_IFNAME"] = "WiFi"
    hosts[1].env["GLOO_SOCKET_IFNAME"] = "Réseau"
    mislead(hosts[0])
    return hosts


@pytest.mark.long
def test_blocked_data_ports_are_named_beside_a_wrong_name(lab):
    hosts = with_wrong_names(lab)
    hosts[0].firewall("tcp dport 29000-30000")
    report = checkup(*map(wine.Windows, hosts))
    assert report["verdict"] == "blocked"
    assert set(errors(report)) == {*WRONG_NAMES, ("data-ports-blocked", "alpha")}


def test_a_wrong_name_and_then_a_script_that_trains(lab):
    alpha, beta = map(wine.Windows, hosts := with_wrong_names(lab))
    report = checkup(alpha, beta, "--out", "Jörg & 漢")
    assert (report["verdict"], set(errors(report))) == ("fixed", WRONG_NAMES)
    found = errors(report)["interface-missing", "alpha"]
    assert 'as "Wi-Fi"' in found["summary"] and "launch.cmd" in found["fix"]["summary"]
    assert report["scripts"][0].endswith("Jörg & 漢\\launch.cmd")
    assert len({(host.home / "Jörg & 漢" / "launch.cmd").read_bytes() for host in hosts}) == 1
    assert_no_python_left(alpha, beta)


@pytest.mark.long
def test_the_exported_script_trains_where_no_variable_would(lab):
    """The usual pair: the right name gives a link-local address, and so may the host name."""
    hosts = lab.pair(("Wi-Fi", "Wi-Fi"))
    for host in hosts:
        mislead(host)
        host.env["GLOO_SOCKET_IFNAME"] = "Wi-Fi"
    machines = [wine.Windows(host) for host in hosts]
    report = checkup(*machines, "--out", ".")
    assert report["verdict"] == "fixed"
    assert set(errors(report)) == {("interface-unreachable", host.name) for host in hosts}

    command = ("cmd", "/c", "launch.cmd", wine.windows_path(TRAIN), "a b")
    jobs = [
        machine.start(*command, seconds=PATIENCE, env={"PYTHONPATH": ""}) for machine in machines
    ]
    for rank, job in enumerate(jobs):
        assert job.wait(PATIENCE).returncode == 0, job.output
        assert f'rank {rank} trained in a world of 2 with ["a b"]' in job.stdout


@pytest.mark.long
def test_gpus_are_tested_with_the_address_that_the_script_pins(lab):
    """Both the adapter's name and the host name give gloo a link-local address."""
    hosts = lab.pair(("Wi-Fi", "Wi-Fi"))
    for number, host in enumerate(hosts, 1):
        host.add_address("Wi-Fi", f"fe80::{number}/64")
        host.set_hosts(f"fe80::{number} {host.name}")
        host.env["GLOO_SOCKET_IFNAME"] = "Wi-Fi"
    machines, gpu = [wine.Windows(host) for host in hosts], stand_in.variables()
    for machine in machines:
        machine.env["STAND_IN_GPU"] = gpu["STAND_IN_GPU"]
        machine.env["PYTHONPATH"] += ";" + wine.windows_path(gpu["PYTHONPATH"])
    report = checkup(*machines)
    assert report["verdict"] == "fixed", report["findings"]
    assert "gloo on the CPU and the GPU" in report["summary"]


@pytest.mark.long
def test_a_firewall_at_the_higher_address_does_not_stop_gloo(lab):
    hosts = lab.pair(("Wi-Fi", "Ethernet"))
    hosts[1].firewall()
    report = checkup(*map(wine.Windows, hosts))
    assert report["verdict"] == "works"
    assert not errors(report)


@pytest.mark.long
def test_check_from_a_venv_with_an_awkward_path(lab):
    alpha = wine.Windows(lab.pair()[0])
    flags = ("--without-pip", "--system-site-packages")
    assert alpha.run(wine.PYTHON, "-m", "venv", *flags, "mön env").returncode == 0
    run = alpha.unhang("check", "--python", "mön env", "--out", "漢", seconds=PATIENCE)
    assert run.wait(PATIENCE).returncode == 0, run.output
    report = json.loads((alpha.host.home / "漢" / "report.json").read_bytes())
    (machine,) = report["evidence"]["machines"]
    assert machine["python"].endswith("mön env\\Scripts\\python.exe")
    assert machine["program"].lower().endswith("python\\python.exe")
    assert report["verdict"] == "works"
    assert_no_python_left(alpha)


@pytest.mark.long
@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT"])
def test_the_workers_end_with_unhang(lab, ending):
    alpha = wine.Windows(lab.pair()[0])
    (alpha.drive_c / "checkout" / "torch.py").write_text("import time; time.sleep(600)")
    assert alpha.run(wine.PYTHON, "-m", "venv", "--without-pip", "env").returncode == 0
    run = alpha.unhang("check", "--json", "--python", "env").expect("Waiting for torch")
    (unhang,) = (process for process in alpha.pythons() if "unhang.app" in process.cmdline())
    assert len(alpha.pythons()) == 5  # each worker is a venv's launcher and its child
    unhang.send_signal(signal.Signals[ending])  # Wine turns SIGINT into Ctrl-C
    assert_no_python_left(alpha)
    assert ending == "SIGKILL" or run.wait().report["verdict"] == "unfinished"


@pytest.mark.long
@pytest.mark.parametrize("windows", [0, 1])
def test_windows_and_linux_are_told_at_once(lab, windows):
    machines = list(lab.pair())
    name, machines[windows] = machines[windows].name, wine.Windows(machines[windows])
    report = checkup(*machines)
    assert (report["verdict"], list(errors(report))) == ("blocked", [("platform-mismatch", name)])
    assert not report["evidence"].get("trials")


CRASH_IN_ALL_REDUCE = """
import ctypes, sys

if "trial_worker" in str(sys.orig_argv):
    import torch.distributed

    def crash(*_, **__):
        ctypes.windll.kernel32.TerminateProcess(ctypes.c_void_p(-1), ctypes.c_ulong(0xC0000005))

    torch.distributed.all_reduce = crash
"""


@pytest.mark.long
def test_a_rank_that_crashes_without_a_word_has_its_status_named(lab):
    host = lab.pair()[0]
    host.env["WORLD_SIZE"] = "1"
    alpha = wine.Windows(host)
    (alpha.drive_c / "checkout" / "sitecustomize.py").write_text(CRASH_IN_ALL_REDUCE)
    run = alpha.unhang("check", "--json", seconds=PATIENCE).wait(PATIENCE)
    trials = {t["kind"]: json.dumps(t["lanes"]) for t in run.report["evidence"]["trials"]}
    for text in (trials["as-is"], trials["planned"], json.dumps(run.report["findings"])):
        assert "STATUS_ACCESS_VIOLATION" in text, run.output
