"""watch and inspect under Wine, with Windows builds of Python and torch."""

import pytest

from tests.core.job.watch.helpers import JOBS
from tests.lab import wine
from tests.lab.hosts import wait_for

pytestmark = pytest.mark.long
JOB = (wine.PYTHON, wine.windows_path(JOBS))


@pytest.fixture
def windows(lab):
    host, _ = lab.pair()
    host.env.update(MASTER_ADDR="127.0.0.1")
    return wine.Windows(host)


@pytest.mark.parametrize(
    ("job", "code"),
    [(["alone"], "rank-missing"), (["other_order", "2", "spawn"], "collective-mismatch")],
)
def test_watch(windows, job, code):
    done = windows.unhang("watch", "--json", "--stall=2", "--stop-on-hang", "--", *JOB, *job)
    assert [finding["code"] for finding in done.wait(250).report["findings"]] == [code]
    assert (done.returncode, windows.pythons()) == (1, [])


def test_inspect(windows):
    windows.start(*JOB, "plain")
    wait_for(lambda: "29500" in windows.host.sh("ss -Hltn"))
    report = windows.unhang("inspect", "--json").wait().report
    assert [finding["code"] for finding in report["findings"]] == ["rank-missing"], report
