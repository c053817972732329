"""What one machine's ending does to the others, under launch.sh."""

import contextlib
import signal
import time
from pathlib import Path

import pytest

from tests.core.launch import examples
from tests.lab.hosts import PYTHON, TRAIN, wait_for
from tests.lab.launching import finish, ranks_of, write
from tests.lab.sshd import Terminal

DEAF = "import signal, time; signal.signal(15, signal.SIG_IGN); print('deaf'); time.sleep(600)"

KEEPS_ITS_SOCKETS = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank():
    if os.fork() == 0:
        os.setsid()
        time.sleep(600)
    os._exit(3)
dist.all_reduce(torch.ones(1))
"""
"""So the other rank gets no error, and waits as it would under NCCL."""

AFTER_RANK_0 = """
import os, subprocess, sys, time, torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank():
    time.sleep(4)
    dist.barrier(dist.new_group([1], use_local_synchronization=True))
else:
    upload = "import time; time.sleep(8); print('sent', flush=True); open('uploaded', 'w')"
    subprocess.Popen([sys.executable, "-c", upload], start_new_session=True)
os._exit(0)
"""

RPC = """
import os, torch, torch.distributed.rpc as rpc
rank = int(os.environ["RANK"])
rpc.init_rpc(f"w{rank}", rank=rank, world_size=2)
weight = torch.ones(1, requires_grad=True)
(weight * rpc.rpc_sync(f"w{1 - rank}", torch.add, (torch.ones(1), 1))).backward()
rpc.shutdown()
"""

RECOVERS = """
import os, torch, torch.distributed as dist
attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
store, rank, size = next(dist.rendezvous("env://"))
dist.init_process_group("gloo", store=dist.PrefixStore(attempt, store), rank=rank, world_size=size)
dist.barrier()
assert attempt != "0" or rank == 0, "a passing fault"
dist.all_reduce(torch.ones(1))
print("trained at attempt", attempt)
dist.destroy_process_group()
"""

SAVES = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(3), print("saved"), sys.exit(0)))
print("training")
time.sleep(600)
"""

STRANGER = r"""
import socket, time
held = [socket.create_connection(("192.168.77.10", 29500)) for _ in range(70)]
words = [b"GET / HTTP/1.0\r\n\r\n", b"\xff\n" * 999, b"1 failed a\n", b"x 1 a\n", b"half"]
for link, data in zip(held[::-1], words):
    link.sendall(data)
held.pop(-9).close()
print("connected", flush=True)
time.sleep(600)
"""


def start(host, *words, plan=None):
    write(host, plan or examples.pair())
    return host.start("./launch.sh", *words)


def training(hosts, plan=None):
    jobs = [start(host, "job.py", plan=plan) for host in hosts]
    wait_for(lambda: all(map(ranks_of, jobs)))
    return jobs


def assert_stopped(job, reason):
    assert job.wait(60).returncode == 1, job.output
    assert reason in job.stderr


def test_a_typo_before_init_stops_the_machine_that_waits_in_init(lab):
    alpha, beta = lab.pair()
    beta.firewall()
    alpha.firewall("tcp dport 29500")
    (alpha.home / "train.py").write_text(Path(TRAIN).read_text())
    (beta.home / "train.py").write_text("pirnt(1)")
    first, second = (start(host, "--allow-differences", "train.py") for host in (alpha, beta))
    assert "NameError" in second.wait().stderr
    assert_stopped(first, "Rank 1 on beta failed with status 1")
    alpha.assert_nothing_left()


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failed_check_stops_the_machine_that_waits(lab, failing):
    hosts = lab.pair()
    waiting = start(hosts[1 - failing], "job.py").expect("is waiting for")
    assert start(hosts[failing], "typo.py").wait().returncode == 1
    assert_stopped(waiting, f"There is no script typo.py on {hosts[failing].name}")


def test_different_commands_do_not_start(lab):
    alpha, beta = lab.pair()
    stale = start(beta, "job.py", "exit-0", "--lr", "1", "--hub_token", "abc123").expect("waiting")
    for job in start(alpha, "job.py", "exit-0", "--lr", "2"), stale:
        assert_stopped(
            job, "alpha: job.py exit-0 --lr 2; beta: job.py exit-0 --lr 1 --hub_token ***."
        )
        assert not ranks_of(job) and "--allow-differences" in job.stderr


