"""launch.sh on real hosts."""

import shutil
import signal

import pytest

from tests.core.launch import examples
from tests.lab.hosts import PYTHON, TRAIN, wait_for
from tests.lab.launching import STALE, finish, listen, ranks_of, write
from unhang.core.launch.scripts import torchrun_line
from unhang.core.model.plan import Setting


def start(host, plan, *arguments, **options):
    write(host, plan)
    return host.start("./launch.sh", *arguments, **options)


def refusal(host, plan, **options):
    done = start(host, plan, "job.py", **options).wait()
    assert done.returncode == 1, done.output
    assert len(done.output.splitlines()) == 1, done.output
    return done.stderr


def test_trains_over_ipv6_with_useless_host_names_and_stale_variables(lab):
    alpha, beta = lab.host("twin"), lab.host("twin")
    lab.cable(alpha, "fd00:77::10/64", beta, "fd00:77::20/64")
    alpha.set_hosts("127.0.1.1 twin")
    plan = examples.plan(examples.node("twin", "fd00:77::20"), examples.node("twin", "fd00:77::10"))
    second = start(alpha, plan, TRAIN, "--lr", "1", env=STALE)
    second.expect("waiting for twin (fd00:77::20)")
    first = start(beta, plan, TRAIN, "--lr", "1", env=STALE)
    for rank, job in enumerate([first, second]):
        assert job.wait().returncode == 0, job.output
        assert "All machines are here" in job.stderr
        assert f'rank {rank} trained in a world of 2 with ["--lr", "1"]' in job.stdout
    alpha.assert_nothing_left()
    beta.assert_nothing_left()


def test_ranks_get_the_plan_and_their_arguments_and_ctrl_c_is_told_to_both_machines(lab):
    alpha, beta = lab.pair()
    tools = alpha.folder / "tools"  # a container's: no ip, and no hostname
    tools.mkdir()
    for tool in "env", "grep", "uname":
        (tools / tool).symlink_to(shutil.which(tool))
    plan = examples.pair((2, 1), settings=[Setting("NCCL_NET", None, "It is wrong.")])
    words = ["--n", "$$ ${local_rank}", "", "--", 'it\'s "é"\n*', "-h"]
    env = {**STALE, "NCCL_NET": "IB", "NCCL_DEBUG": "INFO", "PATH": str(tools)}
    first = start(alpha, plan, "job.py", "stay", *words, env=env)
    second = start(beta, plan, "--allow-differences", "-m", "job", "stay", *words, env=env)
    wait_for(lambda: len(ranks_of(first) + ranks_of(second)) == 3)
    ranks = ranks_of(first) + ranks_of(second)
    assert [(r["RANK"], r["LOCAL_RANK"]) for r in ranks] == [("0", "0"), ("1", "1"), ("2", "0")]
    for rank in ranks:
        assert rank["arguments"] == words
        assert (rank["MASTER_ADDR"], rank["MASTER_PORT"]) == (alpha.address, "29500")
        assert (rank["WORLD_SIZE"], rank["GLOO_SOCKET_IFNAME"]) == ("3", "eth0")
        assert rank["NCCL_DEBUG"] == "INFO"
        assert not rank.keys() & {"NCCL_NET", "PET_NNODES"}
        assert rank["NODE_RANK"] == rank["GROUP_RANK"] == str(int(rank["RANK"] == "2"))

    first.process.send_signal(signal.SIGINT)
    assert first.wait().returncode == 130
    assert "Traceback" not in first.output
    assert second.expect("The job was stopped on alpha by SIGINT").returncode is None
    finish(beta)
    assert second.wait(30).returncode == 1
    alpha.assert_nothing_left()
    beta.assert_nothing_left()


def test_ctrl_c_ends_the_wait_for_the_other_machine(lab):
    alpha, beta = lab.pair()
    for host in beta, alpha:
        job = start(host, examples.pair(), "job.py").expect("is waiting for")
        if host is alpha:
            wait_for(lambda: ":29500" in alpha.sh("ss -Hltn"))
        job.process.send_signal(signal.SIGINT)
        assert job.wait(30).returncode == 130
        assert "Traceback" not in job.output
        host.assert_nothing_left()


@pytest.mark.long
def test_ctrl_c_ends_the_wait_for_the_other_machine_to_finish(lab):
    alpha, beta = lab.pair()
    done = start(alpha, examples.pair(), "job.py", "exit-0")
    start(beta, examples.pair(), "--allow-differences", "job.py", "stay")
    done.expect("alpha has finished").process.send_signal(signal.SIGINT)
    assert done.wait(30).returncode == 130
    alpha.assert_nothing_left()


def test_one_machine_on_loopback_stops_its_other_rank_when_one_fails(lab):
    host = lab.host("alone")
    plan = examples.plan(examples.node("alone", "127.0.0.1", interface="lo", procs=2))
    job = start(host, plan, "job.py", "last-exits-3").wait()
    assert job.returncode == 3, job.output
    assert "waiting" not in job.output
    host.assert_nothing_left()


def test_a_network_that_cannot_be_used_is_named(lab):
    alpha, beta = lab.pair()
    plan = examples.pair()
    assert "This machine, gamma, is not in the plan" in refusal(lab.host("gamma"), plan)
    beta.sh("ip link set eth0 down")
    assert "eth0 is down on beta" in refusal(beta, plan)
    beta.sh("ip link set eth0 name enp3s0")
    assert "no longer has 192.168.77.20 on an interface eth0" in refusal(beta, plan)
    beta.sh("ip link set enp3s0 up")
    alpha.sh("ip addr flush eth0")
    assert "alpha no longer has 192.168.77.10 on an interface eth0" in refusal(alpha, plan)
    alpha.sh("ip addr add 192.168.77.20/24 dev eth0")
    assert "both node 0 and node 1, by its address or its name" in refusal(alpha, plan)


