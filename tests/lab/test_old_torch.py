"""Whole checkups with other releases of torch, which are installed at their first use."""

import pytest

from tests.core.launch import examples
from tests.lab import cache, wine
from tests.lab.launching import write
from tests.lab.test_windows import PATIENCE, checkup, errors, mislead

pytestmark = [pytest.mark.long, pytest.mark.timeout(3 * PATIENCE)]


def test_torch_1_10_on_linux(lab):
    alpha, beta = lab.pair()
    beta.set_hosts("127.0.1.1 beta")
    report = checkup(alpha, beta, "--python", cache.old_python())
    assert (report["verdict"], list(errors(report))) == ("fixed", [("hostname-loopback", "beta")])


@pytest.mark.parametrize("old", [0, 1])
def test_unlike_releases(lab, old):
    each = [("--python", cache.old_python()) if index == old else () for index in (0, 1)]
    report = checkup(*lab.pair(), each=each)
    assert report["verdict"] == "blocked"
    assert [code for code, _ in errors(report)] == ["torch-version-mismatch"] * 2
    for finding in errors(report).values():  # the last release that runs on both Pythons
        assert finding["fix"]["commands"][0].endswith("torch==2.4.1")


@pytest.mark.parametrize(
    ("build", "variables", "more"),
    [
        (wine.OLDEST, {}, set()),
        (("3.11", "2.4.1", *wine.TORCH_NEEDS, "numpy<2"), {}, {"libuv-missing"}),
        (("3.11", "2.7.1", *wine.TORCH_NEEDS, "numpy<2"), {"USE_LIBUV": "1"}, {"libuv-missing"}),
    ],
    ids=["1.10.2", "2.4.1", "2.7.1"],
)
def test_on_windows(lab, build, variables, more):
    python, hosts = wine.other_python(*build), lab.pair(("Wi-Fi", "Wi-Fi"))
    for host in hosts:
        mislead(host)
        host.env.update(variables)
    report = checkup(*map(wine.Windows, hosts), "--python", python)
    assert report["verdict"] == "fixed"
    assert {code for code, _ in errors(report)} == {"hostname-wrong-address", *more}


@pytest.mark.parametrize("status", [0, 5])
def test_the_torchrun_of_torch_1_10_gives_the_ranks_own_status(lab, status):
    host, python = lab.host("alone"), str(cache.old_python())
    write(host, examples.plan(examples.node("alone", "127.0.0.1", interface="lo", python=python)))
    assert host.run("./launch.sh", "job.py", f"exit-{status}").returncode == status
