"""A model server under the launch script: a stand-in, and in the long tests real vLLM and Ray."""

from pathlib import Path

import pytest

from tests.core.launch import examples
from tests.core.schema import valid
from tests.lab import engine_faults, engines, firewalls, sshd
from tests.lab.hosts import PYTHON, wait_for
from tests.lab.launching import write
from tests.lab.rows import finding, findings
from unhang.core.launch.launchers import render_launchers

long = pytest.mark.long
SERVING = "vLLM on alpha is serving at http://192.168.77.10:8000."
CUT = "nft 'table inet cut { chain in { type filter hook input priority -9; iif eth0 drop; }; }'"


@pytest.fixture
def hosts(lab):
    hosts = lab.pair()
    for host in hosts:
        write(host, examples.pair())
        stand_in = Path(__file__).with_name("vllm_stand_in.py").read_text()
        (host.home / "vllm").write_text(f"#!{PYTHON}\n{stand_in}")
        (host.home / "vllm").chmod(0o755)
    return hosts


def start(hosts, *options, flags=()):
    return [host.start("./launch.sh", *options, "./vllm", "serve", "m", *flags) for host in hosts]


def test_one_line_serves_only_after_a_token_and_ends_with_its_worker(hosts):
    alpha, beta = hosts
    (alpha.home / "stuck").touch()
    head, worker = start(hosts, flags=["--api-key", "secret"])
    worker.expect("--master-port 29500 --tensor-parallel-size 2 --headless at 192.168.77.20")
    head.expect("GET /v1/models")
    assert "is serving" not in head.output and "--headless" not in head.output
    (alpha.home / "stuck").unlink()
    head.expect(SERVING)
    worker.expect("vLLM on beta is serving.")

    (beta.home / "die").touch()
    assert (head.wait().returncode, worker.wait().returncode) == (1, 1)
    assert "vLLM has ended on beta, with status 0." in head.stderr
    assert head.stdout.count("started with") == 1
    alpha.assert_nothing_left()


def test_a_restart_only_as_often_as_asked(hosts):
    head, worker = start(hosts, "--max-restarts", "1")
    head.expect(SERVING)
    (hosts[1].home / "die").touch()
    head.expect("vLLM has ended on beta. Starting it again (restart 1 of 1).")
    wait_for(lambda: head.stdout.count("started with") == head.stderr.count(SERVING) == 2)
    (hosts[0].home / "die").touch()
    assert (head.wait().returncode, worker.wait().returncode) == (1, 1)
    assert worker.stdout.count("started with") == 2


def test_another_server_on_the_port_is_not_taken_for_this_one(hosts):
    firewalls.listen(hosts[0], 8000)
    for job in start(hosts):
        assert job.wait().returncode and "Port 8000 is taken on alpha" in job.stderr
        assert "started with" not in job.stdout


@long
def test_a_hang_is_named_with_its_machine_and_stops_nothing(hosts):
    alpha, beta = hosts
    head, _ = start(hosts)
    head.expect(SERVING)
    (server,) = (p for p in beta.processes() if p.name() == "vllm")
    server.suspend()
    head.expect("on beta. Let it continue: kill -CONT")
    server.resume()
    wait_for(lambda: head.stderr.count(SERVING) == 2)
    (alpha.home / "stuck").touch()
    head.expect("vLLM has given no token")
    (alpha.home / "stuck").unlink()
    wait_for(lambda: head.stderr.count(SERVING) == 3)


def with_real_vllm(lab):
    """Each machine has the model, and the engine in its project's environment."""
    hosts = engines.prepare(*sshd.pair(lab))
    for host in hosts:
        host.sh(f"ln -s {engines.install()} .venv; rm model; cp -r .venv/model model")
    return hosts


def run_vllm(alpha, *flags):
    variables = {**engines.ON_THE_CPU, "VLLM_CACHE_ROOT": alpha.env["VLLM_CACHE_ROOT"]}
    given = [f"{name}={value}" for name, value in variables.items()]
    run = alpha.unhang("run", "--ssh", "trainer", *flags, "--", "env", *given, *engines.serve())
    run.expect(SERVING, engine_faults.START_SECONDS)
    assert "choices" in engines.complete(alpha).wait().stdout
    return run


@long
@pytest.mark.timeout(900)
def test_real_vllm_from_three_faults_to_a_token(lab):
    alpha, beta = hosts = with_real_vllm(lab)
    for host in hosts:
        host.set_hosts(f"127.0.1.1 {host.name}")
        host.firewall("tcp dport 22")
    alpha.idle_adapter("wlan0", "10.9.0.5/24")
    alpha.env["VLLM_HOST_IP"] = "10.9.0.5"

    report = alpha.unhang("host", "--ssh", "trainer", "--json").wait().report
    assert set(findings(report)) >= {
        *(("hostname-loopback", "alpha"), ("hostname-loopback", "beta")),
        *(("master-port-blocked", "alpha"), ("data-ports-blocked", "beta")),
        ("engine-address-unreachable", "alpha"),
    }
    for host, code in (alpha, "master-port-blocked"), (beta, "data-ports-blocked"):
        host.sh("\n".join(finding(report, code)["fix"]["commands"]))
    beta.sh("rm -r model")
    assert "from alpha: model/" in run_vllm(alpha, "--copy").stderr


@long
@pytest.mark.timeout(900)
def test_real_vllm_outlasts_a_cut_link_that_is_named(lab):
    alpha, beta = with_real_vllm(lab)
    sshd.give_script(alpha, examples.pair(python=str(engines.install() / "bin/python")))
    run = run_vllm(alpha)
    status = valid(alpha.unhang("status", "--json").wait().report)
    assert status["run"]["machines"][0]["stage"].startswith("serving at")
    assert engine_faults.codes(status) == set()

    beta.sh(CUT)
    run.expect("alpha has lost its link to beta", 30)
    assert "alpha: not serving" in alpha.unhang("status").wait().stdout
    beta.sh("nft delete table inet cut")
    wait_for(lambda: run.output.count(SERVING) == 2)
    assert alpha.unhang("stop").wait().returncode == 0
    run.wait()
    sshd.assert_only_sshd_is_left(beta)


@long
def test_the_exported_lines_start_real_ray_at_the_planned_addresses(lab):
    alpha, beta = hosts = engines.prepare(*lab.pair())
    files = render_launchers(examples.pair())
    for host in hosts:
        host.env["VLLM_HOST_IP"] = "10.9.0.5"
        small = " ".join([*engines.RAY_SIZES, *["--include-dashboard=false"] * (host is alpha)])
        host.sh(f"{files[f'{host.name}-ray.sh'].decode().strip()} {small}")
    assert "done" in engine_faults.ray_task_on(alpha, beta.address).wait().stdout
    assert [engine_faults.inspected(host)["findings"] for host in hosts] == [[], []]


@long
@pytest.mark.parametrize("name", engine_faults.FAULTS)
def test_a_staged_fault_on_the_real_engine(lab, name):
    for what, seen, wanted in engine_faults.observe(lab, name):
        assert wanted is None or engine_faults.codes(seen) == wanted, (what, seen["findings"])
