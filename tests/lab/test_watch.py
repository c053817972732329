"""`unhang watch` on one of a job's machines, and `host` and `join` on all of them."""

import signal

import pytest

from tests.core.job.watch.helpers import JOBS, line_of
from tests.core.schema import valid
from tests.lab.hosts import PYTHON, TRAIN, UNHANG

long = pytest.mark.long
CODE = "correct horse"
STRICT = ("--json", "--stall", "2", "--stop-on-hang")


def errors(program):
    return [f for f in program.wait().report["findings"] if f["severity"] == "error"]


def across(alpha, beta, *command, flags=STRICT, before=()):
    tail = (*flags, "--", *command)
    host = alpha.unhang("host", "--code", CODE, *tail)
    join = beta.start(*before, UNHANG, "join", CODE, "--peer", alpha.address, *tail)
    assert valid(host.wait().report) == join.wait().report
    return host, join


@long
def test_a_job_whose_other_machine_is_not_watched(lab):
    alpha, beta = lab.pair()
    other = beta.start(PYTHON, JOBS, "with_offset", "2")
    job = alpha.unhang("watch", "--json", "--stop-on-hang", "--", PYTHON, JOBS, "with_offset", "2")
    assert (errors(job), job.returncode, other.wait().returncode) == ([], 0, 0)


def test_a_rank_that_comes_after_the_stall_takes_the_finding_back(lab):
    alpha, beta = lab.pair()
    job = alpha.unhang("watch", "--stall", "3", "--", PYTHON, JOBS, "plain")
    job.expect("error: rank-missing on alpha")
    assert job.stderr.index("warning: rank-missing on alpha") < job.stderr.index("error:")
    beta.start(PYTHON, JOBS, "plain")
    assert (job.wait().returncode, job.stdout) == (0, "done\n")
    assert "No fault was seen" in job.stderr


def test_localhost_written_into_the_script(lab):
    _, beta = lab.pair()
    (found,) = errors(beta.unhang("watch", *STRICT, "--", PYTHON, JOBS, "localhost"))
    assert found["code"] == "master-addr-loopback"
    assert "started with MASTER_ADDR=192.168.77.10" in found["summary"]
    beta.assert_nothing_left()


@long
def test_the_local_rank_as_the_global_one(lab):
    alpha, beta = lab.pair()
    for host in (alpha, beta):
        host.env["LOCAL_RANK"] = "0"
    for job in across(alpha, beta, PYTHON, JOBS, "local_rank"):
        assert ([f["code"] for f in errors(job)], job.returncode) == (["rank-duplicate"], 1)
    alpha.assert_nothing_left()
    beta.assert_nothing_left()


def test_machines_whose_clocks_differ_share_one_timeline(lab):
    alpha, beta = lab.pair()
    beta.env["DELAY"] = "1.5"
    ahead = ("unshare", "--time", "--fork", "--monotonic", "5000")
    flags = ["--json", "--allow-differences=DELAY"]
    host, join = across(alpha, beta, PYTHON, JOBS, "plain", flags=flags, before=ahead)
    assert (errors(host), host.returncode, join.returncode) == ([], 0, 0)
    timeline = host.report["timeline"]
    first, second = [call for call in timeline["calls"] if call["name"] == "barrier"]
    assert (first["machine"], second["machine"]) == ("alpha", "beta")
    (clock,) = timeline["clocks"]
    assert second["entered"] <= first["left"] + clock["uncertainty"] + 0.05
    assert second["left"] == pytest.approx(first["left"], abs=1)


def test_a_mismatch_between_machines(lab):
    host, _ = across(*lab.pair(), PYTHON, JOBS, "disagreeing")
    (found,) = errors(host)
    assert found["code"] == "collective-mismatch"
    assert line_of("first broadcast") in found["summary"]


def loopback_names(alpha, beta):
    for host in (alpha, beta):
        host.set_hosts(f"127.0.1.1 {host.name}")


