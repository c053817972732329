"""A project on one machine only, with real sshd, rsync, sftp and torch."""

import os
import shutil

import pytest

from tests.lab import cache, sshd
from tests.lab.hosts import PYTHON, UNHANG, wait_for
from tests.lab.links import shape
from tests.lab.same_job import apart, give, give_resuming, run, trained_from

pytestmark = [pytest.mark.lab, pytest.mark.slow]

TOKEN = "hf_" + "Ab1" * 11


@pytest.fixture
def hosts(lab):
    alpha, beta = apart(lab, greets=True)
    give_resuming(alpha, "plain")
    return alpha, beta


def test_it_is_copied_and_a_difference_stops_it_before_the_first_step(hosts):
    alpha, beta = hosts
    command = f"cd project; exec {UNHANG} run --ssh trainer -- LR=0.5 plain.py"
    terminal = sshd.Terminal(alpha, "sh", "-c", command)
    terminal.expect(f"beta:{beta.home}/project lacks 8 files").expect("[y/N]").type("y\n")
    terminal.expect("rank 1 of 2 has weights", 120).expect("The logs and the report")
    assert terminal.program.wait().returncode == 0
    terminal.close()

    # Without the history, only the ranks can tell that they read the checkpoint.
    shutil.rmtree(beta.home / ".local/state/unhang/projects")
    saved = (alpha.home / "project/out/last.pt").read_bytes()
    job = run(alpha, "--no-copy", "--json", "--", "plain.py").wait()
    (finding,) = job.report["findings"]
    assert (job.returncode, finding["code"], finding["machine"]) == (1, "job-differs", "beta")
    assert "out/last.pt" in finding["summary"] and "] has taken a step" not in job.output
    assert (alpha.home / "project/out/last.pt").read_bytes() == saved


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "script", ["plain", "with_trainer", "with_lightning", "with_fsdp", "with_deepspeed"]
)
def test_the_same_command_resumes_twice(lab, script):
    alpha, beta = apart(lab)
    variables, named = give_resuming(alpha, script), []
    if script == "with_deepspeed":
        variables["DS_ACCELERATOR"] = "cpu"
        named = ["--env", f"PYTHONPATH={cache.deepspeed()}"]
    for first in (0, 2, 4):
        job = run(alpha, "--copy", *named, "--", f"{script}.py", env=variables)
        assert trained_from(job) == first
        assert "job-differs" not in job.output
    sshd.assert_only_sshd_is_left(beta)


@pytest.mark.long
def test_variables_and_secrets(hosts):
    alpha, beta = hosts
    (alpha.home / "project/show.py").write_text(
        "import os, sys, zlib\n"
        "print([os.environ.get(n) for n in ('LR', 'A', 'CUDA_VISIBLE_DEVICES')], sys.argv[1:])\n"
        "print([zlib.crc32(os.environ.get(n, '').encode()) for n in ('HF_TOKEN', 'MY_API_KEY')])\n"
    )
    variables = {"LR": "3e-5", "CUDA_VISIBLE_DEVICES": "1", "HF_TOKEN": TOKEN, "MY_API_KEY": "k"}
    flags = ["--copy", "--no-script", "--env", "HF_TOKEN"]
    command = ["env", "A=b c", PYTHON, "show.py", f"--data={alpha.home}/project/data"]
    job = run(alpha, *flags, "--", *command, env=variables).wait()
    assert f"[beta] ['3e-5', 'b c', None] ['--data={beta.home}/project/data']" in job.stdout
    assert "[beta] [3856497879, 0]" in job.stdout and job.returncode == 0, job.output
    assert "the secret MY_API_KEY, which alpha has and beta lacks" in job.stderr
    for host in hosts:
        assert host.run("grep", "-rl", TOKEN, host.home).stdout == ""


@pytest.mark.long
@pytest.mark.parametrize("tool", ["rsync", "sftp"])
def test_a_cut_link_and_a_full_disk_lose_nothing(lab, tool):
    alpha, beta = hosts = apart(lab, greets=tool == "rsync")
    give_resuming(alpha, "plain")
    if tool == "sftp":
        beta.sh("mount --bind /dev/null /usr/bin/rsync")
    content = os.urandom(30_000_000)
    (alpha.home / "project/data/-big ü.bin").write_bytes(content)
    there = beta.home / "project"
    beta.sh(f"mkdir project; mount -t tmpfs -o size=20m tmpfs {there}")
    arguments = ["--copy", "--no-script", "--", "true"]
    full = run(alpha, *arguments).wait()
    assert full.returncode and "is free. Make room there" in full.stderr
    beta.sh(f"umount {there}")

    shape(hosts, "20mbit")
    cut = run(alpha, *arguments).expect("Copying to beta: ")
    (partial,) = wait_for(lambda: [*there.glob(".unhang/*/data/-big*")])
    wait_for(lambda: partial.stat().st_size > 1_000_000)
    alpha.sh("ip link set eth0 down")
    assert cut.wait().returncode and "The same command will go on" in cut.stderr
    assert "connection has ended" in cut.stderr and "Traceback" not in cut.stderr, cut.stderr
    assert os.listdir(there) == [".unhang"]
    alpha.sh("ip link set eth0 up; tc qdisc del dev eth0 root")
    inode = partial.stat().st_ino
    assert run(alpha, *arguments).wait().returncode == 0
    whole = there / "data/-big ü.bin"
    assert whole.read_bytes() == content and whole.stat().st_ino == inode


@pytest.mark.long
def test_a_greeting_that_stops_sftp_is_named(hosts):
    alpha, beta = hosts
    beta.sh("mount --bind /dev/null /usr/bin/rsync")
    done = run(alpha, "--copy", "--no-script", "--", "true").wait()
    assert done.returncode and "such as ~/.bashrc, prints something" in done.stderr, done.output


@pytest.mark.long
def test_one_checkup_serves_the_next_project(lab):
    alpha, beta = apart(lab)
    shutil.rmtree(alpha.home / "project/unhang-out")
    give(alpha, "ddp")
    first = run(alpha, "--copy", "--", "train.py").wait()
    assert first.returncode == 0 and "the checkup comes first" in first.stderr, first.output
    alpha.sh("mkdir second; cp project/*.py second")
    arguments = ["run", "--copy", "--", "train.py"]
    second = alpha.unhang(*arguments, cwd=alpha.home / "second").wait()
    assert second.returncode == 0 and "comes first" not in second.stderr, second.output
    beta.kill_all()
    lost = alpha.unhang(*arguments, cwd=alpha.home / "second").wait()
    assert "has a new address, give it once: unhang run --ssh USER@ADDRESS" in lost.stderr
