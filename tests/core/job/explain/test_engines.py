"""The logs of real vLLM and Ray, as tests/lab/engine_faults.py has recorded them."""

from pathlib import Path

import pytest

from unhang.core.job.explain import explain_files

LOGS = Path(__file__).with_name("engines")
FIRST = {
    "head-address": "engine-address-unreachable",
    "worker-on-wifi": "engine-address-unreachable",
    "ubuntu-hosts-file": "hostname-loopback",
    "ray-node-dropped": "ray-node-dropped",
    "ray-head-port": "store-unreachable",
    "ray-two-addresses": "engine-address-mismatch",
    "worker-killed": "out-of-memory",  # which a SIGKILL from anyone looks like
}


def explained(name):
    return explain_files(sorted((LOGS / name).iterdir()))


@pytest.mark.parametrize("name", FIRST)
def test_the_staged_fault_comes_first(name):
    assert explained(name).findings[0].code == FIRST[name]


def test_a_firewall_leaves_the_same_silence_as_a_wrong_address():
    assert "data-ports-blocked" in explained("firewall-on-the-worker").summary


@pytest.mark.parametrize("name", ["healthy"])
def test_a_healthy_engine_has_no_fault(name):
    assert {finding.severity for finding in explained(name).findings} <= {"info"}