@pytest.mark.long
def test_three_machines_hear_of_a_failure_and_start_again_at_once(lab):
    hosts = lab.lan("alpha", "beta", "gamma")
    plan = examples.plan(*(examples.node(host.name, host.address) for host in hosts))
    for host in hosts:
        write(host, plan)
    line = './launch.sh job.py --rank $0; echo "first $?"; ./launch.sh job.py exit-0'
    for host, status in zip(hosts, [0, 0, 7], strict=True):
        finish(host, status)
    jobs = [host.start("sh", "-c", line, number) for number, host in enumerate(hosts)]
    for job, status in zip(jobs, [1, 1, 7], strict=True):
        assert job.wait().returncode == 0, job.output
        assert f"first {status}" in job.stdout
        assert job.stderr.count("Rank 2 on gamma failed with status 7") == 1


def run_on_both(hosts, source, *options):
    for host in hosts:
        (host.home / "train.py").write_text(source)
    return [start(host, *options, "train.py") for host in hosts]


def test_a_rank_that_waits_for_one_that_is_gone_is_stopped(lab):
    first, second = run_on_both(lab.pair(), KEEPS_ITS_SOCKETS)
    assert second.wait().returncode == 3
    assert_stopped(first, "Stopping the job on alpha, because it has ended on beta")


@pytest.mark.long
def test_the_store_and_a_detached_uploader_outlast_rank_0(lab):
    alpha, _ = hosts = lab.pair()
    for job in run_on_both(hosts, AFTER_RANK_0):
        assert job.wait().returncode == 0, job.output
    wait_for((alpha.home / "uploaded").exists)


@pytest.mark.long
def test_a_job_of_rpc_has_not_trained_alone(lab):
    hosts = lab.pair()
    for host in hosts:
        host.env["TP_SOCKET_IFNAME"] = "eth0"
    for job in run_on_both(hosts, RPC):
        assert job.wait().returncode == 0 and "alone" not in job.stderr, job.output


@pytest.mark.long
def test_a_job_that_recovers_is_a_success(lab):
    for job in run_on_both(lab.pair(), RECOVERS, "--max-restarts", "2"):
        assert job.wait().returncode == 0 and "trained at attempt 1" in job.stdout, job.output
        assert "(restart 1 of 2)" in job.stderr and "after 1 restart." in job.stderr


@pytest.mark.long
def test_ranks_that_ignore_a_stop_get_longer_with_enter_and_end_with_ctrl_c(lab):
    host = lab.host("alone")
    write(host, examples.plan(examples.node("alone", "127.0.0.1", interface="lo")))
    (host.home / "deaf.py").write_text(DEAF.replace("(15,", "(2,"))
    with contextlib.closing(Terminal(host, "./launch.sh", "deaf.py")) as terminal:
        terminal.expect("deaf").type("\x03")
        terminal.expect("have 30 s to stop").type("\n")
        terminal.expect("5 more minutes")
        time.sleep(35)
        assert any("deaf.py" in p.cmdline()[:3] for p in host.processes())
        terminal.type("\x03")
        assert terminal.program.wait(30).returncode == 130
    host.assert_nothing_left()


@pytest.mark.long
def test_a_script_that_is_killed_ends_no_rank(lab):
    hosts = lab.pair()
    first, second = training(hosts)
    first.process.kill()
    second.expect("beta no longer hears from alpha")
    for host in hosts:
        finish(host)
    assert second.wait().returncode == 0


@pytest.mark.parametrize("early", [0, pytest.param(1, marks=pytest.mark.long)])
def test_strangers_and_a_machine_that_finishes_early_end_nothing(lab, early):
    hosts = alpha, beta = lab.pair()
    first = start(alpha, "job.py")
    wait_for(lambda: ":29500" in alpha.sh("ss -Hltn"))
    beta.start(PYTHON, "-c", STRANGER).expect("connected")
    jobs = [first, start(beta, "job.py")]
    finish(hosts[early])
    jobs[early].expect("has finished, and waits")
    assert jobs[1 - early].returncode is None
    finish(hosts[1 - early])
    assert [job.wait().returncode for job in jobs] == [0, 0]


