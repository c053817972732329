import shutil
import subprocess
import sys

import pytest

from tests.conftest import cannot_run
from tests.packaging.installed import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the entry is for Linux desktops")


@pytest.fixture
def home(tmp_path):
    (tmp_path / 'Jörg\'s "100%" $HOME').mkdir()
    return tmp_path / 'Jörg\'s "100%" $HOME'


@pytest.fixture
def install(tmp_path, home):
    """From a folder that is laid out as the bundle is."""
    folder = shutil.copytree(ROOT / "packaging/linux", tmp_path / "my bundle")
    shutil.copy(ROOT / "resources/icons/unhang.svg", folder)
    for name in "unhang", "unhang-wizard":
        (folder / name).write_text(f"#!/bin/sh\necho {name}\n")
        (folder / name).chmod(0o755)

    def run(*arguments):
        variables = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
        return subprocess.check_output(
            [folder / "install.sh", *arguments], env=variables, text=True
        )

    return run


def files(home):
    return {path.name for path in home.rglob("*") if path.is_symlink() or path.is_file()}


def test_the_entry_is_valid_and_can_be_removed(install, home):
    if not shutil.which("desktop-file-validate"):
        cannot_run("desktop-file-utils is not installed")
    assert "to PATH" in install()
    assert install() and files(home) == {"unhang", "unhang.desktop", "unhang.svg", "programs"}
    for entry in ROOT / "packaging/linux", home / ".local/share/applications":
        assert subprocess.check_output(["desktop-file-validate", entry / "unhang.desktop"]) == b""
    assert subprocess.check_output([home / ".local/bin/unhang"]) == b"unhang\n"
    install("--remove")
    assert files(home) == set()


def test_another_unhang_command_is_left_alone(install, home):
    command = home / ".local/bin/unhang"
    command.parent.mkdir(parents=True)
    command.write_text("from pip")
    assert "left alone" in install()
    install("--remove")
    assert command.read_text() == "from pip"
