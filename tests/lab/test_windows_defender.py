"""Windows builds under the model of Defender, driven by what unhang shows."""

import json
import re

import pytest

from tests.lab import wine
from tests.lab.defender import Defender
from tests.lab.hosts import TRAIN, wait_for
from tests.lab.test_windows import PATIENCE, assert_no_python_left

pytestmark = pytest.mark.timeout(3 * PATIENCE)

OWN, TRAINING = "pythonw.exe", "python.exe"
"""As with the bundle, unhang is one program, and the training interpreter another."""


def unhang(machine, *arguments):
    own = wine.PYTHON.replace(TRAINING, OWN)
    return machine.start(own, "-m", "unhang.app", *arguments, seconds=PATIENCE)


def shown(run, pattern):
    """What unhang has printed, however its lines were wrapped."""

    def find():
        is_over = run.returncode is not None
        found = re.search(pattern, " ".join(run.output.split()))
        assert found or not is_over, f"{pattern!r} never appeared in:\n{run.output}"
        return found

    return wait_for(find, PATIENCE, pattern)


def answer(defender, run, name, *, allow):
    """The prompt must have been announced, with the path by which Windows knows the program."""
    program = defender.await_prompt(name, PATIENCE)
    shown(run, f"Select Public networks, and click Allow. The program is {re.escape(program)}")
    defender.answer(program, allow=allow)
    return program


def test_the_pairing_fix_lifts_a_cancelled_prompt_for_unhang_itself_and_is_undone(lab):
    """The other machine can only connect out. It runs Linux, so the checkup ends once they pair."""
    linux, host = lab.pair()
    linux.firewall()
    windows = wine.Windows(host)
    assert windows.run(wine.PYTHON, "-m", "venv", "--without-pip", "env").returncode == 0
    with Defender(windows, "eth0") as defender:
        joiner = unhang(windows, "join", "correct horse", "--python", "env", "--fix")
        program = defender.await_prompt(OWN, PATIENCE)
        shown(joiner, "Windows also gives no answer on a port where nothing listens")
        answer(defender, joiner, OWN, allow=False)
        cancelled = list(defender.rules)
        shown(joiner, f"Windows added the block rule {re.escape(cancelled[1].Name)}")
        hosting = linux.unhang("host", "--code", "correct horse", "--peer", host.address)
        hosting.expect("Paired with beta", PATIENCE)
        joiner.wait(PATIENCE)
        added = defender.rules[-1]
        assert (added.Program, added.RemoteAddress) == (program, (linux.address,))
        assert not program.startswith(wine.PYTHON[:3]), "its folder is a link, and is resolved"

        shown(unhang(windows, "undo").wait(PATIENCE), "Undone")
        assert defender.rules == cancelled
    assert_no_python_left(windows)


def start_both(alpha, beta, *flags):
    """The host, and the command that it shows for the other machine."""
    host = unhang(alpha, "host", "--out", ".", *flags)
    command = shown(host, r"run: unhang (join \S+ --peer \S+) ")[1]
    return host, unhang(beta, *command.split(), "--out", ".")


def ended(*runs):
    for run in runs:
        assert "Traceback" not in run.wait(PATIENCE).output, run.output
    return [run.returncode for run in runs]


def new_machines(lab):
    """Nothing is set up on them. Alpha has the lower address, so gloo must get into it."""
    hosts = lab.pair(("Wi-Fi", "Wi-Fi"))
    for host in hosts:
        host.env.clear()
    return map(wine.Windows, hosts)


@pytest.mark.long
def test_from_a_code_to_a_trained_job_although_the_host_cancels_its_prompts(lab):
    alpha, beta = new_machines(lab)
    with Defender(alpha, "Wi-Fi") as alphas, Defender(beta, "Wi-Fi") as betas:
        host, joiner = start_both(alpha, beta)
        answer(alphas, host, OWN, allow=False)
        answer(betas, joiner, OWN, allow=True)
        shown(host, "prompt was cancelled")
        advice = shown(joiner, r"On the other machine, that is (--peer [\d.]+)")[1].split()
        for machine in (alpha, beta):
            for process in machine.pythons():
                if "unhang.app" in process.cmdline():
                    process.kill()  # pythonw has no console for Ctrl-C
        ended(host, joiner)

        host, joiner = start_both(alpha, beta, *advice)
        shown(host, "Waiting until you click Allow in the firewall prompt on alpha and beta")
        answer(alphas, host, TRAINING, allow=False)
        shown(joiner, "Waiting until you click Allow in the firewall prompt on beta")
        answer(betas, joiner, TRAINING, allow=True)
        assert ended(host, joiner) == [1, 1]
        cancelled, allowed = list(alphas.rules), list(betas.rules)
        findings = json.loads((alpha.host.home / "report.json").read_bytes())["findings"]
        [fix] = (f["fix"] for f in findings if f["code"].endswith("-blocked"))
        assert all(line in host.stdout for line in (cancelled[-2].Name, *fix["commands"]))
        assert alphas.run("\n".join(fix["commands"]))[0] == 0

        assert ended(*start_both(alpha, beta, *advice)) == [0, 0]
        command = ("cmd", "/c", "launch.cmd", wine.windows_path(TRAIN))
        jobs = [one.start(*command, seconds=PATIENCE) for one in (alpha, beta)]
        assert ended(*jobs) == [0, 0]
        assert all("trained in a world of 2" in job.stdout for job in jobs)

        assert alphas.run("\n".join(fix["undo"]))[0] == 0
        assert (alphas.rules, betas.rules) == (cancelled, allowed)
        assert alphas.prompts == betas.prompts == []
    assert_no_python_left(alpha, beta)


@pytest.mark.long
def test_an_allowed_prompt_needs_nothing_more_and_an_ignored_one_is_named(lab):
    alpha, beta = new_machines(lab)
    with Defender(alpha, "Wi-Fi") as alphas, Defender(beta, "Wi-Fi") as betas:
        host, joiner = start_both(alpha, beta)
        answer(alphas, host, OWN, allow=True)
        shown(host, "Waiting until you click Allow in the firewall prompt on alpha and beta")
        answer(alphas, host, TRAINING, allow=True)
        assert ended(host, joiner) == [0, 0]
        shown(joiner, "warning: [a-z-]+-blocked on beta .* In the prompt of Windows, select Public")
        assert any(program.endswith(TRAINING) for program in betas.prompts)


@pytest.mark.long
def test_the_workflows_round_trip_passes_on_the_model(lab):
    windows = wine.Windows(lab.pair()[0])
    with Defender(windows, "eth0") as defender:
        before = list(defender.rules)
        done = windows.run(wine.PYTHON, "-m", "tests.lab.defender_round_trip", seconds=PATIENCE)
        assert done.returncode == 0, done.output
        assert defender.rules == before
