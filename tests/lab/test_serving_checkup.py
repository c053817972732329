"""The checkup reads only an engine's metadata, so an empty package stands in for it here."""

import pytest

from tests.lab import firewalls
from tests.lab.rows import checkup, finding, findings


def install(host, *packages):
    for package in packages:
        (host.home / "site" / package).mkdir(parents=True)
        (metadata := host.home / "site" / f"{package}-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
    host.env["PYTHONPATH"] = str(host.home / "site")


def test_the_default_route_and_the_ports_of_ray(lab):
    alpha, beta = lab.pair()
    for host in alpha, beta:
        install(host, "vllm", "ray")
    alpha.env["VLLM_HOST_IP"] = alpha.address
    beta.idle_adapter("wlan0", "10.9.0.5/24")
    beta.sh("ip route add default via 10.9.0.1")
    beta.firewall("tcp dport 20000-65535")
    firewalls.listen(beta, 11434)

    report, _ = checkup(alpha, beta, flags=["--fix"])
    assert (report["verdict"], findings(report)) == (
        "fixed",
        [("engine-address-unreachable", "beta")],
    )
    assert "10.9.0.5" in finding(report, "engine-address-unreachable")["summary"]
    assert finding(report, "engine-ports-blocked")["cured"]
    assert f"VLLM_HOST_IP={beta.address}" in (beta.home / "unhang-out/launch.sh").read_text()
    firewalls.listen(beta, 10002, 19999)
    assert firewalls.reachable(alpha, beta.address, 10002, 11434, 19999) == {10002, 19999}


@pytest.mark.long
def test_a_machine_with_only_the_cable_has_no_default_route(lab):
    alpha, beta = lab.pair()
    for host in alpha, beta:
        install(host, "vllm")
    alpha.sh(f"ip route add default via {beta.address}")
    report, _ = checkup(alpha, beta)
    assert findings(report) == [("engine-address-unreachable", "beta")]
    assert "0.0.0.0" in finding(report, "engine-address-unreachable")["summary"]
