"""`unhang run` over a real sshd, and the same through `host` and `join`."""

import contextlib
import json
import signal
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.core.launch import examples
from tests.core.schema import valid
from tests.lab import projects, sshd
from tests.lab.hosts import PYTHON, SYSTEM_PATH, UNHANG
from tests.lab.rows import finding, findings
from tests.lab.sshd import assert_only_sshd_is_left

long = pytest.mark.long
RUN = ("run", "--ssh", "trainer")
STAYS = "import time\nprint('up')\ntime.sleep(600)\n"
SAVES = "import time\ntry:\n print('up'); time.sleep(600)\nfinally:\n print('saved')\n"


@pytest.fixture
def hosts(lab):
    alpha, beta = sshd.pair(lab)
    alpha.env["PATH"] = SYSTEM_PATH  # no environment is active
    sshd.give_script(alpha)
    return alpha, beta


def write(hosts, name, *texts):
    for host, text in zip(hosts, texts * len(hosts), strict=False):
        (host.home / name).parent.mkdir(parents=True, exist_ok=True)
        (host.home / name).write_text(text)


def assert_nothing_left(alpha, beta, seconds=20):
    assert_only_sshd_is_left(beta, seconds)
    alpha.assert_nothing_left()


def own_environment(folder):
    """A project's .venv, which has this one's packages."""
    venv.create(folder / ".venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder / ".venv"}))
    (packages / "lent.pth").write_text("\n".join(p for p in sys.path if "site-packages" in p))
    return str(folder / ".venv/bin/python")


def test_from_a_checkup_to_one_model_in_the_projects_own_environment(lab):
    alpha, beta = hosts = sshd.pair(lab)
    beta.firewall("tcp dport 22")
    projects.install("ddp", *hosts)
    for host in hosts:
        host.sh("mkdir 'my project'; mv *.py 'my project'")
    here, there = (host.home / "my project" for host in hosts)
    pythons = [own_environment(here), own_environment(there)]

    checkup = alpha.unhang("host", "--ssh", "ssh root@trainer", cwd=here).wait()
    report = json.loads((here / "unhang-out/report.json").read_text())
    assert report["verdict"] == "works", checkup.output
    assert [node["python"] for node in report["plan"]["nodes"]] == pythons
    script = there / "unhang-out/launch.sh"
    assert script.read_bytes() == (here / "unhang-out/launch.sh").read_bytes()
    assert f"beta: '{script}' train.py" in checkup.stdout
    assert "unhang run -- train.py" in checkup.stdout

    done = alpha.unhang("run", "--", "python", "train.py", cwd=here).wait()
    assert done.returncode == 0 and "job-differs" not in done.stderr, done.output
    projects.assert_one_model(done.stdout)
    (kept,) = (here / "unhang-out/runs").iterdir()
    assert "[beta] rank 1 of 2" in done.stdout and "rank 1 of 2" in (kept / "beta.log").read_text()
    saved = valid(json.loads((kept / "report.json").read_text()))
    assert (saved["command"], saved["timeline"]["world_size"]) == ("run", 2)
    assert_nothing_left(*hosts)


@long
@pytest.mark.parametrize(
    ("project", "command"),
    [
        *((name, "train.py") for name in projects.NAMES[1:]),
        ("accelerate", "accelerate launch train.py"),
        ("ddp", "torchrun train.py"),
        ("ddp", "./unhang-out/launch.sh train.py"),
        ("ddp", "uv run --no-project --python PYTHON train.py"),
        ("ddp", "sh run.sh"),
    ],
)
def test_trains_one_model(hosts, project, command):
    projects.install(project, *hosts)
    write(hosts, "run.sh", "torchrun train.py\n")
    done = hosts[0].unhang(*RUN, "--", *command.replace("PYTHON", PYTHON).split()).wait(280)
    assert done.returncode == 0 and "job-differs" not in done.stderr, done.output
    projects.assert_one_model(done.stdout)
    assert_nothing_left(*hosts)


@long
def test_without_a_checkup_one_comes_first(lab):
    alpha, _ = hosts = sshd.pair(lab)
    projects.install("ddp", *hosts)
    for host in hosts:
        host.set_hosts(f"127.0.1.1 {host.name}")
    done = alpha.unhang(*RUN, "--json", "--", "python", "train.py").wait()
    assert "Verdict: fixed" in done.stderr and done.report["command"] == "run", done.output
    projects.assert_one_model(done.stderr)


@long
def test_separate_models_do_not_pass(hosts):
    projects.install("lightning", *hosts)
    done = hosts[0].unhang(*RUN, "--", "train.py", "--num-nodes", "1").wait(280)
    assert done.returncode == 1 and "num_nodes=2" in done.output


def test_an_old_copy_of_the_script_is_refused_or_else_reported(hosts):
    write(hosts, "train.py", "import net, same\nprint('new')\n", "print('old')\n")
    write(hosts, "net.py", "WIDTH = 2\n", "WIDTH = 1\n")
    write(hosts, "same.py", "SAME = 1\n", "SAME = 1\r\n")
    refused = hosts[0].unhang(*RUN, "--json", "--", "train.py").wait()
    assert refused.returncode == 1 and "[alpha]" not in refused.stderr
    summary = finding(valid(refused.report), "job-differs")["summary"]
    assert summary == "beta differs from alpha in net.py and train.py."
    done = hosts[0].unhang(*RUN, "--json", "--allow-differences", "--", "train.py").wait()
    assert done.returncode == 0 and ("job-differs", "beta") in findings(done.report, "warning")
    assert "runs again" not in done.stderr and "Run the same command" not in done.stderr
    assert (
        "job-differs"
        in hosts[0].unhang("explain", *hosts[0].home.glob("*/runs/*/*.json")).wait().stdout
    )


@pytest.mark.parametrize("how", [[], ["--no-script", "--", PYTHON]], ids=["script", "no-script"])
def test_the_first_failure_comes_last_with_its_status(hosts, how):
    fails = "import sys\nsys.excepthook = lambda *e: [sys.__excepthook__(*e), sys.exit(7)]\ntpyo\n"
    write(hosts, "train.py", "import torch.distributed as d\nd.init_process_group('gloo')\n", fails)
    hosts[0].env.update(MASTER_ADDR="alpha", MASTER_PORT="29500", WORLD_SIZE="2", RANK="0")
    done = hosts[0].unhang(*RUN, "--allow-differences=train.py", *how, "train.py").wait(90)
    assert done.returncode == 7, done.output
    assert "NameError" in done.stderr.partition("The job failed first on beta, with status 7")[2], (
        done.stderr
    )
    assert done.output.count("[beta] Traceback (most recent call last):") == 1
    assert_nothing_left(*hosts)


@long
def test_a_crash_in_training_is_not_blamed_on_the_rank_that_lost_its_peer(hosts):
    start = "import torch.distributed as d\nd.init_process_group('gloo')\nd.barrier()\n"
    write(hosts, "train.py", start + "d.barrier()\n", start + "raise KeyError('label')\n")
    done = hosts[0].unhang(*RUN, "--allow-differences=train.py", "--", "train.py").wait()
    assert done.returncode == 1 and "failed first on beta" in done.stderr
    ending = done.stderr[done.stderr.rindex("error: script-error on beta at train.py:4") :]
    assert "> 4  raise KeyError('label')" in ending and "Fix" in ending.splitlines()[-1]
    assert_nothing_left(*hosts)


def test_a_missing_folder_is_named_with_its_option(hosts):
    alpha, beta = hosts
    alpha.sh("mkdir /run/project")
    inside = ("env", "-C", "/run/project", UNHANG, *RUN, "--no-script")
    done = alpha.run(*inside, "--", "pwd")
    assert done.returncode == 1 and "no folder /run/project on beta" in done.stderr
    assert "--ssh-folder" in done.stderr and not done.stdout
    done = alpha.run(*inside, "--ssh-folder", "~/bin", "--", "pwd")
    assert sorted(done.stdout.splitlines()) == ["[alpha] /run/project", f"[beta] {beta.home}/bin"]


def test_ctrl_c_reaches_every_machine(hosts):
    write(hosts, "train.py", SAVES)
    with contextlib.closing(sshd.Terminal(hosts[0], UNHANG, *RUN, "train.py")) as terminal:
        terminal.expect("[alpha] up").expect("[beta] up").type("\x03")
        terminal.expect("[alpha] saved").expect("[beta] saved").expect("The logs")
        assert terminal.program.wait().returncode == 130
    assert_nothing_left(*hosts)


@long
def test_a_second_ctrl_c_ends_a_job_that_is_still_saving(hosts):
    write(hosts, "train.py", SAVES + " time.sleep(600)\n")
    with contextlib.closing(sshd.Terminal(hosts[0], UNHANG, *RUN, "train.py")) as terminal:
        terminal.expect("[alpha] up").expect("[beta] up").type("\x03")
        terminal.expect("[beta] saved").expect("Press Ctrl-C again").type("\x03")
        terminal.expect("The logs", 20)
        assert terminal.program.wait().returncode == 130, terminal.text
    assert_nothing_left(*hosts)


@pytest.mark.parametrize("option", [[], pytest.param(["--master", "192.168.77.99"], marks=long)])
def test_the_others_are_told_the_new_address_of_this_machine(hosts, option):
    write(hosts, "train.py", "import os\nprint('master', os.environ['MASTER_ADDR'])\n")
    hosts[0].sh("ip addr flush dev eth0; ip addr add 192.168.77.99/24 dev eth0")
    done = hosts[0].unhang(*RUN, *option, "--", "train.py").wait(60)
    assert done.returncode == 0 and "[beta] master 192.168.77.99" in done.stdout, done.output
    assert "alpha now has the address" in done.stdout and "add this" not in done.stdout


@long
def test_what_is_missing_on_the_other_machine_is_named(hosts):
    alpha, beta = hosts
    write([alpha], "train.py", STAYS)
    done = alpha.unhang(*RUN, "--", "train.py").wait(60)
    assert done.returncode == 1 and "train.py is on alpha, and not on beta" in done.stderr
    write([beta], "train.py", STAYS)

    done = alpha.unhang(*RUN, "--no-script", "--", "nft").wait(60)
    assert done.stderr.endswith("On trainer: The program nft was not found.\n")

    (beta.home / "bin/unhang").unlink()
    write([beta], "bin/unhang", "#!/bin/sh\necho No such command >&2; exit 2\n")
    (beta.home / "bin/unhang").chmod(0o755)
    done = alpha.unhang(*RUN, "--", "train.py").wait(60)
    assert "older version" in done.stderr and "No such command" in done.stderr
    assert_nothing_left(*hosts)


@long
def test_three_machines_and_much_output(lab):
    alpha, *others = hosts = lab.lan("alpha", "beta", "gamma")
    for other in others:
        sshd.serve(alpha, other, other.name)
    plan = examples.plan(*(examples.node(host.name, host.address) for host in hosts))
    sshd.give_script(alpha, plan)
    write(hosts, "train.py", "for n in range(50_000): print(n, 'x' * 80)\n")
    done = alpha.unhang("run", "--ssh", "beta", "--ssh", "gamma", "--", "train.py").wait()
    for host in hosts:
        lines = [line for line in done.stdout.splitlines() if line.startswith(f"[{host.name}] ")]
        assert [int(line.split()[1]) for line in lines if "xx" in line] == [*range(50_000)]
    write(hosts, "train.py", "print('again')\n")
    assert alpha.unhang("run", "train.py").wait().stdout.count("again") == 3


def across(alpha, beta, here, there, flags=()):
    host = alpha.unhang("host", "--code", "correct horse", "--json", *flags, "--", *here)
    return host, beta.unhang("join", "correct horse", "--peer", alpha.address, "--", *there)


def test_without_ssh_other_arguments_must_be_allowed_and_secrets_are_not_sent(lab):
    alpha, beta = hosts = lab.pair()
    write(hosts, "train.py", "import sys\nprint('up')\nsys.exit(3 * ('0.2' in sys.argv))\n")
    start = (PYTHON, "train.py", "--api-key")
    commands = (*start, "one-secret", "--lr", "0.1"), (*start, "two-secret", "--lr", "0.2")
    for refused in across(alpha, beta, *commands):
        assert refused.wait().returncode == 1 and "--allow-differences" in refused.stderr
    host, join = across(alpha, beta, *commands, flags=["--allow-differences"])
    assert (host.wait().returncode, join.wait().returncode) == (3, 3)
    assert finding(host.report, "job-differs")["evidence"] == [
        "alpha: train.py --api-key *** --lr 0.1",
        "beta: train.py --api-key *** --lr 0.2",
    ]
    assert "job-differs" in join.stderr and "-secret" not in host.output + join.output
    assert "[beta] up" in host.stderr and "failed first on beta" in join.stderr
    assert [log.read_text() for log in alpha.home.glob("unhang-out/runs/*/*.log")] == ["up\n"] * 2


@long
def test_without_ssh_ctrl_c_on_one_machine_stops_both(lab):
    alpha, beta = hosts = lab.pair()
    write(hosts, "train.py", STAYS)
    host, join = across(alpha, beta, *[(PYTHON, "train.py")] * 2)
    host.expect("[alpha] up").expect("[beta] up")
    join.process.send_signal(signal.SIGINT)
    assert (host.wait(30).returncode, join.wait(30).returncode) == (130, 130)
    for machine in hosts:
        machine.assert_nothing_left()


@pytest.mark.parametrize("wrapper", ["./in-container", "docker exec box python"])
def test_a_wrapper_as_the_interpreter_is_explained(lab, wrapper):
    """Like docker exec, this one passes on neither open files nor variables."""
    alpha = lab.host("alpha")
    runs = f"import subprocess, sys; subprocess.run([{PYTHON!r}, *sys.argv[1:]], env={{}})"
    write([alpha], "in-container", f"#!{PYTHON}\n{runs}\n")
    (alpha.home / "in-container").chmod(0o755)
    done = alpha.unhang("check", "--python", wrapper).wait()
    assert done.returncode == 2 and "Errno" not in done.output
    assert "name it with --container NAME" in done.stderr
