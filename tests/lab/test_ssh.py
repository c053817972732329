"""`host --ssh`, against a real sshd behind a firewall that lets only SSH in."""

import pytest

from tests.lab import links
from tests.lab.firewalls import require
from tests.lab.hosts import PYTHON, UNHANG, wait_for
from tests.lab.rows import finding, findings
from tests.lab.wizard import Wizard


@pytest.fixture
def hosts(lab):
    require("ssh", "sshd")
    alpha, beta = lab.pair()
    alpha.env.clear()
    alpha.sh("ssh-keygen -q -t ed25519 -N '' -f key")
    beta.sh("ssh-keygen -q -t ed25519 -N '' -f host_key")
    (beta.home / "sshd_config").write_text(
        f"HostKey {beta.home}/host_key\nAuthorizedKeysFile {alpha.home}/key.pub\nStrictModes no\n"
        f"UsePAM no\nPidFile none\nSetEnv HOME={beta.home} PATH={beta.home}/bin:/usr/bin:/bin\n"
        'ForceCommand cd; echo "Welcome!"; eval "$SSH_ORIGINAL_COMMAND"\n'
    )
    (beta.home / "bin").mkdir()
    beta.sh("mkdir /run/sshd; /usr/sbin/sshd -f sshd_config")
    # ssh finds a user's own configuration by the password file, so the system's stands in.
    (alpha.private_folder("/etc/ssh") / "ssh_config").write_text(
        f"Host trainer\n HostName {beta.address}\n User root\n IdentityFile {alpha.home}/key\n"
        f" UserKnownHostsFile {alpha.home}/known_hosts\n"
    )
    (alpha.home / "known_hosts").write_text(
        f"{beta.address} {(beta.home / 'host_key.pub').read_text()}"
    )
    beta.firewall("tcp dport 22")
    return alpha, beta


def assert_only_sshd_is_left(beta):
    wait_for(lambda: [process.name() for process in beta.processes()] == ["sshd"], 20)


@pytest.mark.long
def test_a_private_copy_is_offered_set_up_and_used_again(hosts, tmp_path):
    alpha, beta = hosts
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


def test_a_headless_peer_gets_its_script_with_no_typing(hosts):
    alpha, beta = hosts
    (beta.home / "bin/unhang").symlink_to(UNHANG)
    report = alpha.unhang("host", "--ssh", "ssh root@trainer", "--json").wait().report
    assert report["verdict"] == "works", report["summary"]
    assert report["evidence"]["machines"][1]["python"] == PYTHON
    assert (beta.home / "unhang-out/launch.sh").read_bytes() == (
        alpha.home / "unhang-out/launch.sh"
    ).read_bytes()
    assert_only_sshd_is_left(beta)


def test_host_keys_are_checked(hosts):
    alpha, _ = hosts
    (alpha.home / "known_hosts").write_text("")
    done = alpha.unhang("host", "--ssh", "trainer").wait()
    assert done.returncode == 1 and "Host key verification failed" in done.stdout
    alpha.assert_nothing_left()


@pytest.mark.long
def test_the_window_asks_before_it_sets_up_a_copy(hosts, tmp_path):
    alpha, beta = hosts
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
