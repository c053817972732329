"""A job belongs to its machines: detaching, status, attach, stop and the list of runs."""

import contextlib
import json
import shutil
import signal
import stat

import pytest

from tests.core.schema import valid
from tests.lab import sshd, wine
from tests.lab.hosts import PYTHON, TRAIN, UNHANG, wait_for
from tests.lab.test_launch_endings import RECOVERS, RPC
from tests.lab.test_run import RUN, assert_nothing_left, hosts, write
from tests.parity.cases import named
from tests.released.files import FOLDER, LATEST

__all__ = ["hosts"]
long = pytest.mark.long

TICKS = """
import os, signal, sys, time
def save(*_):
    time.sleep(float(sys.argv[1]))
    open("saved", "w").close()
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
for tick in range(6000):
    if os.path.exists("finish"):
        break
    print("tick", tick)
    time.sleep(0.1)
"""

STALLS = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier() if dist.get_rank() else dist.broadcast(torch.ones(1), 1)
"""
AS_IS = ("--no-script", "--", "python3", "train.py")


def status(host, *arguments):
    return valid(host.unhang("status", "--json", *arguments).wait(60).report)


def states(report):
    return [report["run"]["state"], *(machine["state"] for machine in report["run"]["machines"])]


def ticking(host):
    wait_for(lambda: any("tick" in log.read_text() for log in host.home.glob("*/runs/*/*.log")))


def test_a_detached_job_is_found_followed_and_stopped_with_time_to_save(hosts):
    alpha, beta = hosts
    write(hosts, "train.py", TICKS)
    alpha.sh("git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a")
    started = alpha.unhang(*RUN, "--detach", "--", "train.py", "2", "--hub_token", "abc123").wait()
    (folder,) = alpha.home.glob("unhang-out/runs/*")
    assert (started.returncode, started.stdout) == (0, folder.name + "\n"), started.output
    report = status(alpha)
    assert (states(report), report["run"]["command"]) == (
        ["running"] * 3,
        "train.py 2 --hub_token ***",
    )

    attached = (
        alpha.unhang("attach", folder.name, cwd="/").expect("[beta] tick").expect("[alpha] tick")
    )
    attached.process.send_signal(signal.SIGINT)
    assert attached.wait(30).returncode == 0 and "The job goes on" in attached.stderr
    second = alpha.unhang(*RUN, "--", "train.py").wait()
    assert second.returncode == 2 and f"the run {folder.name} is still going" in second.stderr

    stopped = alpha.unhang("stop").wait(60)
    assert stopped.returncode == 0 and "stopped after" in stopped.stdout, stopped.output
    assert [(host.home / "saved").exists() for host in hosts] == [True, True]
    row = alpha.unhang("runs").wait().stdout.splitlines()[1]
    assert (
        row.split()[:2] == [folder.name, "stopped"] and alpha.sh("git rev-parse HEAD")[:10] in row
    )
    assert states(status(beta)) == ["stopped"] * 3
    for file in (*folder.iterdir(), *beta.home.glob("unhang-out/runs/*/beta.*")):
        assert b"abc123" not in file.read_bytes()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert_nothing_left(*hosts)


def close_terminal(alpha, beta, job):
    job.process.send_signal(signal.SIGHUP)


def kill(*words):
    return lambda *hosts_and_job: [p.kill() for p in named(hosts_and_job[:2], *words)]


def kill_watchers_too(alpha, beta, job):
    for host in alpha, beta:
        (mark,) = host.home.glob("unhang-out/runs/*/*.watcher")
        host.sh(f"kill -9 {json.loads(mark.read_text())[0]}")
    kill("unhang")(alpha, beta)


@pytest.mark.parametrize(
    "loss",
    [close_terminal, *(pytest.param(f, marks=long) for f in (kill("ssh"), kill_watchers_too))],
)
def test_a_job_without_a_script_outlives(hosts, loss):
    alpha, beta = hosts
    write(hosts, "train.py", TICKS)
    job = alpha.unhang(*RUN, *AS_IS, "0").expect("[alpha] tick").expect("[beta] tick")
    loss(alpha, beta, job)
    wait_for(lambda: job.returncode is not None or "beta answers again" in job.stderr)
    assert states(status(alpha)) == ["running"] * 3
    write(hosts, "finish", "")
    assert alpha.unhang("attach").wait(60).returncode == 0
    assert_nothing_left(*hosts)


@long
def test_a_machine_out_of_reach_is_named_and_stopped_when_it_is_back(hosts):
    alpha, beta = hosts
    write(hosts, "train.py", TICKS)
    alpha.unhang(*RUN, "--detach", *AS_IS, "0").wait()
    ticking(alpha), ticking(beta)
    beta.sh("ip link set eth0 down")
    wait_for(lambda: states(status(alpha)) == ["running", "running", "unknown"])
    assert "was last heard at" in alpha.unhang("status").wait().stdout
    stopped = alpha.unhang("stop").wait(60)
    assert stopped.returncode == 1 and "It may still run on beta" in stopped.stderr
    beta.sh("ip link set eth0 up")
    assert alpha.unhang("stop").wait(60).returncode == 0
    assert states(status(alpha)) == ["stopped"] * 3
    assert_nothing_left(*hosts, 90)


@long
@pytest.mark.parametrize("flags", [[], ["--stop-on-hang"]])
def test_a_stall_is_diagnosed_while_nobody_is_attached(hosts, flags):
    alpha, _ = hosts
    write(hosts, "train.py", STALLS)
    alpha.unhang(*RUN, "--detach", "--stall=2", *flags, "--", "train.py").wait()
    (saved,) = alpha.home.glob("unhang-out/runs/*/report.json")
    wait_for(lambda: '"collective-mismatch"' in saved.read_text(), 120)
    if flags:
        assert_nothing_left(*hosts, 60)
    else:
        alpha.unhang("stop").wait(60)
    report = status(alpha)
    assert (states(report)[0], report["findings"][0]["code"]) == ("stopped", "collective-mismatch")
    explained = alpha.unhang("explain", "--json", saved.parent).wait().report
    assert [finding["code"] for finding in explained["findings"]] == ["collective-mismatch"]


@long
def test_output_does_not_fill_a_small_disk(hosts):
    floods = "for n in range(400_000): print(n, 'x' * 90)\n"
    write(hosts, "train.py", floods + "open('disk/model', 'wb').write(bytes(7 << 20))")
    for host in hosts:
        host.sh("mkdir disk; mount -t tmpfs -o size=8m none disk")
    done = hosts[0].unhang(*RUN, "--out", "disk", *AS_IS).wait()
    assert done.returncode == 0 and "[beta] 399999 x" in done.stdout, done.stderr
    assert hosts[0].sh("tail -qn1 disk/runs/*/*.log").count("399999") == 2


def test_a_job_that_recovers_ends_as_a_success(hosts):
    write(hosts, "train.py", RECOVERS)
    done = hosts[0].unhang(*RUN, "--json", "--max-restarts=1", "--", "train.py").wait()
    assert (done.returncode, done.report["run"]["restarts"]) == (0, 1), done.stderr
    assert "1 restart" in done.report["summary"]
    assert [f for f in done.report["findings"] if f["severity"] == "error"] == []


@long
def test_a_job_of_rpc_has_no_fault(hosts):
    write(hosts, "train.py", "import os; os.environ['TP_SOCKET_IFNAME'] = 'eth0'" + RPC)
    done = hosts[0].unhang(*RUN, "--json", "--", "train.py").wait()
    assert (done.returncode, done.report["findings"]) == (0, []), done.stderr


@long
def test_a_stop_can_wait_longer_from_another_terminal(hosts):
    alpha, _ = hosts
    write(hosts, "train.py", TICKS)
    with contextlib.closing(sshd.Terminal(alpha, UNHANG, *RUN, "train.py", "40")) as terminal:
        terminal.expect("[alpha] tick").expect("[beta] tick")
        first = alpha.unhang("stop").expect("s to save")
        assert alpha.unhang("stop", "--wait=120").wait().returncode == first.wait().returncode == 0
        terminal.expect("The job was stopped")
    assert [(host.home / "saved").exists() for host in hosts] == [True, True]


@long
def test_a_job_that_scripts_have_started_alone_is_stopped_from_either_machine(hosts):
    alpha, beta = hosts
    sshd.give_script(beta)
    write(hosts, "train.py", TICKS)
    jobs = [host.start("./unhang-out/launch.sh", "train.py", "1") for host in hosts]
    for job in jobs:
        job.expect("tick")
    assert states(status(alpha)) == ["running"] * 3
    assert beta.unhang("stop").wait(60).returncode == 0
    assert [job.wait(30).returncode for job in jobs] == [143, 143]
    assert states(status(alpha)) == ["stopped"] * 3


@long
def test_a_shared_folder(hosts):
    alpha, beta = hosts
    write([alpha], "train.py", "print('once')")
    done = alpha.unhang(*RUN, "--ssh-folder", alpha.home, "--", "train.py").wait()
    (folder,) = alpha.home.glob("unhang-out/runs/*")
    assert done.returncode == 0 and done.stdout.count("once") == 2, done.output
    assert [log.read_text().count("once") for log in folder.glob("*.log")] == [1, 1]
    assert states(status(beta, folder)) == ["finished"] * 3
    assert_nothing_left(*hosts)


LOGINCTL = """#!/bin/sh
[ "$2" ] && printf 'Name=me\\nLinger=%s\\n' "$(cat linger)" || echo KillUserProcesses=yes
"""
SYSTEMD_RUN = '#!/bin/sh\necho "$@" >> scopes; shift 4; exec "$@"\n'


@long
def test_logind_with_stand_ins(hosts):
    alpha, beta = hosts
    for name, text in ("loginctl", LOGINCTL), ("systemd-run", SYSTEMD_RUN):
        write([beta], f"bin/{name}", text)
        (beta.home / "bin" / name).chmod(0o755)
    write([beta], "linger", "no")
    refused = alpha.unhang(*RUN, "--detach", "--no-script", "--", "true").wait()
    assert refused.returncode == 1 and "loginctl enable-linger" in refused.stderr
    write([beta], "linger", "yes")
    done = alpha.unhang(*RUN, "--no-script", "--", "true").wait()
    assert done.returncode == 0 and "linger" not in done.stderr, done.output
    assert (beta.home / "scopes").read_text().count("--user --scope") == 3


@long
def test_on_windows_a_job_outlives_unhang_and_saves_when_it_is_stopped(lab):
    alpha, beta = machines = [wine.Windows(host) for host in lab.pair()]
    write(lab.hosts, "train.py", TICKS)
    job = ("--", wine.PYTHON, "train.py", "8")
    host = alpha.unhang("host", "--code", "correct horse", *job)
    join = beta.unhang("join", "correct horse", "--peer", alpha.host.address, *job)
    host.expect("[alpha] tick").expect("[beta] tick")
    for process in beta.pythons():
        if "join" in process.cmdline():
            process.kill()
    host.expect("beta is out of reach")
    for machine in machines:
        machine.unhang("stop").wait(120)
        assert (machine.host.home / "saved").exists(), join.output
    for machine in machines:
        wait_for(lambda machine=machine: not machine.pythons(), 60)


@long
@pytest.mark.parametrize("release", [FOLDER, LATEST], ids=["0.2.1", "0.3.0"])
def test_the_script_of_an_earlier_release_still_trains(hosts, release):
    for host in hosts:
        host.sh(f"printf '#!/bin/sh\\nexec {PYTHON} \"$@\"' > /run/python; chmod +x /run/python")
        shutil.copytree(release / "exported", host.home / "unhang-out", dirs_exist_ok=True)
    typed = [] if release is LATEST else ["unhang-out/launch.sh"]
    done = hosts[0].unhang(*RUN, "--", *typed, TRAIN).wait()
    assert done.returncode == 0 and done.stdout.count("trained in a world of 2") == 2, done.output
    assert "An older unhang wrote that script" in done.stderr


@long
def test_a_project_that_cannot_be_written_to(hosts):
    for host in hosts:
        host.sh("mkdir project; mount -t tmpfs -o ro none project")
    inside = ("env", "-C", "project", UNHANG)
    job = ("--no-script", "--detach", "--", "sleep", "600")
    assert hosts[0].run(*inside, *RUN, *job).returncode == 0
    assert states(hosts[0].run(*inside, "stop", "--json").report) == ["stopped"] * 3
