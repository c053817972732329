"""A job's output, status and files are the same with and without watch, whatever happens to it."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.lab.hosts import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals")

WATCH = [sys.executable, "-m", "unhang.app", "watch"]
SAVES = """
import os, signal, sys, time
got = []
for name in sys.argv[1:]:
    signal.signal(getattr(signal, name), lambda number, _: got.append(number))
print("started", flush=True)
while not got:
    time.sleep(0.01)
time.sleep(0.6)
open("checkpoint", "w").write(str(got))
print("saved")
sys.exit(10 + len(got))
"""
NAMES = "SIGTERM SIGALRM SIGINT SIGHUP SIGQUIT SIGUSR1 SIGUSR2 SIGXCPU SIGABRT SIGRTMIN"
long = pytest.mark.long


def start(command, folder):
    def as_from_a_shell():
        for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)

    folder.mkdir()
    options = {"start_new_session": True, "preexec_fn": as_from_a_shell}
    job = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, **options)
    assert job.stdout.readline() == b"started\n"
    return job


def both_ways(command, tmp_path, act):
    """The output, the status as a shell gives it, and the files. They must be the same."""
    ways = {tmp_path / "plain": command, tmp_path / "watched": [*WATCH, "--", *command]}
    jobs = [start(command, folder) for folder, command in ways.items()]
    time.sleep(0.2)
    for job in jobs:
        act(job.pid)
    results = []
    for job, folder in zip(jobs, ways, strict=True):
        output = job.communicate(timeout=60)[0]
        status = job.returncode if job.returncode >= 0 else 128 - job.returncode
        results.append((output, status, {f.name: f.read_text() for f in folder.iterdir()}))
    assert results[0] == results[1]
    return results[1]


@pytest.mark.parametrize("send", ["kill", "killpg"])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[long] * (n > 1)) for n, name in enumerate(NAMES.split())]
)
def test_a_signal_reaches_the_job_once(tmp_path, name, send):
    number = getattr(signal, name)
    command = [sys.executable, "-c", SAVES, name]
    result = both_ways(command, tmp_path, lambda pid: getattr(os, send)(pid, number))
    assert result == (b"saved\n", 11, {"checkpoint": f"[{number:d}]"})


def test_a_job_that_outlives_its_shell_is_not_signalled_again(tmp_path):
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", SAVES, "SIGTERM"]
    result = both_ways(command, tmp_path, lambda pid: os.killpg(pid, signal.SIGTERM))
    assert result == (b"saved\n", 143, {"checkpoint": "[15]"})


@long
def test_a_signal_to_the_group_does_not_hide_the_next_to_unhang(tmp_path):
    def twice(pid):
        os.killpg(pid, signal.SIGUSR1)
        time.sleep(1)
        os.kill(pid, signal.SIGUSR1)

    source = SAVES.replace("while not got", "while len(got) < 2")
    assert both_ways([sys.executable, "-c", source, "SIGUSR1"], tmp_path, twice)[1] == 12


RANK_THAT_WAITS = """
import glob, os, sys, time
from _unhang.recorder.record import Record
folder = os.environ["UNHANG_RECORDS"]
Record(f"{folder}/{os.getpid()}-0.rank").write_state(
    {"pid": os.getpid(), "rank": 5, "world_size": 2, "stage": "ready"}
)
time.sleep(1.5)
open("finished", "w").close()
sys.exit(7)
"""
"""Gives the watcher something to print while the job runs, with no need for torch."""


@pytest.mark.parametrize(
    ("flags", "redirection"),
    [
        ("", "2>&0"),
        ("--json", ">&0"),
        pytest.param("", "2>/dev/full", marks=long),
        pytest.param("", "2>&-", marks=long),
        pytest.param("", ">&- <&-", marks=long),
        pytest.param("--json", ">/dev/full", marks=long),
        pytest.param("--json", "2>&-", marks=long),
        pytest.param("--json", ">&-", marks=long),
    ],
)
def test_a_stream_that_takes_no_output(tmp_path, flags, redirection):
    reader, broken = os.pipe()
    os.close(reader)
    command = [*WATCH, *flags.split(), "--", sys.executable, "-c", RANK_THAT_WAITS]
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command]
    status = subprocess.run(shell, cwd=tmp_path, stdin=broken).returncode
    os.close(broken)
    assert (status, os.listdir(tmp_path)) == (7, ["finished"])


def test_a_job_runs_unwatched_when_no_file_can_be_written():
    shell = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *WATCH, "--", "sh", "-c", "echo a; exit 7"]
    done = subprocess.run(shell, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "a\n")
    assert "Not checked" in done.stderr and "is full" in done.stderr


def test_the_job_outlives_a_killed_unhang(tmp_path):
    command = [*WATCH, "--", "sh", "-c", "echo started; sleep 1; touch finished"]
    with start(command, tmp_path / "job") as job:
        job.kill()
        wait_for((tmp_path / "job/finished").exists)
