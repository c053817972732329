"""The SSH set-ups that people have, against a real sshd behind a firewall that lets only SSH in."""

import contextlib
import termios

import pytest

from tests.lab import links, sshd
from tests.lab.firewalls import require
from tests.lab.hosts import PYTHON, UNHANG, wait_for
from tests.lab.rows import finding, findings
from tests.lab.shells import powershell
from tests.lab.sshd import assert_only_sshd_is_left
from tests.lab.wizard import Wizard

long = pytest.mark.long
HELLO = ("run", "--ssh", "trainer", "--no-script", "--", "hostname")


@pytest.fixture
def hosts(lab):
    alpha, beta = sshd.pair(lab)
    beta.firewall("tcp dport 22")
    return alpha, beta


@long
def test_a_private_copy_is_offered_set_up_and_used_again(hosts, tmp_path):
    alpha, beta = hosts
    (beta.home / "bin/unhang").unlink()
    alpha.firewall()
    command = ["host", "--ssh", "trainer", "--json", "--python", links.without_torch(tmp_path)]
    declined = alpha.unhang(*command).wait()
    assert "--ssh-install" in declined.report["summary"]
    assert not (beta.home / ".cache/unhang").exists()

    for consent in ["--ssh-install"], []:
        report = alpha.unhang(*command, *consent).wait().report
        assert [machine["name"] for machine in report["machines"]] == ["alpha", "beta"], report
        assert ("master-port-blocked", "alpha") in findings(report)
        assert beta.address in finding(report, "master-port-blocked")["fix"]["commands"][0]
    [copy] = (beta.home / ".cache/unhang").iterdir()
    assert not [p for p in copy.iterdir() if p.name.lower().startswith(("torch", "pyside", "pyqt"))]
    alpha.assert_nothing_left()
    assert_only_sshd_is_left(beta)


def test_host_keys_are_checked(hosts):
    alpha, _ = hosts
    (alpha.home / "known_hosts").write_text("")
    done = alpha.unhang("host", "--ssh", "trainer").wait()
    assert done.returncode == 1 and "Host key verification failed" in done.stdout
    alpha.assert_nothing_left()


@long
def test_the_window_asks_before_it_sets_up_a_copy(hosts, tmp_path):
    alpha, beta = hosts
    (beta.home / "bin/unhang").unlink()
    alpha.env["VIRTUAL_ENV"] = str(links.without_torch(tmp_path).parents[1])
    wizard = Wizard(alpha)
    wizard.press("Over SSH")
    wizard.type("Log in to", "trainer", enter=True)
    wizard.expect("Set up a private copy")
    assert not (beta.home / ".cache/unhang").exists()
    wizard.press("Yes")
    wizard.expect("Paired: alpha and beta")
    wizard.ask("close")
    wizard.assert_ended()
    assert_only_sshd_is_left(beta)


def test_a_password_and_a_new_host_key_in_a_terminal(hosts):
    alpha, beta = hosts
    sshd.first_login_with_password(alpha, beta)
    with contextlib.closing(sshd.Terminal(alpha, UNHANG, *HELLO)) as terminal:
        terminal.expect("(yes/no").type("yes\n")
        terminal.expect("password:").type(sshd.PASSWORD + "\n")
        terminal.expect("[beta] beta")
        assert terminal.program.wait().returncode == 0 and sshd.PASSWORD not in terminal.text


def test_ctrl_c_at_the_password_leaves_the_terminal_as_it_was(hosts):
    alpha, beta = hosts
    sshd.first_login_with_password(alpha, beta)
    with contextlib.closing(sshd.Terminal(alpha, UNHANG, *HELLO)) as terminal:
        terminal.expect("(yes/no").type("yes\n")
        terminal.expect("password:").type("\x03")
        assert terminal.program.wait(20).returncode
        assert termios.tcgetattr(terminal.slave)[3] & termios.ECHO
    alpha.assert_nothing_left()


def test_the_echo_comes_back_even_if_ssh_does_not_turn_it_on(hosts):
    """The real ssh leaves it off only if the signal comes just as it starts to read."""
    alpha, _ = hosts
    (ssh := alpha.home / "stand-in/ssh").parent.mkdir()
    ssh.write_text("#!/bin/sh\nstty -echo </dev/tty; echo password: >/dev/tty; exec sleep 99\n")
    ssh.chmod(0o755)
    alpha.env["PATH"] = f"{ssh.parent}:/usr/bin:/bin"
    with contextlib.closing(sshd.Terminal(alpha, UNHANG, *HELLO)) as terminal:
        terminal.expect("password:").type("\x03")
        assert terminal.program.wait(20).returncode
        assert termios.tcgetattr(terminal.slave)[3] & termios.ECHO


def answer_dialog(host, *keys, text=""):
    search = ("xdotool", "search", "--onlyvisible", "--name", "^SSH login$")
    window = wait_for(lambda: host.run(*search).stdout, what="the dialog").split()[0]
    host.run("xdotool", "windowfocus", "--sync", window)
    host.run("xdotool", "type", "--delay", "60", text)
    host.run("xdotool", "key", "--delay", "200", *keys)
    wait_for(lambda: not host.run("xdotool", "getwindowname", window).stdout, what="its end")


