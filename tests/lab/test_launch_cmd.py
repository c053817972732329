"""launch.cmd under Wine, with Windows builds of Python and torch."""

import json
import re
import signal

import pytest
from hypothesis import example, given

from tests.core.launch import examples
from tests.core.launch.awkward import PIECES, batches, runs
from tests.lab import wine
from tests.lab.hosts import TRAIN, wait_for
from tests.lab.launching import STALE, assert_only_its_own_lines, listen, ranks_of, stand_in, write
from unhang.core.base import quoting
from unhang.core.base.errors import BadInput
from unhang.core.model.plan import Setting

AS_THE_ENGINE_DOES = """
import json, pathlib, subprocess, sys
from unhang.core.launch.scripts import command
script, *arguments = json.loads(pathlib.Path("words.json").read_text())
run = command(pathlib.Path(script), arguments)
sys.exit(subprocess.run(run, stdout=sys.stdout, stderr=sys.stderr).returncode)
"""


def pair(procs=(1, 1), python=wine.PYTHON, **fields):
    return examples.pair(procs, system="windows", python=python, **fields)


def start(windows, plan, *arguments):
    write(windows.host, plan)
    return windows.start("cmd", "/c", "launch.cmd", *arguments, env=STALE)


def assert_no_python_left(windows):
    wait_for(lambda: not windows.pythons(), 30, "the ranks to end")


@pytest.fixture
def alpha(lab):
    return wine.Windows(lab.pair()[0])


@pytest.fixture
def beta(lab, alpha):
    return lab.hosts[1]


@pytest.mark.long
@pytest.mark.parametrize("libuv", [None, "0"])
def test_trains(lab, libuv):
    machines = [wine.Windows(host) for host in lab.pair(("Wi-Fi", "Wi-Fi"))]
    for machine in machines:
        machine.host.sh("echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6")
    plan = pair((1, 2), interface="Wi-Fi", settings=[Setting("USE_LIBUV", libuv, "")])
    jobs = [start(machine, plan, wine.windows_path(TRAIN), "a b") for machine in machines]
    assert [job.wait(250).returncode for job in jobs] == [0, 0], [job.output for job in jobs]
    for rank, job in enumerate([jobs[0], jobs[1], jobs[1]]):
        assert f'rank {rank} trained in a world of 3 with ["a b"]' in job.stdout
    for machine in machines:
        assert_no_python_left(machine)


def test_a_failed_rank_stops_the_other_under_a_non_ascii_interpreter_path(alpha, beta):
    (alpha.drive_c / "Jörg & 漢 (1)").mkdir()
    (alpha.drive_c / "Jörg & 漢 (1)" / "énv").symlink_to(alpha.drive_c / "Python")
    plan = pair((2, 1), python="C:\\Jörg & 漢 (1)\\énv\\python.exe")
    other = stand_in(beta, plan)
    job = start(alpha, plan, "job.py", "last-exits-3", "a & b", "é漢", "!PATH!").wait()
    assert job.returncode == 3, job.output
    assert "Rank 1 on alpha failed with status 3" in other.wait().stderr
    last = ranks_of(job)[-1]
    assert last["arguments"] == ["a & b", "é漢", "!PATH!"]
    assert (last["RANK"], last["WORLD_SIZE"], last["MASTER_ADDR"]) == ("1", "3", "192.168.77.10")
    assert not last.keys() & {"PET_NNODES"}
    assert_no_python_left(alpha)


@pytest.mark.long
def test_ctrl_c_ends_the_ranks(alpha, beta):
    stand_in(beta, pair((2, 1)))
    job = start(alpha, pair((2, 1)), "job.py")
    wait_for(lambda: len(ranks_of(job)) == 2)
    for process in alpha.pythons():
        process.send_signal(signal.SIGINT)  # Wine turns it into Ctrl-C
    assert_no_python_left(alpha)
    assert job.wait().returncode == 130


def test_awkward_text_arrives_unchanged_from_an_awkward_folder(alpha, beta):
    @runs(2)
    @given(batches)
    @example(PIECES)
    def check(words):
        text = "".join(words)
        settings = [Setting("NCCL_NET", text + "x", text)]
        node = examples.node(
            text, "192.168.77.10", system="windows", python=wine.PYTHON, settings=settings
        )
        python = re.sub('["\0-\x1f]', "", text)  # which are refused
        traps = {"interface": text, "settings": settings, "python": f"& echo INJECTED {python}"}
        peer = examples.node(text, "192.168.77.20", system="windows", **traps)
        plan = examples.plan(node, peer, reason=text)
        write(alpha.host, plan, "R&D(é),^!")
        stand_in(beta, plan)
        command = ["R&D(é),^!/launch.cmd", "job.py", "exit-0", *words]
        (alpha.host.home / "words.json").write_text(json.dumps(command))
        job = alpha.run(wine.PYTHON, "-c", AS_THE_ENGINE_DOES)
        assert_only_its_own_lines(job, "launch.cmd")
        assert ranks_of(job)[0]["arguments"] == words
        assert ranks_of(job)[0]["NCCL_NET"] == text + "x"

    check()


def test_quoted_words_in_a_batch_file_arrive_unchanged_or_are_refused(alpha):
    @runs(4)
    @given(batches)
    @example(PIECES)
    def check(words):
        passed = {}
        # Wine reads a batch file in code page 437, and cannot change to UTF-8.
        for word in (word.encode("cp437", "ignore").decode("cp437") for word in words):
            try:
                passed[word] = quoting.cmd(word)
            except BadInput as refusal:
                assert "double quote" in str(refusal) or min(word) < " "
        show = '"import json, sys; print(json.dumps(sys.argv[1:]))"'
        line = f"@{wine.PYTHON} -c {show} {' '.join(passed.values())}\r\n"
        (alpha.host.home / "words.cmd").write_bytes(line.encode("cp437"))
        assert alpha.run("cmd", "/c", "words.cmd").report == list(passed)

    check()


def test_a_batch_file_runs_for_each_rank_on_a_machine_with_a_new_address(alpha):
    (alpha.host.home / "run.bat").write_text("@python job.py exit-0 %*\n", newline="\r\n")
    node = examples.node("alpha", "192.168.77.1", system="windows", python=wine.PYTHON, procs=2)
    job = start(alpha, examples.plan(node), "--each-rank", "run", "a b").wait()
    assert job.returncode == 0, job.output
    assert "alpha now has the address 192.168.77.10 on eth0" in job.stderr
    seen = [(rank["RANK"], rank["MASTER_ADDR"], rank["arguments"]) for rank in ranks_of(job)]
    assert seen == [(rank, "192.168.77.10", ["a b"]) for rank in "01"]


def test_it_stops_with_the_reason(alpha):
    def check(plan, reason):
        job = start(alpha, plan, "job.py").wait()
        assert reason in job.stderr
        assert job.returncode == 1

    def elsewhere(name, address):
        return examples.plan(examples.node(name, address, system="windows", python=wine.PYTHON))

    alpha.host.sh("ip route add default via 192.168.77.20")
    check(elsewhere("gateway", "192.168.77.20"), "This machine, ALPHA, is not in the plan")
    check(pair(python="C:\\R&D gone.exe"), '"C:\\R&D gone.exe" is gone')
    check(pair(interface="WiFi"), "no longer has 192.168.77.10 on an interface WiFi")
    check(pair(interface="lo"), "no longer has 192.168.77.10 on an interface lo")
    listen(alpha.host)
    check(pair(), "Port 29500 is not free on alpha")
