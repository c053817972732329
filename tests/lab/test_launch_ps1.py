"""launch.ps1 under real PowerShell, on Linux hosts."""

import re
import signal
from pathlib import Path

import pytest
from hypothesis import example, given

from tests.core.launch import examples
from tests.core.launch.awkward import PIECES, batches, runs
from tests.lab.hosts import TRAIN, wait_for
from tests.lab.launching import STALE, assert_only_its_own_lines, listen, ranks_of, stand_in, write
from tests.lab.shells import powershell
from unhang.core.base import quoting
from unhang.core.launch import scripts
from unhang.core.model.plan import Setting

QUIET = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}


def pair(procs=(1, 1), **fields):
    return examples.pair(procs, system="windows", **fields)


def alone(procs=1, **fields):
    return examples.plan(
        examples.node("alpha", "192.168.77.10", system="windows", procs=procs, **fields)
    )


def start(host, plan, *arguments):
    write(host, plan, "é [1]")
    _, *words = scripts.command(Path(host.home, "é [1]", "launch.ps1"), arguments)
    return host.start(powershell(), *words, env={**STALE, **QUIET})


def typed(host, plan, lines):
    """Run lines inside PowerShell, as at its prompt."""
    write(host, plan)
    (host.home / "typed.ps1").write_bytes(lines.encode("utf-8-sig"))
    return host.run(powershell(), "-NoProfile", "-File", "typed.ps1", env={**STALE, **QUIET})


def test_trains(lab):
    hosts = lab.pair()
    jobs = [start(host, pair(), TRAIN, "--out=C:\\a b") for host in hosts]
    for rank, job in enumerate(jobs):
        assert job.wait().returncode == 0, job.output
        assert rf'rank {rank} trained in a world of 2 with ["--out=C:\\a b"]' in job.stdout
        hosts[rank].assert_nothing_left()


def test_a_failed_rank_stops_the_other_and_gives_its_status(lab):
    alpha, beta = lab.pair()
    beta.firewall()  # gloo connects only from the higher address
    other = start(alpha, pair((3, 2)), "--allow-differences", "job.py", "exit-0")
    job = start(beta, pair((3, 2)), "job.py", "last-exits-3").wait()
    assert job.returncode == 3, job.output
    assert other.wait().returncode == 1
    assert "Rank 4 on beta failed with status 3" in other.stderr
    last = ranks_of(job)[-1]
    assert (last["RANK"], last["LOCAL_RANK"], last["WORLD_SIZE"]) == ("4", "1", "5")
    assert (last["MASTER_ADDR"], last["GLOO_SOCKET_IFNAME"]) == ("192.168.77.10", "eth0")
    assert not last.keys() & {"PET_NNODES", "TORCHELASTIC_USE_AGENT_STORE"}
    beta.assert_nothing_left()


@pytest.mark.long
def test_ctrl_c_ends_a_rank_that_waits_inside_torch(lab):
    alpha, beta = lab.pair()
    start(beta, pair(), "job.py")
    job = start(alpha, pair(), TRAIN).expect("imported")
    wait_for(lambda: ":29500" in alpha.sh("ss -Hltn"))
    for process in alpha.processes():  # as a console does
        process.send_signal(signal.SIGINT)
    job.wait(60)
    assert "Traceback" not in job.output
    alpha.assert_nothing_left()


def test_what_people_type_arrives_and_their_session_is_unchanged(lab):
    alpha, _ = lab.pair()
    words = "--gpus 0,1 --lr 1e-3 007 0.10 -seed:4 --out=C:\\x -v 1kb"
    job = typed(alpha, alone(), f'./launch.ps1 job.py exit-4 {words}\n"$LASTEXITCODE $env:RANK"')
    assert ranks_of(job)[0]["arguments"] == words.split()
    assert job.stdout.endswith("4 7\n")


def test_awkward_text_arrives_unchanged(lab):
    alpha, beta = lab.pair()

    @runs(2)
    @given(batches)
    @example(PIECES)
    def check(words):
        text = "".join(words)
        node = examples.node(
            text, alpha.address, system="windows", settings=[Setting("NCCL_NET", text, text)]
        )
        python = re.sub('["\0-\x1f]', "", text)  # which are refused
        traps = {"interface": text, "settings": node["settings"], "python": python}
        peer = examples.node(text, "192.168.77.20", system="windows", **traps)
        plan = examples.plan(node, peer, reason=text)
        line = " ".join(map(quoting.powershell, words))
        for begin in (
            lambda: start(alpha, plan, "job.py", "exit-0", *words).wait(),
            lambda: typed(alpha, plan, f"./launch.ps1 job.py exit-0 {line}"),
        ):
            stand_in(beta, plan)
            job = begin()
            assert_only_its_own_lines(job, "launch.ps1")
            assert ranks_of(job)[0]["arguments"] == words
            assert ranks_of(job)[0]["NCCL_NET"] == text

    check()


def test_both_options_start_programs_on_a_machine_with_a_new_address(lab):
    alpha, beta = lab.pair()
    beta.sh("ip addr flush eth0; ip addr add 192.168.77.5/24 dev eth0")
    alpha.firewall("tcp dport 29500")  # and now alpha has the higher address
    each = start(alpha, pair((2, 2)), "--each-rank", "python", "job.py", "exit-0")
    once = start(beta, pair((2, 2)), "--once", "python", "job.py", "exit-0")
    assert [each.wait().returncode, once.wait().returncode] == [0, 0], each.output + once.output
    assert [rank["RANK"] for rank in ranks_of(each)] == ["0", "1"]
    assert [rank["PET_NODE_RANK"] for rank in ranks_of(once)] == ["1"]
    assert "beta now has the address 192.168.77.5" in once.stderr


def test_it_stops_with_the_reason(lab):
    alpha, beta = lab.pair()
    listen(alpha)
    beta.sh("ip addr flush eth0; ip addr add 192.168.77.10/24 dev eth0")
    for job, status, reason in [
        (start(alpha, pair()).wait(), 2, "Usage: launch.ps1"),
        (start(alpha, pair(), "job.py").wait(), 1, "Port 29500 is not free on alpha"),
        (start(alpha, pair(python="C:\\gone.exe"), "job.py").wait(), 1, "C:\\gone.exe is gone"),
        (start(beta, pair(), "job.py").wait(), 1, "both node 0 and node 1"),
        (start(lab.host("gamma"), pair(), "job.py").wait(), 1, "gamma, is not in the plan"),
    ]:
        assert reason in job.stderr
        assert job.returncode == status