def test_a_machine_with_a_new_address_goes_on(lab):
    alpha, beta = lab.pair()
    beta.sh("ip addr flush eth0; ip addr add 192.168.77.5/24 dev eth0")
    jobs = [start(host, examples.pair(), TRAIN) for host in (alpha, beta)]
    assert all("trained in a world of 2" in job.wait().stdout for job in jobs)
    assert "beta now has the address 192.168.77.5 on eth0, not 192.168.77.20" in jobs[1].stderr


@pytest.mark.parametrize("net", ["192.168.77.", "fd00::"])
def test_a_master_with_a_new_address_says_what_to_type_on_the_others(lab, net):
    alpha, beta = lab.host("alpha"), lab.host("beta")
    lab.cable(alpha, f"{net}99/24", beta, f"{net}20/24")
    plan = examples.plan(examples.node("alpha", f"{net}10"), examples.node("beta", f"{net}20"))
    first = start(alpha, plan, "job.py", "exit-0").expect(f"--master {net}99")
    assert start(beta, plan, "--master", "alpha", "job.py").wait().returncode == 2
    second = start(beta, plan, "--master", f"{net}99", "job.py", "exit-0")
    for job in first, second:
        assert job.wait().returncode == 0, job.output
        assert ranks_of(job)[0]["MASTER_ADDR"] == f"{net}99"


def test_a_moved_machine_that_has_another_machines_name_must_be_told_its_number(lab):
    twin, other = lab.host("twin"), lab.host("twin")
    lab.cable(twin, "10.0.0.9/24", other, "10.0.0.1/24")
    plan = examples.plan(examples.node("twin", "10.0.0.1"), examples.node("twin", "10.0.0.2"))
    assert "set UNHANG_NODE" in refusal(twin, plan)
    told = {"UNHANG_NODE": "1"}
    start(twin, plan, "job.py", env=told).expect("now has the address 10.0.0.9")
    assert "not in the plan" in refusal(other, plan, env=told)


@pytest.mark.long
def test_the_torchrun_line_trains(lab):
    plan, jobs = examples.pair(), []
    for host, node in zip(lab.pair(), plan.nodes, strict=True):
        host.set_hosts(f"127.0.1.1 {host.name}")
        shutil.copy(TRAIN, host.home)
        jobs.append(host.start("sh", "-c", torchrun_line(plan, node)))
    assert all("trained in a world of 2" in job.wait().stdout for job in jobs)


def test_a_machine_is_recognised_without_proc(lab):
    _, beta = lab.pair()
    write(beta, examples.pair())
    line = "mount -t tmpfs none /proc && exec ./launch.sh job.py"
    beta.start("unshare", "-m", "sh", "-c", line).expect("beta is waiting for alpha")


def test_a_second_address_of_the_interface_is_accepted(lab):
    alpha, _ = lab.pair()
    alpha.add_address("eth0", "10.1.1.1/24")
    plan = examples.plan(examples.node("alpha", "10.1.1.1"), examples.node("beta", "10.1.1.2"))
    start(alpha, plan, "job.py").expect("alpha is waiting for beta (10.1.1.2)")


def test_a_missing_interpreter_torch_script_or_program_is_named(lab):
    host = lab.host("alpha")

    def alone(**fields):
        return examples.plan(examples.node("alpha", "127.0.0.1", interface="lo", **fields))

    assert "/no such/python is gone" in refusal(host, alone(python="/no such/python"))
    host.sh(f"{PYTHON} -m venv --without-pip bare; echo true > run.sh; echo true > bare/a")
    assert "no longer has torch" in refusal(host, alone(python=str(host.home / "bare/bin/python")))
    for words, reason in [
        ("typo.py", "no script typo.py on alpha"),
        ("python job.py", 'Leave out "python"'),
        ("env job.py", "Put --each-rank or --once before it"),
        ("run.sh", "Put --each-rank or --once before it"),
        ("--once ./run.sh", "no program ./run.sh on alpha, or it is not executable"),
    ]:
        done = start(host, alone(), *words.split()).wait()
        assert done.returncode == 1 and reason in done.stderr, done.output


def test_a_listener_takes_the_port_but_its_old_connections_do_not(lab):
    alpha, beta = lab.pair()
    holder = listen(alpha)
    assert "Port 29500 is not free on alpha" in refusal(alpha, examples.pair())
    beta.start("bash", "-c", "exec 3<>/dev/tcp/alpha/29500; exec 4<>/dev/tcp/alpha/29500; sleep 99")
    holder.expect("closed")
    assert "ESTAB" in alpha.sh("ss -Htan")
    start(alpha, examples.pair(), "job.py").expect("is waiting for")


def test_two_nodes_on_one_machine_must_be_told_apart(lab):
    host = lab.host("alone")
    twin = examples.node("alone", "127.0.0.1", interface="lo")
    plan = examples.plan({**twin, "label": "first"}, {**twin, "label": "second"})
    assert "Set UNHANG_NODE" in refusal(host, plan)
    start(host, plan, "job.py", env={"UNHANG_NODE": "1"}).expect("second is waiting for first")
