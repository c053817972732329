import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.packaging.installed import ROOT


def _built(script, variable, tmp_path_factory):
    """The variable names a bundle to test instead, such as one that is about to be released."""
    if os.environ.get(variable):
        return Path(os.environ[variable]).resolve()
    out = tmp_path_factory.mktemp("bündle dir")
    build = [sys.executable, ROOT / "packaging/bundle" / script, "--out", out, "--no-archive"]
    subprocess.run(build, check=True)
    (folder,) = out.iterdir()
    return folder


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return _built("build.py", "UNHANG_BUNDLE", tmp_path_factory)


@pytest.fixture(scope="session")
def windows_bundle(tmp_path_factory):
    return _built("wine.py", "UNHANG_WINDOWS_BUNDLE", tmp_path_factory)
