"""The real window under Xvfb, with real peers, firewalls and torch."""

import shutil
import signal

import pytest

from tests.conftest import one_in_ci
from tests.lab import firewalls
from tests.lab.hosts import TRAIN, wait_for
from tests.lab.test_wizard_run import COMMAND
from tests.lab.wizard import Wizard, assert_nothing_left, stock_pair


def invite(alpha, beta, *flags):
    wizard = Wizard(alpha)
    wizard.press("Get a code")
    return wizard, beta.unhang("join", wizard.code(), "--peer", alpha.address, *flags)


@pytest.mark.long
def test_from_the_first_page_to_a_script_that_trains(lab):
    alpha, beta = lab.pair(("enp5s0", "eno1"))
    for host in (alpha, beta):
        host.set_hosts(f"127.0.1.1 {host.name}")  # As Ubuntu writes it.
    wizard, joiner = invite(alpha, beta)
    wizard.press("Next")
    wizard.expect("Use enp5s0 ↔ eno1")
    wizard.press("Next")
    wizard.expect("All tested ports are open")
    wizard.press("Next")
    wizard.expect("GLOO_SOCKET_IFNAME")
    wizard.press("Next")
    wizard.expect("(?s)Fixed: the launch script trains.*hostname-loopback")
    wizard.press("Next")
    wizard.type("Save in the folder", lab.folder / "out", enter=True)

    wizard.press("Next")
    for host in (alpha, beta):
        shutil.copy(TRAIN, host.home)
    wizard.type(COMMAND, 'train.py --some "quoted arg"', enter=True)
    code = wizard.expect(r"join (\S+) -- ./unhang-out/launch.sh train.py --some 'quoted arg'")[1]
    script = lab.folder / "out" / "launch.sh"
    theirs = beta.unhang("join", code, "--", script, "train.py", "--some", "quoted arg")
    wizard.expect(r'rank 0 trained in a world of 2 with \["--some", "quoted arg"\]')
    assert "rank 1 trained in a world of 2" in theirs.wait().stdout
    wizard.expect("Your job has finished")

    wizard.press("Run another job")
    wizard.type(COMMAND, "")
    wizard.press("Finish")
    wizard.assert_ended()
    assert joiner.wait().returncode == 0, joiner.output
    assert_nothing_left(alpha)
    beta.assert_nothing_left()


@pytest.mark.parametrize("shut", one_in_ci(["inviter", "joiner"], "inviter"))
def test_the_code_is_all_that_is_typed_though_a_firewall_drops_everything(lab, shut):
    alpha, beta = stock_pair(lab)
    alpha.default_deny()  # Gloo connects to the lower address, so this one needs a rule.
    walled, other = Wizard(alpha), Wizard(beta)
    inviter, joiner = (walled, other) if shut == "inviter" else (other, walled)
    inviter.press("Get a code")
    joiner.press("Join")
    code = inviter.code()
    inviter.expect(r"This machine's address\n192.168.77.\d+")
    assert "--peer" not in inviter.read()
    joiner.type("Code", code, enter=True)

    walled.press("Live test")
    first_cause = walled.expect("(?s)a launch script cannot fix this.*?(firewall|loopback)")
    walled.press("Apply")
    for wizard in (joiner, inviter):
        wizard.press("Live test")
        wizard.expect("Fixed: the launch script trains")
    for wizard in (joiner, inviter):
        wizard.press("Next", "Save and continue", "Finish")
        wizard.assert_ended()
    jobs = [host.start(next(host.home.rglob("launch.sh")), TRAIN) for host in (alpha, beta)]
    assert all("trained in a world of 2" in job.wait().stdout for job in jobs)
    assert first_cause[1] == "firewall"


@pytest.mark.long
def test_behind_a_firewall_a_mistyped_code_and_an_old_neighbour_need_no_address_typed(lab):
    alpha, beta = stock_pair(lab)
    alpha.default_deny()
    host = beta.unhang("host", "--code", "42-1234-5678")
    wizard = Wizard(alpha)
    wizard.press("Join")
    wizard.type("Code", "42-1234-5679", enter=True)
    wizard.expect("hosting with another code")
    wizard.press("Cancel")
    wizard.type("Code", "42-1234-5678", enter=True)
    wizard.expect("Machines\nbeta and alpha")
    wizard.ask("close")
    host.wait()

    beta.unhang("host", "--code", "42-1234-5678")
    wizard = Wizard(alpha)
    wizard.press("Join")
    wizard.type("Code", "42-1234-5678", enter=True)
    wizard.press("Or choose a known address", beta.address)
    wizard.expect("Machines\nbeta and alpha")