@long
def test_a_password_and_a_new_host_key_in_the_window(hosts, tmp_path):
    require("xdotool")
    alpha, beta = hosts
    sshd.first_login_with_password(alpha, beta)
    alpha.env["VIRTUAL_ENV"] = str(links.without_torch(tmp_path).parents[1])
    wizard = Wizard(alpha)
    wizard.press("Over SSH")
    wizard.type("Log in to", "trainer", enter=True)
    answer_dialog(alpha, "Tab", "Return")
    answer_dialog(alpha, "Return", text=sshd.PASSWORD)
    wizard.expect("Paired: alpha and beta")
    wizard.ask("close")
    wizard.assert_ended()
    assert_only_sshd_is_left(beta)


def test_options_that_are_meant_for_other_logins(hosts):
    alpha, _ = hosts
    taken = ["LocalForward 127.0.0.1:8888 127.0.0.1:8888", "ExitOnForwardFailure yes"]
    sshd.configure(alpha, "RemoteCommand tmux attach", "RequestTTY force", *taken)
    sshd.configure(alpha, "StdinNull yes", "SessionType none", "ForkAfterAuthentication yes")
    sshd.configure(alpha, "IgnoreUnknown UseKeychain", "UseKeychain yes")
    alpha.start(PYTHON, "-um", "http.server", "-b", "127.0.0.1", "8888").expect("Serving")
    done = alpha.unhang(*HELLO).wait()
    assert done.returncode == 0 and "[beta] beta" in done.stdout, done.output


@long
@pytest.mark.parametrize("user_is_first", [False, True])
def test_the_users_other_connections_outlast_unhang(hosts, user_is_first):
    alpha, _ = hosts
    sshd.configure(alpha, "ControlMaster auto", "ControlPath /run/ssh-%C")

    def connect():
        return alpha.start("ssh", "trainer", "echo up; until [ -e end ]; do sleep 0.1; done")

    mine = connect().expect("up") if user_is_first else None
    job = (*HELLO[:-1], "sh", "-c", "trap 'echo saved; exit 0' INT; echo up; sleep 99 & wait")
    with contextlib.closing(sshd.Terminal(alpha, UNHANG, *job)) as terminal:
        terminal.expect("[beta] up").expect("[alpha] up")
        mine = mine or connect().expect("up")
        terminal.type("\x03")
        terminal.expect("[beta] saved").program.wait()
    assert mine.returncode is None
    (hosts[1].home / "end").touch()
    assert mine.wait().returncode == 0


def test_a_jump_host_is_not_taken_for_a_direct_path(lab, tmp_path):
    alpha, beta, router = lab.routed()
    alpha.env.clear()
    for host in (alpha, beta):
        host.sh("ip route del default")
    sshd.serve(alpha, router, "jump")
    sshd.serve(alpha, beta)
    sshd.configure(alpha, "ProxyJump jump")
    python = links.without_torch(tmp_path)
    report = alpha.unhang("host", "--ssh", "trainer", "--json", "--python", python).wait().report
    assert [machine["name"] for machine in report["machines"]] == ["alpha", "beta"]
    codes = {code for code, _ in findings(report)}
    assert "peer-unreachable" in codes and not [c for c in codes if c.endswith("blocked")], codes
    alpha.assert_nothing_left()


@long
@pytest.mark.parametrize("shell", ["fish", "tcsh", "dash", "pwsh"])
def test_the_command_stays_text_in_every_login_shell(lab, shell):
    shell = powershell() if shell == "pwsh" else require(shell) or shell
    alpha, beta = sshd.pair(lab, shell=f"{shell} -c")
    words = ["a b", "$(touch x)", "`touch x`; touch x", 'it\'s "so" !! %PATH% *', "ü\\"]
    done = alpha.unhang(*HELLO[:-1], "printf", "<%s>\\n", *words).wait()
    assert done.returncode == 0 and not (beta.home / "x").exists(), done.output
    assert [line for line in done.stdout.splitlines() if line.startswith("[beta]")] == [
        f"[beta] <{word}>" for word in words
    ]


def test_a_machine_that_has_only_py_or_no_python(hosts):
    alpha, beta = hosts
    for name in "python3", "python":
        (beta.home / "bin" / name).write_text("#!/bin/sh\nexit 127\n")
        (beta.home / "bin" / name).chmod(0o755)
    assert "Put a Python on the PATH" in alpha.unhang(*HELLO).wait().output
    (beta.home / "bin/py").symlink_to(PYTHON)
    assert "[beta] beta" in alpha.unhang(*HELLO).wait().stdout


def test_a_start_up_file_that_starts_another_shell(lab):
    alpha, _ = sshd.pair(lab, shell="exec bash;")
    assert "starts another shell" in alpha.unhang(*HELLO).wait().output
