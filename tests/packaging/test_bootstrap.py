import runpy
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.packaging.installed import ROOT

BOOTSTRAP = ROOT / "packaging/bootstrap.py"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has the py launcher")


@pytest.fixture
def old_environment(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/python3").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "old/python3").chmod(0o755)
    return tmp_path / "old"


def test_it_looks_past_an_old_active_environment(old_environment, tmp_path, monkeypatch):
    (tmp_path / "python3").symlink_to(sys.executable)
    monkeypatch.setenv("PATH", f"{old_environment}:{tmp_path}")
    assert runpy.run_path(str(BOOTSTRAP))["other_python"]() == [str(tmp_path / "python3")]


def test_with_no_other_python_it_says_what_to_do(old_environment, monkeypatch):
    monkeypatch.setenv("PATH", str(old_environment))
    with pytest.raises(SystemExit, match="none is on PATH"):
        runpy.run_path(str(BOOTSTRAP))["other_python"]()


@pytest.mark.parametrize(("minor", "suits"), [(10, False), (11, True), (14, True), (15, False)])
def test_only_a_python_with_wheels_of_every_library_suits(minor, suits):
    check = (
        f"import sys; sys.version_info = (3, {minor}); {runpy.run_path(str(BOOTSTRAP))['SUITS']}"
    )
    assert (subprocess.call([sys.executable, "-c", check]) == 0) == suits


@pytest.mark.parametrize("users_own", [False, True])
def test_torch_is_installed_only_when_no_interpreter_has_it(tmp_path, monkeypatch, users_own):
    """The wizard's own search runs, in a Python that has unhang and shows no torch."""
    venv.create(tmp_path / "own")
    [packages] = (tmp_path / "own").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(
        f"import site, sys; site.addsitedir({sysconfig.get_path('purelib')!r}); "
        "sys.modules['torch'] = None"
    )
    if users_own:
        venv.create(tmp_path / "venvs/train")
        [theirs] = (tmp_path / "venvs/train").glob("lib/*/site-packages")
        (theirs / "torch-2.4.0.dist-info").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    for name in "VIRTUAL_ENV", "CONDA_PREFIX":
        monkeypatch.delenv(name, raising=False)
    commands = []
    wizard = runpy.run_path(str(BOOTSTRAP))["wizard"]
    wizard.__globals__.update(
        VENV=tmp_path / "own",
        PYTHON=str(tmp_path / "own/bin/python"),
        make_environment=lambda: None,
        run=lambda *command: commands.extend(command),
    )
    wizard()
    assert any(word.startswith("PySide6") for word in commands)
    assert any(word.startswith("torch") for word in commands) != users_own
