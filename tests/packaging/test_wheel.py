"""`pip install`, outside the checkout, into an environment that someone already trains in."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.lab import cache
from tests.lab.test_windows import checkup, errors
from tests.packaging.installed import ROOT, Installed

PACKAGES = ("app", "core", "resources", "wizard_steps")
DESCRIBE_TORCH = "import torch; print(torch.__version__, torch.__file__, torch.ones(1).numpy())"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for package in PACKAGES:
        litter = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / package, folder / "source" / package, ignore=litter)
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder / "source")
    build = ["-m", "build", "--wheel", "--no-isolation", "--outdir", folder, folder / "source"]
    run(sys.executable, *build)
    return next(folder.glob("*.whl"))


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, cwd=os.path.expanduser("~"))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(python, *arguments):
    return run(sys.executable, "-m", "pip", "--python", python, *arguments)


def assert_it_cures_a_pair(lab, python):
    alpha, beta = lab.pair()
    beta.set_hosts("127.0.1.1 beta")
    where = alpha.run(python, "-c", "import unhang.core; print(unhang.core.__file__)")
    assert where.stdout.startswith(str(python.parents[1])), where.output
    report = checkup(*(Installed(host, python.with_name("unhang")) for host in (alpha, beta)))
    assert (report["verdict"], list(errors(report))) == ("fixed", [("hostname-loopback", "beta")])
    assert {machine["python"] for machine in report["evidence"]["machines"]} == {str(python)}
    assert "no display" in alpha.run(python.with_name("unhang-wizard")).stderr


def test_the_wheel_holds_every_module_and_resource_under_one_name(wheel):
    source = wheel.with_name("source")
    files = [path for name in PACKAGES for path in (source / name).rglob("*") if path.is_file()]
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    packed = {name for name in names if ".dist-info/" not in name}
    assert packed == {f"unhang/{path.relative_to(source).as_posix()}" for path in files}
    assert any(name.endswith("/LICENSE") for name in names)


def test_the_wheel_installs_runs_a_checkup_and_uninstalls(lab, wheel, tmp_path):
    """The environment borrows the tests' own packages, so nothing is downloaded."""
    venv.create(tmp_path / "env", symlinks=True)
    python, packages = tmp_path / "env/bin/python", next(tmp_path.glob("env/lib/*/site-packages"))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "unhang" not in entry.name and entry.name != "__pycache__":
            (packages / entry.name).symlink_to(entry)
    before = set(packages.iterdir())
    installed = pip(python, "install", "--no-index", "--no-compile", wheel)
    assert installed.split("Successfully installed ")[1].startswith("unhang-"), installed
    assert {path.name.split("-")[0] for path in set(packages.iterdir()) - before} == {"unhang"}
    assert_it_cures_a_pair(lab, python)
    pip(python, "uninstall", "--yes", "unhang")
    assert not [path for path in packages.glob("unhang*/**/*") if path.is_file()]


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_git_url_installs_into_an_environment_that_has_only_torch(lab, tmp_path):
    """This installs what is committed."""
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    pip(python, "install", "--no-compile", "torch==2.13.0")
    assert "Uninstalling" not in pip(python, "install", "--no-compile", f"git+{ROOT.as_uri()}")
    assert_it_cures_a_pair(lab, python)


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_the_wheel_keeps_an_old_torch_working(lab, wheel, tmp_path):
    def fill(folder):
        cache.from_conda_forge(folder, "python=3.11", "pytorch=2.1.2=cpu_generic*", "numpy=1.24")

    conda = cache.install("python-3.11-torch-2.1.2", fill) / "bin/python"
    run(conda, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    before = run(python, "-c", DESCRIBE_TORCH)
    pip(python, "install", "--no-compile", wheel)
    assert run(python, "-c", DESCRIBE_TORCH) == before
    assert_it_cures_a_pair(lab, python)
