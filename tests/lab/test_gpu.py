"""Real NCCL between two hosts that share one GPU, which unlike NCCL_HOSTID values allow."""

import os
import shutil

import pytest

from tests.conftest import cannot_run
from tests.lab.hosts import SYSTEM_PATH, plain_torch_trains
from tests.lab.rows import assert_script_trains, checkup, findings, idle_adapters

pytestmark = pytest.mark.gpu
NCCL_PATIENCE = 15


@pytest.fixture
def hosts(lab):
    if not (smi := shutil.which("nvidia-smi")):
        cannot_run("there is no NVIDIA driver")
    pair = lab.pair()
    for host in pair:
        host.env.update(
            NCCL_HOSTID=host.name,
            CUDA_VISIBLE_DEVICES="0",
            TRAIN_BACKEND="nccl",
            PATH=f"{os.path.dirname(smi)}:{SYSTEM_PATH}",
            LD_LIBRARY_PATH=os.environ.get("LD_LIBRARY_PATH", ""),
        )
    return pair


def test_a_healthy_pair_climbs_the_ladder(hosts):
    idle_adapters(*hosts)
    assert plain_torch_trains(*hosts, patience=60)
    report, _ = checkup(*hosts)
    assert (report["verdict"], report["findings"]) == ("works", [])
    assert report["plan"]["backend"] == "nccl"
    trials = report["evidence"]["trials"]
    assert [(t["rung"] or t["kind"], t["state"]) for t in trials] == [
        (name, "passed") for name in ("as-is", "cuda", "gloo", "nccl", "planned")
    ]
    notes = " ".join(trials[-1]["lanes"][1]["notes"])
    assert "eth0:192.168.77.20" in notes and "via NET/Socket" in notes
    assert_script_trains(*hosts)


def own_choice_is_idle(alpha, beta):
    alpha.idle_adapter("ib0", "10.55.0.1/24")


def prefix_matches_an_idle_bridge(alpha, beta):
    alpha.idle_adapter("eth0-vm", "10.55.0.1/24")
    alpha.env["NCCL_SOCKET_IFNAME"] = "eth0"


def name_in_nccl_conf_is_stale(alpha, beta):
    (beta.home / "nccl.conf").write_text("NCCL_SOCKET_IFNAME=enp9s0\n")
    beta.env["NCCL_CONF_FILE"] = str(beta.home / "nccl.conf")


def families_differ(alpha, beta):
    alpha.add_address("eth0", "fd77::10/64")
    beta.add_address("eth0", "fd77::20/64")
    beta.env["NCCL_SOCKET_FAMILY"] = "AF_INET6"


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (own_choice_is_idle, ("interface-unreachable", "alpha")),
        (name_in_nccl_conf_is_stale, ("interface-missing", "beta")),
        (families_differ, ("address-family-mismatch", "beta")),
    ],
)
def test_nccl_on_the_wrong_adapter(hosts, fault, expected):
    fault(*hosts)
    assert not plain_torch_trains(*hosts, patience=NCCL_PATIENCE)
    report, _ = checkup(*hosts)
    assert (report["verdict"], findings(report)) == ("fixed", [expected])
    assert_script_trains(*hosts)


def test_a_prefix_that_also_matches_an_idle_adapter(hosts):
    """Whether NCCL sends data over the second match depends on its view of the hardware."""
    prefix_matches_an_idle_bridge(*hosts)
    trains = plain_torch_trains(*hosts, patience=NCCL_PATIENCE)
    report, _ = checkup(*hosts)
    assert report["verdict"] == ("works" if trains else "fixed")
    assert findings(report, "warning" if trains else "error") == [
        ("interface-unreachable", "alpha")
    ]


def test_the_firewall_that_gloo_never_meets_stops_nccl(hosts):
    hosts[1].firewall()
    assert not plain_torch_trains(*hosts, patience=NCCL_PATIENCE)
    report, _ = checkup(*hosts, flags=["--fix"])
    assert (report["verdict"], findings(report)) == ("fixed", [("data-ports-blocked", "beta")])


def test_a_hidden_gpu(hosts):
    hosts[1].env["CUDA_VISIBLE_DEVICES"] = "99"
    report, _ = checkup(*hosts, flags=["--backend", "nccl"])
    assert findings(report) == [("gpu-missing", "beta")]
    assert report["plan"]["backend"] == "gloo"


def test_two_ranks_on_one_gpu(hosts):
    report = hosts[0].unhang("check", "--backend", "nccl", "--procs", 2, "--json").wait().report
    assert (report["verdict"], findings(report)) == ("fixed", [("gpu-shared", "alpha")])
    hosts[0].assert_nothing_left()
