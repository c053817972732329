"""Jobs in real Podman containers, started from outside."""

import contextlib
import os
import signal

import psutil
import pytest
from msgspec.structs import replace

from tests.core.launch import examples
from tests.lab import podman, projects, sshd
from tests.lab.hosts import wait_for

long = pytest.mark.long
THEN_HANGS = """
import os, signal, time
import torch.distributed as dist

def save(*_):
    print("rank", os.environ["RANK"], "has saved", flush=True)
    os._exit(0)

dist.destroy_process_group = lambda: None
exec(open("train.py").read())
signal.signal(signal.SIGTERM, save)
if dist.get_rank() == 1:
    time.sleep(600)
dist.barrier()
"""
COUNTS = """
import itertools, os, signal, sys, time
signal.signal(signal.SIGINT, lambda *_: print("saved") or sys.exit(0))
signal.signal(signal.SIGUSR1, lambda *_: print("warned"))
print("in", os.getcwd(), "with", sys.argv[1:], os.environ.get("OWN"), os.environ.get("OUTER"))
for step in itertools.count():
    print("step", step)
    time.sleep(0.05)
"""


def with_script(lab, *options):
    """One machine, as after a checkup in its container."""
    host, _ = lab.pair()
    podman.install(host)
    podman.run(host, "--env=OWN=kept", *options)
    plan = examples.pair()
    node = replace(plan.nodes[0], python=podman.PYTHON, container=("podman", "trainer"))
    sshd.give_script(host, replace(plan, nodes=(node,)))
    (host.home / "counts.py").write_text(COUNTS)
    return host


def count(host, *arguments, **options):
    command = ("unhang-out/launch.sh", "--once", "python", "counts.py", *arguments)
    return host.start(*command, **options).expect("step 1")


def kill_clients(host):
    killed = []
    for process in host.processes():
        with contextlib.suppress(psutil.Error):
            if process.cmdline()[:2] == ["podman", "exec"]:
                process.kill()
                killed.append(process)
    assert killed


def assert_empty(*hosts):
    for host in hosts:
        with contextlib.suppress(AssertionError):
            wait_for(lambda host=host: not podman.leftovers(host), 20)
        assert podman.leftovers(host) == []


def test_a_job_is_checked_trained_watched_and_stopped(lab):
    alpha, beta = hosts = sshd.pair(lab)
    projects.install("ddp", *hosts)
    for host in hosts:
        host.resolve(host.name, "127.0.1.1")
        (host.home / "job.py").write_text(THEN_HANGS)
        podman.install(host)
        podman.run(host, "--shm-size=1g")
    checkup = alpha.unhang("host", "--ssh", "trainer", "--container", "trainer", "--json").wait()
    assert checkup.report["verdict"] == "fixed", checkup.output
    assert checkup.report["findings"][0]["code"] == "hostname-loopback"

    job = alpha.unhang("run", "--stall", "2", "--", "job.py")
    job.expect("rank 0 of 2 has").expect("rank 1 of 2 has")
    projects.assert_one_model(job.stdout)
    for host in hosts:
        kill_clients(host)
    job.expect("for rank 1 in barrier at /project/job.py:14")
    status = alpha.unhang("status", "--json").wait().report
    assert status["run"]["state"] == "running"
    assert status["findings"][0]["machine"] == "beta"

    alpha.unhang("stop", "--wait", "3").wait()
    assert "rank 1 has saved" in job.wait().output
    assert alpha.unhang("status", "--json").wait().report["run"]["state"] == "stopped"
    assert_empty(alpha, beta)


def test_signals_and_output_outlast_a_lost_client(lab):
    host = with_script(lab)
    job = count(host, "it's $x", host.home / "data", env={"OUTER": "left out"})
    assert """in /project with ["it's $x", '/project/data'] kept None""" in job.stdout
    kill_clients(host)
    before = job.stdout.count("step")
    wait_for(lambda: job.stdout.count("step") > before + 20, what="more output")
    job.process.send_signal(signal.SIGUSR1)
    job.expect("warned").process.send_signal(signal.SIGINT)
    assert job.wait().returncode == 130 and "saved" in job.stdout
    assert host.unhang("status", "--json").wait().report["run"]["state"] == "stopped"
    assert_empty(host)


@long
def test_a_job_is_stopped_by_name_and_gets_named_variables(lab):
    host = with_script(lab)
    job = count(host, env={"OUTER": "passed", "UNHANG_ENV": "OUTER"})
    assert "kept passed" in job.stdout
    assert host.unhang("stop").wait().returncode == 0
    assert job.wait().returncode == 143
    assert_empty(host)


def test_a_job_whose_script_is_killed_keeps_its_output_and_can_be_stopped(lab):
    host = with_script(lab)
    job = count(host)
    os.killpg(job.popen.pid, signal.SIGKILL)
    before = job.wait().stdout.count("step")
    wait_for(lambda: job.stdout.count("step") > before + 20, what="more output")
    assert host.unhang("status", "--json").wait().report["run"]["state"] == "running"
    assert host.unhang("stop").wait().returncode == 0
    assert host.unhang("status", "--json").wait().report["run"]["state"] == "stopped"
    assert_empty(host)


@long
def test_a_container_that_stops_is_named(lab):
    host = with_script(lab)
    job = count(host)
    host.sh("podman kill trainer; podman wait trainer")
    assert job.wait().returncode == 1 and "trainer is not running" in job.stderr
    status = host.unhang("status").wait()
    assert "trainer is not running" in status.output
    again = host.run("unhang-out/launch.sh", "counts.py")
    assert again.returncode == 1 and "podman start trainer" in again.stderr


@long
def test_the_script_also_runs_in_the_container_and_from_a_folder_that_is_not_mounted(lab):
    host = with_script(lab, "--workdir=/opt", "--volume=/dev/null:/usr/bin/podman")
    script = ("--once", "python", "-c", "import os, sys; print(os.getcwd()); sys.exit(7)")
    done = host.run(host.home / "unhang-out/launch.sh", *script, cwd="/var")
    assert (done.returncode, done.stdout) == (7, "/opt\n") and "/var mounted" in done.stderr
    inside = ("podman", "exec", "trainer", "/project/unhang-out/launch.sh")
    assert host.run(*inside, *script).returncode == 7
