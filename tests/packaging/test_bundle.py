"""The Linux bundle, used as someone would who has only unpacked it."""

import json
import signal
import sys
from importlib import metadata
from pathlib import Path

import pytest

from tests.lab import firewalls, links, same_job, sshd
from tests.lab.hosts import PYTHON, TRAIN, UNHANG, wait_for
from tests.lab.test_ssh import hosts  # noqa: F401 (a fixture)
from tests.lab.test_windows import PATIENCE, checkup, errors
from tests.packaging.desktop import Desktop, remember
from tests.packaging.installed import ROOT, Installed, assert_untouched_by, other_programs

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

UNTIL_STOPPED = """
import signal, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
signal.signal(signal.SIGTERM, lambda *_: open("saved", "w").close())
open("trains", "w").close()
signal.pause()
"""


@pytest.fixture
def pair(lab, bundle):
    return [Installed(host, bundle / "unhang") for host in lab.pair()]


def test_a_checkup_in_the_environment_that_has_torch_which_inherits_nothing(pair, bundle):
    alpha, beta = (machine.host for machine in pair)
    beta.set_hosts("127.0.1.1 beta")
    (alpha.home / ".venv").symlink_to(links.without_torch(alpha.folder).parents[1])
    (alpha.home / "venv").symlink_to(sys.prefix)
    alpha.env["LD_LIBRARY_PATH"] = "/opt/cuda/lib64"
    with other_programs(bundle, alpha) as first, other_programs(bundle, beta) as second:
        report = checkup(*pair, each=((), ("--python", PYTHON)))
    assert (report["verdict"], list(errors(report))) == ("fixed", [("hostname-loopback", "beta")])
    assert report["evidence"]["machines"][0]["python"] == str(alpha.home / "venv/bin/python")
    for programs, libraries in (first, "/opt/cuda/lib64"), (second, None):
        assert_untouched_by(bundle, programs, "probe_worker", "libtorch")
        assert {variables.get("LD_LIBRARY_PATH") for _, variables, _ in programs} == {libraries}
    assert bundle.name not in (alpha.home / "unhang-out/launch.sh").read_text()
    alpha.assert_nothing_left()


def test_the_other_commands(pair, bundle):
    alpha, home = pair[0], pair[0].host.home
    assert metadata.version("unhang") in alpha.unhang("--version").wait().stdout
    assert alpha.unhang("undo").wait().returncode == 0
    assert "$schema" in alpha.unhang("schema").wait().report
    assert alpha.unhang("inspect", "--json").wait().report["findings"] == []
    assert alpha.unhang("lint", TRAIN).wait().returncode == 0
    for name, text in ("a.sh", "export RANK=$1"), ("a.ps1", "$env:RANK = hostname"):
        (home / name).write_text(text)
        assert "line 1: only a shell" in alpha.unhang("check", "--env-file", name).wait().stderr
    assert "no display" in alpha.unhang().wait().stderr
    (home / "job.log").write_text("RuntimeError: Unable to find address for: eth7\n", "utf-16")
    assert "interface-missing" in alpha.unhang("explain", "job.log").wait().stdout

    job = "import json, os, sys; print(json.dumps([sys.path, dict(os.environ)]))"
    path, variables = json.loads(alpha.unhang("watch", "--", PYTHON, "-c", job).wait().stdout)
    assert bundle.name not in str([path, variables])
    of_the_hook = {"PYTHONPATH", "UNHANG_AGENT", "UNHANG_RECORDS"}
    assert set(variables) - set(alpha.host.env) == {"HOME", "LANG", "OMP_NUM_THREADS", *of_the_hook}


def test_the_window_opens_with_the_bundles_own_qt(pair, bundle):
    desktop = Desktop(pair[0].host)
    window = desktop.host.start(bundle / "unhang-wizard")
    desktop.wait_for_window(window)
    qt = {m.path for m in window.process.memory_maps() if "/PySide6/" in m.path}
    assert any("libqxcb" in path for path in qt)
    assert all(path.startswith(str(bundle)) for path in qt)
    window.process.terminate()
    assert (window.wait().returncode, window.stderr) == (128 + signal.SIGTERM, "")