def test_a_machine_may_be_started_again_while_the_others_wait(lab):
    hosts = alpha, beta, gamma = lab.lan("alpha", "beta", "gamma")
    plan = examples.plan(*(examples.node(host.name, host.address) for host in hosts))
    first, wrong = (start(host, "job.py", "exit-0", plan=plan) for host in (alpha, beta))
    wait_for(lambda: beta.address in alpha.sh("ss -Htn"))
    wrong.process.send_signal(signal.SIGINT)
    wait_for(lambda: beta.address not in alpha.sh("ss -Htn"))
    jobs = [first, *(start(host, "job.py", "exit-0", plan=plan) for host in (gamma, beta))]
    assert [job.wait().returncode for job in jobs] == [0, 0, 0]


@pytest.mark.long
def test_a_link_that_carries_nothing_for_a_while_ends_nothing(lab):
    hosts = alpha, beta = lab.pair()
    jobs = training(hosts)
    alpha.sh("nft 'table inet cut { chain in { type filter hook input priority 0; drop; }; }'")
    finish(beta)
    time.sleep(12)
    assert [job.returncode for job in jobs] == [None, None]
    alpha.sh("nft delete table inet cut")
    finish(alpha)
    assert [job.wait().returncode for job in jobs] == [0, 0]


@pytest.mark.long
def test_ranks_behind_a_shell_may_save_their_work_after_a_signal(lab):
    jobs = [start(h, "--once", "sh", "-c", 'python -c "$0"; true', SAVES) for h in lab.pair()]
    for job in [job.expect("training") for job in jobs]:
        job.process.terminate()
    for job in jobs:
        assert job.wait().returncode == 128 + signal.SIGTERM
        assert "saved" in job.stdout


@pytest.mark.long
def test_a_crash_after_the_last_line_costs_no_checkpoint(lab):
    alpha, beta = lab.pair()
    source = "import atexit, os; atexit.register(os.abort); exec(open(%r).read())"
    (beta.home / "crash.py").write_text(source % TRAIN)
    (alpha.home / "slow.py").write_text(f"exec(open({TRAIN!r}).read()); import job")
    slow, crash = start(alpha, "slow.py"), start(beta, "--allow-differences", "crash.py")
    assert crash.wait().returncode == 128 + signal.SIGABRT
    time.sleep(10)
    finish(alpha)
    assert slow.wait().returncode == 0, slow.output


@pytest.mark.long
def test_a_machine_that_ends_without_joining_stops_the_one_that_waits_for_it(lab):
    alpha, beta = lab.pair()
    waiting = start(alpha, TRAIN)
    start(beta, "--allow-differences", "job.py", "exit-0")
    assert_stopped(waiting.expect("imported"), "because it has ended on beta")


@pytest.mark.long
@pytest.mark.parametrize(("options", "status"), [((), 1), (("--any-world",), 0)])
def test_a_world_of_its_own_on_each_machine_is_a_failure(lab, options, status):
    own = "import torch.distributed as d; "
    own += "d.init_process_group('gloo', 'tcp://127.0.0.1:29999', rank=0, world_size=1)"
    jobs = [start(host, *options, "--each-rank", "python", "-c", own) for host in lab.pair()]
    for job in jobs:
        assert job.wait().returncode == status
        assert ("without joining a world of 2" in job.stderr) == bool(status)


def test_ranks_that_could_not_be_seen_are_said_to_be_unchecked(lab):
    alpha, beta = lab.pair()
    command = ("--allow-differences", "--each-rank", "python")
    jobs = start(alpha, *command, "-I", "-c", "pass"), start(beta, *command, "-c", "pass")
    assert ["was not checked" in job.wait().stderr for job in jobs] == [True, False]


def test_a_job_may_meet_at_a_port_of_its_own(lab):
    own = "import os, torch.distributed as d; os.environ['MASTER_PORT'] = '12355'; "
    own += "d.init_process_group('gloo'); d.barrier(); d.destroy_process_group()"
    for job in [start(host, "--each-rank", "python", "-c", own) for host in lab.pair()]:
        assert job.wait().returncode == 0, job.output


@pytest.mark.long
def test_ranks_that_have_not_joined_are_warned_and_left_running(lab):
    alpha, beta = lab.pair()
    waiting = start(alpha, TRAIN)
    alone = start(beta, "--allow-differences", "--each-rank", "python", "-c", "import torch, job")
    assert alone.expect("have not yet joined a world of 2").returncode is None
    assert waiting.expect("still wait in init_process_group").returncode is None
