"""The sweep on real hosts: after the verdict, on every machine, and never at the verdict's cost."""

import json
import signal

import pytest

pytestmark = pytest.mark.slow

CODE = "worth a second machine"


def shape(hosts, mbps):
    """The bucket holds 2 ms of traffic, and at least one whole offloaded packet."""
    burst = max(250 * mbps, 2**16 + 2**12)
    for host in hosts:
        host.sh(f"tc qdisc replace dev eth0 root tbf rate {mbps}mbit burst {burst} latency 20ms")


def start(alpha, *joiners, host_flags=(), join_flags=()):
    flags = ("--code", CODE, "--sweep", "--machines", 1 + len(joiners), *host_flags)
    return [
        alpha.unhang("host", *flags),
        *(one.unhang("join", CODE, "--peer", alpha.address, *join_flags) for one in joiners),
    ]


def saved(host):
    return json.loads((host.home / "unhang-out/report.json").read_text())


def test_the_sweep_follows_the_verdict_and_ends_up_in_every_report(lab):
    hosts = alpha, beta = lab.pair()
    shape(hosts, 100)
    host, join = start(alpha, beta, join_flags=["--json"])

    host.expect("Verdict: works")
    assert saved(alpha)["evidence"]["sweep"] is None
    assert (alpha.home / "unhang-out/launch.sh").exists()

    assert (host.wait().returncode, join.wait().returncode) == (0, 0)
    sweep = saved(alpha)["evidence"]["sweep"]
    assert sweep == saved(beta)["evidence"]["sweep"] == join.report["evidence"]["sweep"]
    assert (sweep["state"], sweep["ranks"]) == ("finished", [1, 1])
    largest = sweep["points"][-1]
    assert 2**20 <= largest["size"] < 2**26, "a slow link must not be given the largest size"
    assert largest["size"] * 8e-6 / largest["seconds"] < 105, "it did not use the shaped link"
    assert host.output.count("Verdict:") == join.output.count("Verdict:") == 1
    assert "bus bandwidth" in host.stdout
    for one in hosts:
        assert not list(one.home.glob("unhang-out/**/*.bak"))
        one.assert_nothing_left()


@pytest.mark.parametrize("interrupted", [0, pytest.param(1, marks=pytest.mark.long)])
def test_an_interrupted_sweep_leaves_the_verdict(lab, interrupted):
    hosts = lab.pair()
    shape(hosts, 100)
    programs = start(*hosts)
    programs[interrupted].expect("64 B").process.send_signal(signal.SIGINT)
    for host, program in zip(hosts, programs, strict=True):
        assert program.wait().returncode == 0
        assert "The sweep was stopped." in program.stdout
        report = saved(host)
        assert (report["verdict"], report["validated"]) == ("works", "launch.sh")
        assert report["evidence"]["sweep"]["state"] == "cancelled"
        assert not list(host.home.glob("unhang-out/*.bak"))
        host.assert_nothing_left()
