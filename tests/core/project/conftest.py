import os
import shutil

import pytest

from tests.conftest import cannot_run
from tests.core.project.machines import Machines
from unhang.core.project import transfer

SFTP_SERVER = "/usr/lib/openssh/sftp-server"


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    """With an ssh that runs its command on this machine. The lab's tests use the real one."""
    (home := tmp_path / "home").mkdir()
    (home / "ssh").write_text(
        '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nshift\n'
        'printf "$GREETING"\nexec sh -c "$*"\n'
    )
    (home / "ssh").chmod(0o755)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / ".state"))
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")
    for name in "HF_HUB_CACHE", "PYTHONDONTWRITEBYTECODE":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def machines(tmp_path):
    if not shutil.which("rsync"):
        cannot_run("rsync is not installed")
    return Machines(tmp_path)


@pytest.fixture(params=["rsync", "sftp"])
def either_tool(request, monkeypatch):
    if request.param == "sftp":
        if not os.path.exists(SFTP_SERVER):
            cannot_run("OpenSSH's server is not installed")
        run = transfer._run

        async def without_rsync(command, given=""):
            if command[0] == "rsync":
                return 127, "rsync: command not found"
            return await run(["sftp", "-D", SFTP_SERVER, "-b", "-"], given)

        monkeypatch.setattr(transfer, "_run", without_rsync)
    return request.param