def test_it_holds_the_workers_and_the_licences_but_no_torch(bundle):
    for worker in (ROOT / "core").rglob("*_worker.py"):
        assert (bundle / "_internal/unhang" / worker.relative_to(ROOT)).is_file()
    assert not list(bundle.rglob("*torch*.so*")) and not (bundle / "_internal/torch").exists()
    assert (bundle / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    notices = (bundle / "NOTICES.txt").read_text("utf-8")
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices
    for name in "Python 3.", "zeroconf ", "numpy ", "cryptography ", "libxcb-cursor0":
        assert f"=\n{name}" in notices


def test_the_window_joins_a_checkup(pair, bundle):
    """It leaves a screenshot of each page in the host's folder."""
    alpha, beta = pair[0].host, pair[1]
    desktop = Desktop(alpha)
    remember(alpha.home / ".config/unhang", mode="join", python=PYTHON)
    window = alpha.start(bundle / "unhang-wizard")
    desktop.wait_for_window(window)
    host = beta.unhang("host", "--code", "staple-horse", "--python", PYTHON)
    with other_programs(bundle, alpha) as programs:
        desktop.keys(*"staple", "minus", *"horse", "Return")
        desktop.screenshot("0.png")
        assert host.wait(PATIENCE).returncode == 0, host.output
    assert_untouched_by(bundle, programs, "libtorch")
    for page in range(1, 5):
        desktop.screenshot(f"{page}.png")
        desktop.keys("alt+Left")
    assert any("QtOpenGLWidgets" in m.path for m in window.process.memory_maps()), "no chart"
    assert window.stderr == ""


def test_without_a_python_that_trains_it_says_what_to_give(pair):
    alpha = pair[0]
    none = alpha.unhang("check", env={"PATH": "/nowhere"}).wait()
    assert none.returncode == 2 and "--python" in none.stderr

    report = alpha.unhang("check", "--json", "--python", "/bin/false").wait().report
    assert "--python" in errors(report)["torch-missing", "alpha"]["fix"]["summary"]
    assert report["evidence"]["machines"][0]["program"] == str(alpha.program)
    alpha.host.assert_nothing_left()


def test_a_firewall_fix_a_sweep_and_an_undo(pair, bundle):
    alpha, beta = pair
    firewalls.turn_on(alpha.host, "nftables")
    before = firewalls.snapshot(alpha.host)
    with other_programs(bundle, alpha.host) as programs:
        each = (("--fix", "--sweep", "--peer", beta.host.address), ())
        report = checkup(alpha, beta, "--python", PYTHON, each=each)
    assert report["verdict"] in ("works", "fixed")
    assert_untouched_by(bundle, programs, "sweep_worker")
    estimate = alpha.unhang("estimate", "--model", "25M", "--step", "120ms").wait()
    assert estimate.returncode == 0, estimate.output
    assert firewalls.snapshot(alpha.host) != before
    assert alpha.unhang("undo").wait().returncode == 0
    assert firewalls.snapshot(alpha.host) == before


def test_a_hang_is_watched_and_inspected(pair, bundle):
    alpha = pair[0]
    with other_programs(bundle, alpha.host) as programs:
        watch = alpha.unhang("watch", "--json", "--stall", "1", "--", PYTHON, TRAIN)
        watch.expect("rank-missing")
        assert "rank-missing" in alpha.unhang("inspect").wait().stdout
    assert_untouched_by(bundle, programs, "libtorch")
    watch.process.terminate()
    alpha.host.assert_nothing_left()


def test_it_sets_up_a_private_copy_over_ssh(hosts, bundle):  # noqa: F811
    alpha = Installed(hosts[0], bundle / "unhang")
    (hosts[1].home / "bin/unhang").unlink()
    # Beside the tests' own interpreter, the other side would find an unhang.
    flags = ("--python", links.without_torch(alpha.host.folder), "--ssh-install", "--json")
    with other_programs(bundle, alpha.host) as programs:
        report = alpha.unhang("host", "--ssh", "trainer", *flags).wait().report
    assert [machine["name"] for machine in report["machines"]] == ["alpha", "beta"], report
    assert_untouched_by(bundle, programs, "trainer")
    (copy,) = Path(hosts[1].home, ".cache/unhang").iterdir()
    assert (copy / "msgspec").is_dir() and not (copy / "PySide6").exists()


@pytest.mark.parametrize("on_beta", ["the bundle", "a private copy"])
def test_a_run_is_started_asked_and_stopped(lab, bundle, on_beta):
    alpha, beta = same_job.apart(lab)
    (beta.home / "bin/unhang").unlink()
    if on_beta == "the bundle":
        (beta.home / "bin/unhang").symlink_to(bundle / "unhang")
    else:  # or it would find the one beside the tests' own interpreter
        beta.sh(f"mount --bind /dev/null {UNHANG}")
    project = alpha.home / "project"
    (project / "train.py").write_text(UNTIL_STOPPED)
    installed = Installed(alpha, bundle / "unhang")

    def unhang(*arguments):
        done = installed.unhang(*arguments, cwd=project).wait(PATIENCE)
        assert done.returncode == 0, done.output
        return done

    with other_programs(bundle, alpha, beta) as programs:
        unhang("run", "--ssh", "trainer", "--ssh-install", "--copy", "--detach", "--", "train.py")
        wait_for(lambda: "Watching 2 ranks" in unhang("status").stdout, PATIENCE)
        wait_for(lambda: all((h.home / "project/trains").exists() for h in (alpha, beta)))
    assert_untouched_by(bundle, programs, "libtorch")
    assert unhang("status", "--json").report["run"]["state"] == "running"
    assert unhang("stop", "--json").report["run"]["state"] == "stopped"
    assert (project / "saved").exists() and (beta.home / "project/saved").exists()
    alpha.assert_nothing_left()
    sshd.assert_only_sshd_is_left(beta)
