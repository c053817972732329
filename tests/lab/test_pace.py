"""What holds a real job back, on two hosts."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.core.schema import valid
from tests.lab import sshd

pytestmark = pytest.mark.long


def paced_pair(lab):
    alpha, _ = hosts = sshd.pair(lab)
    sshd.give_script(alpha)
    for host in hosts:
        shutil.copy(Path(__file__).with_name("paced_job.py"), host.home)
    return alpha


def run_paced(alpha, *flags, **job):
    flags = "--ssh", "trainer", *(flags or ["--json"])
    done = alpha.unhang("run", *flags, "--", "paced_job.py", json.dumps(job)).wait()
    assert done.returncode == 0, done.output
    return done


def test_status_and_the_end_name_a_machine_that_is_eight_times_slower(lab):
    alpha = paced_pair(lab)
    done = run_paced(alpha, "--stall", "30", work=[0.02, 0.16], steps=40)
    for said in done.stderr, alpha.unhang("status").wait().stdout:
        assert "machine-slow on beta" in said and "No fault" not in said
        assert int(re.search(r"alpha waits (\d+)% of it for beta", said)[1]) > 60
    assert "for beta" in valid(alpha.unhang("status", "--json").wait().report)["run"]["pace"]


@pytest.mark.parametrize(
    ("job", "found"),
    [
        ({"work": [0.05, 0.05], "warm_up": 6, "checkpoints": 20}, []),
        ({"work": [0.01, 0.01], "loading": [0.08, 0.08]}, ["data-slow"]),
        ({"work": [0.02, 0.02], "loading": [0.08, 0], "kind": "by hand"}, ["machine-slow"]),
        ({"work": [0.01, 0.01], "width": 4096}, ["link-bound"]),
    ],
)
def test_tells_the_causes_apart(lab, job, found):
    alpha = paced_pair(lab)
    if found == ["link-bound"]:
        alpha.sh("tc qdisc add dev eth0 root tbf rate 50mbit burst 32kb latency 1s")
    findings = run_paced(alpha, steps=50, **job).report["findings"]
    assert [finding["code"] for finding in findings] == found
    assert all("num_workers" in f["fix"]["summary"] for f in findings if "loading" in job)
