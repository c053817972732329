"""Two hosts with a LAN of 2.4 Gbit/s, and a faster cable.

The cable is only as fast as the processors, so these tests need a machine that is not saturated.
"""

import pytest

from tests.lab import links
from tests.lab.rows import checkup, finding, findings
from tests.lab.stand_in import fault, fit
from tests.lab.stand_in.rdma import HALVES, OTHER_SOCKET, Port, plug_in
from tests.lab.test_gpu import ROCE, settings, steps

long = pytest.mark.long
PERFTEST = """#!/usr/bin/env python3
import socket, sys
options = dict(word.split("=") for word in sys.argv if "=" in word)
assert options["--ib-dev"].startswith("roce") and options["--gid-index"] == "3"
if sys.argv[-1].startswith("--"):
    socket.create_server(("", int(options["--port"]))).accept()
else:
    socket.create_connection((sys.argv[-1], int(options["--port"])))
print(" #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]")
print(" 65536      20000            13.10              13.05  \\t\\t   0.024891")
"""


@pytest.fixture
def hosts(lab):
    """Nothing is set, and the host names lead to the LAN."""
    pair = lab.pair()
    links.shape(pair, "2400mbit")
    for host in pair:
        host.env.clear()
    return pair


def used(report, trial=-1):
    lanes = report["evidence"]["trials"][trial]["lanes"]
    return [(lane["network"], sorted(lane["devices"])) for lane in lanes]


@long
def test_gloo_is_given_the_cable(lab, hosts):
    lab.cable(hosts[0], "10.9.0.1/24", hosts[1], "10.9.0.2/24", ("cable0", "cable0"))
    report, _ = checkup(*hosts)
    assert used(report, 0) == [("", ["192.168.77.10"]), ("", ["192.168.77.20"])]
    assert used(report) == [("", ["10.9.0.1"]), ("", ["10.9.0.2"])]
    assert "gloo used TCP over eth0, and an all-reduce carried" in report["summary"]


@long
def test_the_real_nccl_is_given_the_cable(lab, hosts):
    lab.cable(hosts[0], "10.9.0.1/24", hosts[1], "10.9.0.2/24", ("cable0", "cable0"))
    report, _ = checkup(*map(fit, hosts))
    assert used(report) == [("Socket", ["cable0"])] * 2


@long
def test_the_commands_for_a_cable_without_addresses_make_it_the_path(lab, hosts):
    lab.cable(hosts[0], "", hosts[1], "", ("thunderbolt0", "thunderbolt0"))
    report, _ = checkup(*hosts)
    assert findings(report, "warning") == [("cable-unused", "alpha"), ("cable-unused", "beta")]
    assert "has no address on thunderbolt0" in report["summary"]
    for host, found in zip(hosts, report["findings"][:2], strict=True):
        host.sh("\n".join(found["fix"]["commands"]).replace("sudo ", ""))
    report, _ = checkup(*hosts)
    assert settings(report, 1)["GLOO_SOCKET_IFNAME"] == "thunderbolt0"


def sparks(lab, hosts):
    """Returns each host's ports: the two halves of a cabled socket, and those of an empty one."""
    for n, (_, adapter) in enumerate(HALVES):
        ends = [f"192.168.10{n}.{host}/24" for host in (1, 2)]
        lab.cable(hosts[0], ends[0], hosts[1], ends[1], (adapter, adapter))
    return [
        [Port(*half, f"192.168.10{n}.{host}") for n, half in enumerate(HALVES)]
        + [Port(*half, active=False) for half in OTHER_SOCKET]
        for host in (1, 2)
    ]


BOTH_HALVES = [("IB", sorted(device for device, _ in HALVES))] * 2


@long
def test_the_real_nccl_leaves_a_stray_port_for_both_halves(lab, hosts):
    ports = sparks(lab, hosts)
    lab.cable(hosts[0], "10.66.0.1/24", lab.host("storage"), "10.66.0.2/24", ("enp1s0f1np1", "e"))
    ports[0][2] = Port(*OTHER_SOCKET[0], "10.66.0.1")
    cure = ("NCCL_IB_HCA", "=roceP2p1s0f0:1,rocep1s0f0:1")
    fit(hosts[0], faults=[fault(ROCE, unless=cure, between=True)])
    fit(hosts[1]).env.update(NCCL_IB_GID_INDEX="5")
    for host, own in zip(hosts, ports, strict=True):
        plug_in(host, own, verbs=True)
        (host.home / "ib_write_bw").write_text(PERFTEST)
        (host.home / "ib_write_bw").chmod(0o755)
        host.env["PATH"] += f":{host.home}"
    report, _ = checkup(*hosts)
    assert report["verdict"] == "fixed", report["summary"]
    assert findings(report) == [("rdma-port-stray", "alpha"), ("rdma-gid-stale", "beta")]
    assert "rocep1s0f1" in used(report, 0)[0][1] and used(report) == BOTH_HALVES
    assert [state for _, state in steps(report)] == ["failed", *["passed"] * 5]
    assert settings(report, 1)["NCCL_IB_GID_INDEX"] is None
    assert [test["mbps"] for test in report["evidence"]["rdma_tests"]] == [13050] * 2
    assert "of its link's speed" in report["summary"]
    for host in hosts:
        host.assert_nothing_left()


@long
@pytest.mark.parametrize(
    ("variables", "plugged", "cause"),
    [
        ({"NCCL_IB_DISABLE": "1"}, {"verbs": True}, "turns RDMA off"),
        ({"NCCL_IB_HCA": "mlx5"}, {"verbs": True}, "leaves out"),
        ({}, {"verbs": True, "device_files": False}, "no usable /dev/infiniband"),
        ({}, {}, "cannot load libibverbs"),
    ],
)
def test_the_real_nccl_on_sockets_beside_rdma_is_told(lab, hosts, variables, plugged, cause):
    for host, ports in zip(hosts, sparks(lab, hosts), strict=True):
        plug_in(fit(host), ports, **plugged)
        host.env.update(variables)
    report, _ = checkup(*hosts)
    assert (report["verdict"], used(report, 0)[0][0]) == ("works", "Socket")
    assert "TCP instead of its RDMA link of 200 Gbit/s" in report["summary"]
    assert cause in finding(report, "rdma-unused")["summary"]
    assert (used(report) == BOTH_HALVES) == bool(variables)
