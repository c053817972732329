"""A watched command behaves as it does unwatched. None of these needs torch."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.core.job.watch.helpers import watch_quietly
from tests.lab.hosts import wait_for
from unhang.core.base.errors import BadInput
from unhang.core.job.watch.foreground import watch

UNHANG = [sys.executable, "-m", "unhang.app", "watch"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def python(source):
    return ["--", sys.executable, "-c", source]


def test_input_output_arguments_and_status():
    source = (
        "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); print(sys.argv[1:]); exit(7)"
    )
    command = [*UNHANG, *python(source), "--json", "a b"]
    done = subprocess.run(command, input=b"\xff\x00\r\n", capture_output=True)
    assert (done.returncode, done.stdout.rstrip()) == (7, b"\xff\x00\r\n['--json', 'a b']")
    assert b"No process was seen to call init_process_group" in done.stderr


def test_with_json_the_jobs_output_goes_to_standard_error():
    done = subprocess.run([*UNHANG, "--json", *python("print('epoch 1')")], capture_output=True)
    report = json.loads(done.stdout)
    assert (report["command"], report["verdict"]) == ("watch", None)
    assert [check["state"] for check in report["checks"]] == ["not-checked"]
    assert done.stderr.strip() == b"epoch 1"


def test_an_existing_sitecustomize_still_runs(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("MINE = 'yes'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    source = "import sitecustomize, sys; print(sitecustomize.MINE, sys.path)"
    _, lines = watch_quietly([sys.executable, "-c", source])
    assert lines == [subprocess.check_output([sys.executable, "-c", source], text=True)]
    assert lines[0].startswith("yes")


def test_the_job_runs_in_the_given_folder_and_leaves_no_records(tmp_path):
    source = "import os; print(os.getcwd()); print(os.environ['PYTHONPATH'].split(os.pathsep)[0])"
    outcome, lines = watch_quietly([sys.executable, "-c", source], cwd=tmp_path)
    assert outcome.status == 0
    assert tmp_path.samefile(lines[0].strip())
    assert not os.path.exists(lines[1].strip())


@posix
def test_ctrl_c_at_a_terminal_reaches_the_job_once():
    import fcntl
    import termios

    source = (
        "import signal, sys, time; got = []; signal.signal(2, lambda *_: got.append(1)); "
        "print(sys.stdin.isatty(), flush=True)\n"
        "while not got: time.sleep(0.01)\n"
        "time.sleep(1); exit(10 + len(got))"
    )

    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    keyboard, terminal = os.openpty()
    with subprocess.Popen(
        [*UNHANG, *python(source)],
        stdin=terminal,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=take_terminal,
    ) as job:
        assert job.stdout.readline() == b"True\n"
        os.write(keyboard, b"\x03")
        assert job.wait(60) == 11
    os.close(keyboard)
    os.close(terminal)


@posix
def test_a_job_that_is_told_to_end_leaves_nothing_behind():
    command = [*UNHANG, "--", "sh", "-c", "sleep 200 & echo $!; wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        child = psutil.Process(int(job.stdout.readline()))
        job.terminate()
        assert job.wait(60) == 128 + signal.SIGTERM
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, 10)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([], "Give the command"),
        (["no-such-program"], "was not found"),
        (["python train.py"], "Leave out the quotes"),
        (["train.py"], "Put the interpreter first"),
    ],
)
def test_a_command_that_cannot_run(tmp_path, command, message):
    (tmp_path / "train.py").touch()
    with pytest.raises(BadInput, match=message):
        watch(command, cwd=tmp_path)


@pytest.mark.parametrize("stall", [0, -1, float("nan"), float("inf")])
def test_a_stall_that_is_no_time(stall):
    with pytest.raises(BadInput, match="seconds"):
        watch([sys.executable, "-c", ""], stall=stall)


def test_a_fault_in_the_watcher_does_not_end_the_job():
    command = [sys.executable, "-c", "import time; time.sleep(0.5); exit(7)"]
    outcome = watch(command, on_update=lambda _: 1 / 0)
    assert (outcome.status, [check.state for check in outcome.report.checks]) == (7, ["crashed"])