def docker_adapters(alpha, beta):
    for host in (alpha, beta):
        host.idle_adapter("docker0", "172.17.0.1/16")
        host.env["GLOO_SOCKET_IFNAME"] = "docker0"


def both(**variables):
    return lambda *hosts: [host.env.update(variables) for host in hosts]


def port_taken(alpha, _):
    server = alpha.start(PYTHON, "-um", "http.server", "29500")
    server.expect("Serving")
    return server


FAULTS = {
    "hostname-loopback": loopback_names,
    "hostname-unresolved": lambda *hosts: [host.set_hosts("") for host in hosts],
    "hostname-wrong-address": lambda *hosts: [h.set_hosts(f"10.9.9.9 {h.name}") for h in hosts],
    "interface-unreachable": docker_adapters,
    "interface-missing": lambda _, beta: beta.env.update(GLOO_SOCKET_IFNAME="eno9"),
    "master-addr-loopback": both(MASTER_ADDR="localhost"),
    "master-addr-wrong": both(MASTER_ADDR="192.168.77.20"),
    "master-port-mismatch": lambda _, beta: beta.env.update(MASTER_PORT="29501"),
    "master-port-busy": port_taken,
    "master-port-blocked": lambda alpha, _: alpha.firewall("tcp dport 58611"),
    "data-ports-blocked": lambda alpha, _: alpha.firewall("tcp dport { 58611, 29500 }"),
    "world-size-mismatch": lambda alpha, _: alpha.env.update(WORLD_SIZE="4"),
    "rank-missing": both(WORLD_SIZE="3"),
    "separate-worlds": both(WORLD_SIZE="1", RANK="0", MASTER_ADDR="localhost"),
}


@pytest.mark.parametrize(
    "code",
    [pytest.param(code, marks=[] if code == "hostname-loopback" else long) for code in FAULTS],
)
def test_faults_between_machines(lab, code):
    alpha, beta = lab.pair()
    staged = FAULTS[code](alpha, beta)
    host, _ = across(alpha, beta, PYTHON, JOBS, "plain")
    assert {finding["code"] for finding in errors(host)} == {code}, host.report["findings"]
    if code == "master-port-busy":
        staged.process.kill()
        staged.wait()
    alpha.assert_nothing_left()
    beta.assert_nothing_left()


@long
def test_ddp_under_torchrun_on_two_machines(lab):
    alpha, beta = lab.pair()
    launch = f"torchrun --nnodes 2 --node-rank $RANK --master-addr $MASTER_ADDR {TRAIN}"
    host, join = across(alpha, beta, "sh", "-c", launch, flags=["--json", "--stop-on-hang"])
    assert (errors(host), host.returncode, join.returncode) == ([], 0, 0)
    assert host.report["timeline"]["gradient_bytes"] == (64 * 64 + 64) * 4


@long
def test_torchrun_waiting_for_a_machine_that_never_comes(lab):
    alpha, _ = lab.pair()
    launch = ("torchrun", "--nnodes=2", f"--master-addr={alpha.address}", TRAIN)
    (found,) = errors(alpha.unhang("watch", *STRICT, "--", *launch))
    assert (found["code"], "node 1" in found["summary"]) == ("rank-missing", True)


def test_a_machine_goes_on_watching_when_the_other_is_lost(lab):
    alpha, beta = lab.pair()
    host = alpha.unhang(
        "host", "--code", CODE, "--stall=1", "--allow-differences", "--", PYTHON, JOBS, "plain"
    )
    join = beta.unhang("join", CODE, "--peer", alpha.address, "--", "sleep", "200")
    host.expect("rank-slow")
    join.process.kill()
    host.expect("beta is out of reach").expect("rank-missing")
    host.process.send_signal(signal.SIGTERM)
    assert host.wait().returncode == 1 and "job on beta is not known" in host.stderr
    alpha.assert_nothing_left()
