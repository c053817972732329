"""Photographs the real window during a real checkup. Needs root and Xvfb.

python -m tests.lab.screenshots           retakes docs/images/wizard.png
python -m tests.lab.screenshots FOLDER    every page on a screen of 1366×768, at 100% and 200%
"""

import sys
import time
from pathlib import Path

from tests.lab.hosts import scratch_lab
from tests.lab.test_wizard_run import start_job
from tests.lab.wizard import Wizard, stock_pair
from unhang.wizard_steps.order import STEPS

IMAGE = Path(__file__).parents[2] / "docs" / "images" / "wizard.png"
TRAINING_SECONDS = 22
PAINTING_SECONDS = 1.5
FIXED = "Fixed: the launch script trains"


def for_the_manual(lab):
    _, (wizard, *_) = start_job(lab, over_ssh=True, screen="1920x1080")
    time.sleep(TRAINING_SECONDS)
    assert wizard.ask("photograph", str(IMAGE))


def every_page(lab, folder):
    alpha, beta = stock_pair(lab)
    alpha.default_deny()
    normal, doubled = Wizard(beta), Wizard(alpha, env={"QT_SCALE_FACTOR": "2"})
    wizards = {"100": normal, "200": doubled}

    def take(name, press=None):
        for wizard in wizards.values() if press else ():
            wizard.press(press)
        time.sleep(PAINTING_SECONDS)
        for scale, wizard in wizards.items():
            wizard.ask("photograph", str(folder / f"{scale}-{name}.png"))
            wizard.ask("photograph_page", str(folder / f"{scale}-{name}-whole.png"))

    take("Start", "Invite")
    take("Diagnose", "Diagnose my job")
    for wizard in wizards.values():
        wizard.press("Back", "Get a code")
        wizard.code()
    take("Waiting")
    doubled.press("Cancel", "Join")
    doubled.type("Code", normal.code(), enter=True)
    for wizard in wizards.values():
        wizard.press("Live test")
        wizard.expect("Blocked: a launch script")
    take("Blocked test")
    take("Blocked firewall", "Firewall and ports")
    doubled.press("Apply")
    doubled.expect("unhang has changed")
    take("Applied")
    for wizard in wizards.values():
        wizard.press("Live test")
        wizard.expect(FIXED)
    for name in STEPS.values():
        take(name, name)


def main(folder=None):
    with scratch_lab() as lab:
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
            every_page(lab, Path(folder).absolute())
        else:
            for_the_manual(lab)


if __name__ == "__main__":
    main(*sys.argv[1:])
