"""A real sshd in a lab host, and a client that knows it."""

import contextlib
import os
import pty
import select
import time

import psutil

from tests.core.launch import examples
from tests.lab.firewalls import require
from tests.lab.hosts import UNHANG, wait_for
from unhang.core.launch.scripts import render
from unhang.core.model.report import Report
from unhang.core.reports.export import export

PASSWORD = "pa55 word"


def serve(client, server, alias="trainer", shell="eval", greets=True):
    """`client` can then log in to `alias` with a key. `shell` runs the command that it sends.

    sftp, and rsync on its own, do not work with a server that `greets`.
    """
    require("ssh", "sshd")
    if not (client.home / "key").exists():
        client.sh("ssh-keygen -q -t ed25519 -N '' -f key")
        # ssh finds a user's own configuration by the password file, so the system's stands in.
        client.ssh_config = client.private_folder("/etc/ssh") / "ssh_config"
        client.ssh_config.write_text("")
    server.sh("ssh-keygen -q -t ed25519 -N '' -f host_key")
    home = server.home
    (home / "sshd_config").write_text(
        f"HostKey {home}/host_key\nAuthorizedKeysFile {client.home}/key.pub\nStrictModes no\n"
        f"UsePAM no\nPidFile none\nPermitRootLogin yes\n"
        f"SetEnv HOME={home} PATH={home}/bin:/usr/bin:/bin LANG=C.UTF-8\n"
        "Subsystem sftp /usr/lib/openssh/sftp-server\n"
        f'ForceCommand cd; {"echo Welcome!; " * greets}{shell} "$SSH_ORIGINAL_COMMAND"\n'
    )
    (home / "bin").mkdir()
    (home / "bin/unhang").symlink_to(UNHANG)
    server.sh("mkdir /run/sshd; /usr/sbin/sshd -f sshd_config")
    configure(
        client,
        f"HostName {server.address}",
        "User root",
        f"IdentityFile {client.home}/key",
        f"UserKnownHostsFile {client.home}/known_hosts",
        alias=alias,
    )
    with (client.home / "known_hosts").open("a") as known:
        known.write(f"{server.address} {(home / 'host_key.pub').read_text()}")


def configure(client, *lines, alias="trainer"):
    with client.ssh_config.open("a") as config:
        config.write("\n ".join([f"Host {alias}", *lines]) + "\n")


def pair(lab, **how):
    """alpha reaches beta as `trainer`. Neither has any variable set."""
    alpha, beta = lab.pair()
    alpha.env.clear()
    beta.env.clear()
    serve(alpha, beta, **how)
    return alpha, beta


def first_login_with_password(client, server):
    """The client has no key and does not know the server, whose own shadow file has a password."""
    for name in ("key.pub", "known_hosts"):
        (client.home / name).write_text("")
    configure(client, "PubkeyAuthentication no")
    hashed = server.run("openssl", "passwd", "-6", PASSWORD).stdout.strip()
    (server.folder / "shadow").write_text(f"root:{hashed}:19000:0:99999:7:::\n")
    server.sh(f"mount --bind {server.folder}/shadow /etc/shadow")


def give_script(host, plan=None, folder="unhang-out"):
    """What a checkup leaves, without the time that it takes."""
    plan = plan or examples.pair()
    export(host.home / folder, Report(command="host", plan=plan), render(plan))


def assert_only_sshd_is_left(server, seconds=20):
    def left():
        with contextlib.suppress(psutil.NoSuchProcess):
            return [process.name() for process in server.processes()]

    try:
        wait_for(lambda: left() == ["sshd"], seconds)
    except AssertionError:
        assert left() == ["sshd"]


class Terminal:
    """A program with a pty as its controlling terminal."""

    def __init__(self, host, *command):
        self.master, self.slave = pty.openpty()
        self.text = ""
        on_terminal = ("setsid", "--ctty", "--wait", "sh", "-c", 'exec "$@" >&0 2>&0', "-")
        self.program = host.start(*on_terminal, *command, stdin=self.slave)

    def expect(self, text, seconds=60):
        deadline = time.monotonic() + seconds
        while text not in self.text:
            assert time.monotonic() < deadline, f"{text!r} never appeared in:\n{self.text}"
            if select.select([self.master], [], [], 0.1)[0]:
                self.text += os.read(self.master, 4096).decode(errors="replace")
        return self

    def type(self, text):
        os.write(self.master, text.encode())

    def close(self):
        os.close(self.master)
        os.close(self.slave)
