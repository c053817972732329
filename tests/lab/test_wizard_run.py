"""From the wizard's first page to the user's own job, and back to it in a new window."""

import shutil

import pytest

from tests.lab import sshd
from tests.lab.hosts import wait_for
from tests.lab.wizard import Wizard, start_display

COMMAND = "Your script and its arguments, or a server's command"
TRAINS = """
import os, signal, sys, time
import torch, torch.distributed as dist

def save(*_):
    with open("checkpoint", "wb", 0) as file:
        for _ in range(4):
            file.write(b"x")
            time.sleep(1)
    os._exit(0)

signal.signal(signal.SIGTERM, save)
dist.init_process_group("gloo")
torch.set_num_threads(1)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
for step in range(100_000):
    time.sleep(0.08 if dist.get_rank() else 0.02)
    try:
        model(torch.randn(8, 256)).square().mean().backward()
    except RuntimeError:  # the other rank is saving
        time.sleep(30)
    if step % 10 == 0:
        print(f"step {step}: loss {4 / (step + 2) ** 0.5:.3f}")
"""


def start_job(lab, over_ssh, screen="1366x768"):
    """Alpha has the project and a firewall. Returns the hosts, and their windows."""
    alpha, beta = hosts = sshd.pair(lab, greets=False)
    alpha.default_deny()
    (alpha.home / "train.py").write_text(TRAINS)
    start_display(alpha, screen)
    windows = [wizard := Wizard(alpha)]
    if over_ssh:
        wizard.press("Over SSH")
        wizard.type("Log in to", "trainer", enter=True)
    else:
        wizard.press("Get a code")
        windows.append(joiner := Wizard(beta))
        joiner.press("Join")
        joiner.type("Code", wizard.code(), enter=True)
    wizard.press("Live test")
    wizard.expect("Blocked: a launch script")
    wizard.press("Apply")
    wizard.expect("Fixed: the launch script trains|Your current settings work")
    wizard.press("Next", "Save and continue")
    wizard.type(COMMAND, "train.py", enter=True)
    if over_ssh:
        wizard.expect("(?s)lacks.*train.py.*Copy that")
        wizard.press("Yes")
    else:
        joiner.expect("alpha asks you to start this job")
        assert not list(beta.home.glob("unhang-out/runs/*"))
        joiner.press("Start it here")
        wizard.expect("There is no script train.py on beta")
        shutil.copy(alpha.home / "train.py", beta.home)  # Without SSH, the user copies.
        wizard.press("Run another job", "Start")
        joiner.expect("alpha asks you to start this job")
        joiner.press("Start it here")
    for window in windows:
        window.expect(r"s a step; alpha waits \d+% of it for beta")
    return hosts, windows


@pytest.mark.parametrize("over_ssh", [True, False])
@pytest.mark.long
def test_through_a_fix_and_a_copy_to_a_job_that_outlives_the_window(lab, over_ssh):
    hosts, windows = start_job(lab, over_ssh)
    windows[0].expect("step 10: loss")
    for window in windows:
        window.ask("close")
        window.assert_ended()

    wizard = Wizard(hosts[0])
    wizard.expect("(?s)Your runs.*train.py.*Running")
    wizard.press("Open")
    wizard.expect("a step")
    wizard.type("Search the log", "STEP 10:", enter=True)
    wizard.expect("Found in 1 line")
    wizard.press("Stop")
    wizard.expect(r"\d+ s left to save")
    wizard.expect("Your job was stopped")
    for host in hosts:
        saved = host.home / "checkpoint"
        wait_for(lambda saved=saved: saved.exists() and saved.read_bytes() == b"xxxx")
