import runpy
import sys

import pytest

from tests.packaging.installed import ROOT

BOOTSTRAP = ROOT / "packaging/bootstrap.py"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has the py launcher")


@pytest.fixture
def old_environment(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/python3").write_text("#!/bin/sh\nexit 1\n")  # as on `import tomllib`
    (tmp_path / "old/python3").chmod(0o755)
    return tmp_path / "old"


def test_it_looks_past_an_old_active_environment(old_environment, tmp_path, monkeypatch):
    (tmp_path / "python3").symlink_to(sys.executable)
    monkeypatch.setenv("PATH", f"{old_environment}:{tmp_path}")
    assert runpy.run_path(str(BOOTSTRAP))["newer_python"]() == [str(tmp_path / "python3")]


def test_with_no_newer_python_it_says_what_to_do(old_environment, monkeypatch):
    monkeypatch.setenv("PATH", str(old_environment))
    with pytest.raises(SystemExit, match="none is on PATH"):
        runpy.run_path(str(BOOTSTRAP))["newer_python"]()
