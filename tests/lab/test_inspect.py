"""`unhang inspect` on real jobs. Each host has its own process list, so sees only its own."""

import contextlib
import importlib.util
import time
from pathlib import Path

import psutil
import pytest

from tests.core.job.watch.helpers import JOBS, line_of
from tests.core.launch import examples
from tests.core.schema import valid
from tests.lab.hosts import PYTHON, UNHANG, wait_for
from tests.lab.launching import write
from tests.lab.rows import CODE

long = pytest.mark.long
WITHOUT_PY_SPY = (
    "from unhang.core.job.inspect import scan; from unhang.app.main import main; "
    "scan.find_py_spy = lambda: None; main()"
)


@pytest.fixture
def host(lab):
    host = lab.host("alpha")
    host.env.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500", GLOO_SOCKET_IFNAME="lo")
    return host


def look(host, *, py_spy=True):
    program = [UNHANG] if py_spy else [PYTHON, "-c", WITHOUT_PY_SPY]
    done = host.start(*program, "inspect", "--json")
    report = valid(done.wait().report)
    assert done.returncode == any(f["severity"] == "error" for f in report["findings"])
    return report


def station(report):
    return report["timeline"]["evidence"]["snapshots"][0]


def is_idle(host):
    processes = host.processes()
    with contextlib.suppress(psutil.Error):
        for _ in range(5):
            time.sleep(0.05)
            if any(process.status() != psutil.STATUS_SLEEPING for process in processes):
                return False
        return bool(processes)


def finding(host, code, **options):
    """Looks until the job has got as far as its fault. No other error may be seen on the way."""
    reports = []
    wait_for(lambda: is_idle(host), what="the job to come to rest")  # a look costs far more

    def found():
        reports.append(look(host, **options))
        findings = reports[-1]["findings"]
        assert {f["code"] for f in findings if f["severity"] == "error"} <= {code}, findings
        return next((f for f in findings if f["code"] == code), None)

    try:
        return wait_for(found, 60)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{reports[-1:]}") from None


def test_a_machine_without_a_job_and_without_torch_being_imported(host):
    done = host.run(PYTHON, "-X", "importtime", "-m", "unhang.app", "inspect")
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["No", "process"])
    assert " torch\n" not in done.stderr


def test_the_workers_of_a_running_checkup_are_no_ranks(host):
    host.env.update(RANK="1", WORLD_SIZE="2")
    host.start(PYTHON, JOBS, "plain", env={"RANK": "0"})
    finding(host, "rank-missing")
    host.unhang("join", CODE).expect("Waiting for the host")
    assert "Nobody started rank 1" in finding(host, "rank-missing")["summary"]


@pytest.mark.parametrize("libuv", ["1", pytest.param("0", marks=long)])
def test_a_late_rank_still_joins(host, libuv):
    host.env.update(WORLD_SIZE="2", USE_LIBUV=libuv)
    first = host.start(PYTHON, JOBS, "plain", env={"RANK": "0"})
    assert "Nobody started rank 1" in finding(host, "rank-missing")["summary"]
    assert "Nobody started rank 1" in finding(host, "rank-missing", py_spy=False)["summary"]
    assert "answers, and counts 1 client" in host.unhang("inspect").wait().stdout
    second = host.start(PYTHON, JOBS, "plain", env={"RANK": "1"})
    assert [job.wait().stdout for job in (first, second)] == ["done\n"] * 2


def test_a_spawn_of_too_few_processes(host):
    host.start(PYTHON, JOBS, "small_spawn", "2")
    found = finding(host, "rank-missing")
    assert "ranks 2 and 3" in found["summary"]
    assert found["location"] == line_of("init")
    assert finding(host, "rank-missing", py_spy=False)


@pytest.mark.parametrize(
    ("job", "code"),
    [
        ("own_ports", "master-port-mismatch"),
        ("other_order", "collective-mismatch"),
        pytest.param("larger_size_on_rank_0", "world-size-mismatch", marks=long),
        pytest.param("uneven_batches", "collective-mismatch", marks=long),
        pytest.param("validation_on_rank_zero", "collective-mismatch", marks=long),
    ],
)
def test_other_mistakes(host, job, code):
    host.start(PYTHON, JOBS, job, "2")
    assert finding(host, code)["severity"] == "error"


@long
def test_the_store_of_a_rank_in_a_container_is_not_looked_for_outside_it(host):
    host.env.update(RANK="0", WORLD_SIZE="2")
    inside = 'ip link set lo up && exec "$@"'
    host.start("unshare", "--net", "sh", "-c", inside, "sh", PYTHON, JOBS, "plain")
    assert "Nobody started rank 1" in finding(host, "rank-missing")["summary"]
    report = look(host)
    assert not station(report)["stores"]
    assert "a network of its own" in str(report["checks"])


@long
def test_a_spawn_of_too_few_processes_that_meet_at_a_file(host):
    host.start(PYTHON, "-B", JOBS, "alone_at_a_file", "1", "spawn")
    assert finding(host, "rank-missing")["severity"] == "error"


@long
def test_a_program_that_runs_torchrun_inside_itself_is_no_rank(host):
    host.env.update(RANK="0", WORLD_SIZE="2")
    source = "from torch.distributed.run import main; main()"
    options = "--nproc-per-node=2", "--master-port=29500"
    host.start(PYTHON, "-c", source, *options, JOBS, "plain", env={"DELAY": "200"})
    wait_for(lambda: [m["stage"] for m in station(look(host))["members"]] == ["ready"] * 2, 90)
    assert look(host)["findings"] == look(host, py_spy=False)["findings"] == []


