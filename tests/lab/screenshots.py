"""Photographs the real window on a screen of 1366×768. Needs root and Xvfb.

python -m tests.lab.screenshots                        retakes docs/images/wizard.png
python -m tests.lab.screenshots checkup|jobs FOLDER    each page, light and dark, at 100% and 200%
"""

import sys
import time
from pathlib import Path

from tests.lab import sshd
from tests.lab.hosts import PYTHON, scratch_lab
from tests.lab.test_wizard_run import COMMAND, TRAINS, start_job
from tests.lab.wizard import Wizard, stock_pair
from unhang.wizard_steps.order import STEPS

IMAGE = Path(__file__).parents[2] / "docs" / "images" / "wizard.png"
TRAINING_SECONDS = 22
PAINTING_SECONDS = 0.8
FIXED = "Fixed: the launch script trains"
HANGS = """import torch, torch.distributed as dist

dist.init_process_group("gloo")
loss = torch.ones(1)
if dist.get_rank() == 0:
    print("saving the checkpoint")
    dist.barrier()
loss /= dist.get_world_size()
dist.all_reduce(loss)
print(loss)
"""


def for_the_manual(lab):
    _, (wizard, *_) = start_job(lab, over_ssh=True, screen="1920x1080")
    time.sleep(TRAINING_SECONDS)
    assert wizard.ask("photograph", str(IMAGE))


class Camera:
    """Has a window at 100% on one host, and one at 200% on another."""

    def __init__(self, folder, normal, doubled):
        self._folder = folder
        self.both = Wizard(normal), Wizard(doubled, env={"QT_SCALE_FACTOR": "2"})

    def take(self, name, *buttons, shows=""):
        for wizard in self.both:
            wizard.press(*buttons)
            wizard.expect(shows)
        for scheme in "dark", "light":
            for wizard in self.both:
                wizard.ask("recolour", scheme)
            time.sleep(PAINTING_SECONDS)
            for scale, wizard in zip((100, 200), self.both, strict=True):
                path = self._folder / f"{scale}-{scheme}-{name}"
                wizard.ask("photograph", f"{path}.png")
                wizard.ask("photograph_page", f"{path}-whole.png")


def checkup(lab, folder):
    alpha, beta = stock_pair(lab)
    alpha.default_deny()
    camera = Camera(folder, beta, alpha)
    host, joiner = camera.both
    camera.take("Start", "Invite")
    camera.take("Diagnose", "Diagnose my job")
    host.press("Back", "Get a code")
    joiner.press("Back", "Join")
    camera.take("Waiting")
    joiner.type("Code", host.code(), enter=True)
    camera.take("Blocked test", "Live test", shows="Blocked: a launch script")
    camera.take("Blocked firewall", "Firewall and ports")
    joiner.press("Apply")
    joiner.expect("unhang has changed")
    camera.take("Applied")
    for name in sorted(STEPS.values(), key="Live test".__ne__):
        camera.take(name, name, shows=FIXED * (name == "Live test"))
    host.type(COMMAND, "train.py", enter=True)
    joiner.expect("asks you to start")
    camera.take("Offered")


def jobs(lab, folder):
    """One window starts each job, and the other finds it on its first page."""
    alpha, _ = sshd.pair(lab, greets=False)
    sshd.give_script(alpha)
    server = f"#!{PYTHON}\n" + Path(__file__).with_name("vllm_stand_in.py").read_text()
    for name, text in {"train.py": TRAINS, "hangs.py": HANGS, "vllm": server}.items():
        (alpha.home / name).write_text(text)
        (alpha.home / name).chmod(0o755)
    camera = Camera(folder, alpha, alpha)
    starter, other = camera.both

    def start(command, shows):
        starter.type(COMMAND, command, enter=True)
        if starter.expect(f"Copy that|{shows}")[0] == "Copy that":
            camera.take("Copy")
            starter.press("Yes")
        starter.expect(shows)
        other.press("Machines")
        other.expect(f"Your runs\n{command}")
        other.press("Open")

    starter.press("Run")
    starter.type("The other machines, over SSH", "trainer")
    start("hangs.py", "hangs.py:")
    camera.take("Finding", shows="hangs.py:")
    starter.press("Stop", "Run another job")
    start("./vllm serve model", "Your server")
    camera.take("Server", shows="Your server answers")
    starter.press("Stop", "Run another job")
    start("train.py", "a step")
    camera.take("Live", shows="of it for beta")
    camera.take("Runs", "Machines", shows="Your runs")
    for wizard in camera.both:
        wizard.press("Run")
        wizard.ask("open_dialog", "Finish")
    camera.take("Closing")
    for wizard in camera.both:
        wizard.ask("dismiss")
    starter.press("Stop")
    camera.take("Stopping")
    camera.take("Stopped", shows="Run another job")


def main(tour=None, folder=None):
    with scratch_lab() as lab:
        if tour:
            Path(folder).mkdir(parents=True, exist_ok=True)
            {"checkup": checkup, "jobs": jobs}[tour](lab, Path(folder).absolute())
        else:
            for_the_manual(lab)


if __name__ == "__main__":
    main(*sys.argv[1:])