@pytest.mark.long
def test_blocked_rows_turn_green_by_themselves_and_a_change_reaches_both_windows(lab):
    alpha, beta = lab.pair()
    alpha.firewall("tcp dport 29500")
    host, joiner = Wizard(alpha), Wizard(beta)
    host.press("Get a code")
    joiner.press("Join")
    joiner.type("Code", host.code(), enter=True)
    host.press("Firewall and ports")
    for wizard in (host, joiner):
        wizard.expect("(?s)Connections are blocked.*What to do on alpha")

    alpha.sh(f"nft insert rule inet wall input ip saddr {beta.address} accept")
    host.expect("All tested ports are open")
    joiner.expect("Your current settings work|Fixed: the launch script trains")

    host.press("Variables")
    host.type("MASTER_PORT on alpha", "29611", enter=True)
    joiner.expect("These results are out of date")
    host.press("Next", "Test again", "Next")
    host.expect("(?s)launch.sh has trained.*29611")

    host.ask("close")
    host.assert_ended()
    joiner.press("Next", "Save and continue", "Finish")
    joiner.assert_ended()
    assert "29611" in (beta.home / "launch.sh").read_text()


@pytest.mark.parametrize("firewall", firewalls.FIREWALLS)
@pytest.mark.long
def test_apply_opens_the_firewall_and_undo_restores_it(lab, firewall):
    alpha, beta = lab.pair()
    firewalls.turn_on(alpha, firewall)
    before = firewalls.snapshot(alpha)
    wizard, joiner = Wizard(alpha), Wizard(beta)
    wizard.press("Get a code")
    joiner.press("Join")
    joiner.type("Code", wizard.code(), enter=True)
    wizard.press("Firewall and ports")
    wizard.expect(f"(?s)Connections are blocked.*{firewall}.*Paired until the window")
    joiner.expect("(?s)Connections are blocked.*What to do on alpha")
    assert not joiner.ask("press", "Apply")
    wizard.press("Apply")
    wizard.expect("All tested ports are open")
    assert beta.address in firewalls.snapshot(alpha)
    joiner.expect("Fixed: the launch script trains")
    wizard.press("Undo")
    wizard.expect("Connections are blocked")
    assert firewalls.snapshot(alpha) == before


def test_a_wrong_code_then_a_lost_peer_then_cancel_then_ctrl_c_leave_nothing(lab):
    alpha, beta = lab.pair()
    wizard = Wizard(alpha)
    beta.unhang("host", "--code", "42-1234-5678")
    wizard.press("Join")
    wizard.type("Code", "42-1234-5679", enter=True)
    wizard.expect("(?s)(?=.*The code is wrong)(?=.*Which machines will).*42-1234-5679")
    wizard.type("Code", "42-1234-5678", enter=True)
    wizard.expect("Machines\nbeta and alpha")
    beta.kill_all()
    wizard.expect("The checkup did not finish\n.*beta")
    wizard.press("Start over", "Invite", "Get a code")
    wizard.code()
    wizard.press("Cancel", "Only this machine", "Start")
    wizard.expect("Testing…")
    wizard.program.process.send_signal(signal.SIGINT)
    wizard.assert_ended(130)
    assert_nothing_left(alpha)


@pytest.mark.long
def test_diagnose_my_job_watches_and_inspects_a_real_hang(lab):
    alpha, _ = lab.pair()
    (alpha.home / "job.py").write_text(
        "import os, torch.distributed as dist, torch.multiprocessing as mp\n"
        "def work(rank):\n"
        "    os.environ['MASTER_PORT'] = str(29500 + rank)\n"
        "    dist.init_process_group('gloo', rank=rank, world_size=2)\n"
        "if __name__ == '__main__':\n"
        "    mp.spawn(work, nprocs=2)\n"
    )
    wizard = Wizard(alpha)
    wizard.press("Diagnose my job")
    wizard.type("The command that starts your job", "python job.py", enter=True)
    wizard.expect("(?s)master-port-mismatch.*What each rank did")
    wait_for(lambda: ":29500" in alpha.sh("ss -Hltn"), what="the job's store")
    wizard.press("Diagnose my job", "It hangs now", "Look now")
    wizard.expect("master-port-mismatch")
    wizard.press("Run", "Stop")
    wizard.expect("Run another job")
    wizard.ask("close")
    wizard.assert_ended()
    assert_nothing_left(alpha)