@long
def test_a_healthy_job_of_our_own_launch_script(lab):
    alpha, beta = lab.pair()
    for host in alpha, beta:
        write(host, examples.pair((2, 1)))
        host.start("./launch.sh", JOBS, "plain", env={"DELAY": "200"})
    wait_for(lambda: [m["stage"] for m in station(look(alpha))["members"]] == ["ready"] * 2, 90)
    for host, ranks in (alpha, [0, 1]), (beta, [2]):
        for report in look(host), look(host, py_spy=False):
            assert sorted(member["rank"] for member in station(report)["members"]) == ranks
            assert report["findings"] == []


@long
def test_a_port_for_each_process_is_seen_from_the_sockets(host):
    host.start(PYTHON, JOBS, "own_ports", "2", "spawn")
    assert "no connection" in finding(host, "master-port-mismatch", py_spy=False)["summary"]


@long
def test_worlds_of_one(host):
    host.start(PYTHON, JOBS, "lasting_worlds_of_one", "2")
    assert finding(host, "separate-worlds")


def test_a_slow_rank_is_no_error(host):
    job = host.start(PYTHON, JOBS, "slow", "2")
    assert finding(host, "rank-slow")["severity"] == "warning"
    (host.home / "to-init").touch()
    wait_for(lambda: line_of("dawdles") in str(finding(host, "rank-slow")["evidence"]))
    assert "dawdles" in str(finding(host, "rank-slow")["excerpts"])
    assert [member["rank"] for member in station(look(host, py_spy=False))["members"]] == [0, 1]
    assert look(host, py_spy=False)["findings"] == []
    (host.home / "to-barrier").touch()
    assert job.wait().returncode == 0


@long
def test_an_advertised_loopback_address(lab):
    alpha, beta = lab.pair()
    beta.set_hosts("127.0.1.1 beta")
    for host in (alpha, beta):
        host.env["WORLD_SIZE"] = "3"  # so that both keep waiting
        host.start(PYTHON, JOBS, "plain")
    wait_for(lambda: is_idle(alpha) and is_idle(beta))
    wait_for(lambda: any(s["arrivals"] for s in station(look(beta))["stores"]))
    for host in (alpha, beta):
        found = {f["code"]: f for f in look(host)["findings"]}["hostname-loopback"]
        assert (found["machine"], "127.0.1.1" in found["summary"]) == ("beta", True)


@long
def test_localhost_on_the_second_machine(host):
    host.start(PYTHON, JOBS, "plain", env={"RANK": "1", "WORLD_SIZE": "2"})
    assert finding(host, "master-addr-loopback")
    assert finding(host, "master-addr-loopback", py_spy=False)


@long
def test_torchrun_waiting_for_another_machine(host):
    host.start("torchrun", "--nnodes", "2", "--master-addr=127.0.0.1", JOBS, "plain")
    assert "node 1" in finding(host, "rank-missing")["summary"]


def test_a_rank_behind_a_stale_build_lock_and_one_job_of_two(host):
    (build := host.home / "build").mkdir()
    host.sh("touch -d yesterday build/lock")
    (host.home / "stuck.py").write_text(
        "from torch.utils.cpp_extension import load\n"
        f"load('extension', [__file__], build_directory='{build}')\n"
    )
    stuck = host.start(PYTHON, "stuck.py", env={"RANK": "0", "MASTER_PORT": "29600"})
    found = wait_for(lambda: look(host)["findings"] if is_idle(host) else None)[0]
    assert (found["code"], found["severity"]) == ("build-lock-stale", "error")
    assert found["location"].endswith("stuck.py:2")
    assert found["fix"]["commands"] == [f"rm {build}/lock"]

    host.start(PYTHON, JOBS, "plain", env={"RANK": "0", "WORLD_SIZE": "2"})
    (member,) = wait_for(lambda: station(look(host))["members"] if is_idle(host) else None)
    chosen = host.unhang("inspect", member["pid"], "--json").wait().report
    assert [f["code"] for f in chosen["findings"]] == ["rank-missing"]
    assert "no process 99999" in host.unhang("inspect", 99999).wait().stderr
    assert stuck.returncode is None


@long
def test_a_rank_that_waits_before_init_shows_its_stack(host):
    (host.home / "stuck.py").write_text("import time, torch\ntime.sleep(600)\n")
    host.resolve("alpha", "127.0.0.1")
    host.start(PYTHON, "-m", "torch.distributed.run", "stuck.py")
    found = finding(host, "rank-slow")
    assert found["summary"].startswith("Rank 0 has not called init_process_group")
    assert "stuck.py:2" in found["evidence"][0]
    assert len(station(look(host))["early"]) == 1


@long
def test_a_rank_with_its_own_files_and_network_as_in_a_container(host):
    site, inside = Path(importlib.util.find_spec("torch").origin).parents[1], "/run/site"
    script = (
        f"ip link set lo up; mkdir {inside}; mount --bind {site} {inside}; "
        f"PYTHONPATH={inside} exec {PYTHON} {JOBS} plain"
    )
    host.start("unshare", "-mnpf", "sh", "-ec", script, env={"RANK": "0", "WORLD_SIZE": "2"})
    for py_spy in True, False:
        finding(host, "rank-missing", py_spy=py_spy)
    assert look(host)["machines"][0]["torch"].startswith("2.")
