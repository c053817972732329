import pytest
from msgspec.structs import replace

from tests.core.builders import (
    LOOPBACK,
    adapter,
    found,
    machine,
    planned,
    probed,
    report,
    with_trial,
)
from tests.core.diagnosis.test_gpus import gpu_machine
from tests.core.diagnosis.test_network import measured


def pair(lan, cable, make=machine, name="eth1", networks=("10.0.0.10/24", "10.0.0.20/24"), **facts):
    """`lan` and `cable` are each a rating and a measurement."""
    outcome = facts.pop("outcome", lambda _: "open")
    machines = [
        replace(
            make(n, **facts),
            adapters=(
                LOOPBACK,
                adapter("eth0", f"192.168.77.{n + 1}0/24", speed_mbps=lan[0]),
                adapter(name, *networks[n].split(), speed_mbps=cable[0]),
            ),
        )
        for n in (0, 1)
    ]
    speeds = [measured(mbps_out=(lan[1],))]
    speeds += [measured("10.0.0.10", mbps_out=(cable[1],))] if cable[1] else []
    return probed(*machines, qualities=tuple(speeds), outcome=outcome)


@pytest.mark.parametrize(
    ("lan", "cable", "chosen"),
    [
        ((2500, 2350), (200000, 3000), "eth1"),
        ((10000, 9400), (200000, 7000), "eth1"),
        ((10000, 9400), (25000, 9000), "eth1"),
        ((10000, 2400), (10000, 30000), "eth1"),
        ((10000, 9400), (None, 14000), "eth1"),
        ((None, 2400), (None, 30000), "eth1"),
        ((10000, 9400), (200000, 2400), "eth0"),
        ((1000, 940), (10000, 940), "eth0"),
        ((10000, 8000), (10000, 9400), "eth0"),
    ],
)
def test_paths_are_ranked_by_what_they_carry_and_by_their_rating(lan, cable, chosen):
    assert planned(pair(lan, cable), 0)["GLOO_SOCKET_IFNAME"] == chosen
    assert chosen in planned(pair(lan, cable, gpu_machine), 0)["NCCL_SOCKET_IFNAME"]


def test_nccl_keeps_two_equal_cables_as_it_would_with_no_settings():
    evidence = pair((10000, 9400), (10000, 9400), gpu_machine)
    assert planned(evidence, 0)["NCCL_SOCKET_IFNAME"] == "=eth0,eth1"


def test_only_gloo_needs_to_be_told_of_the_cable():
    [finding] = report(pair((2500, 2350), (200000, 9000))).findings
    assert "2.5 Gbit/s, although one of 200 Gbit/s" in finding.summary
    assert found(pair((2500, 2350), (200000, 9000), gpu_machine), "warning") == []


def test_a_faster_path_behind_a_firewall_is_told():
    def outcome(probe):
        return "dropped" if probe.address.startswith("10.") else "open"

    [finding] = report(pair((1000, 940), (25000, None), outcome=outcome)).findings
    assert finding.code == "slow-link" and "cannot reach" in finding.fix.summary


@pytest.mark.parametrize(("carried", "told"), [(20000, False), (5000, True)])
def test_a_job_at_a_fraction_of_its_link(carried, told):
    evidence = with_trial(pair((1000, 940), (25000, 9000), gpu_machine), "planned", "passed")
    [trial] = evidence.trials
    lanes = [replace(x, network="Socket", devices=("eth1",), mbps=carried) for x in trial.lanes]
    summary = report(replace(evidence, trials=(replace(trial, lanes=tuple(lanes)),))).summary
    assert "The link is rated 25 Gbit/s" in summary
    assert summary.endswith("gets 20% of its link's speed: 5 Gbit/s of 25 Gbit/s.") == told


NO_ADDRESS = ("fe80::1/64", "")


@pytest.mark.parametrize(
    ("facts", "command"),
    [
        ({"network_tool": "netplan"}, "'ethernets.eth1.addresses=[192.168.100.2/24]'"),
        ({"network_tool": "NetworkManager", "sudo": True}, "sudo nmcli connection add"),
        ({"system": "windows"}, "-InterfaceAlias 'eth1' -IPAddress 192.168.100.2 -PrefixLength 24"),
        ({}, "ip address add 192.168.100.2/24 dev eth1"),
    ],
)
def test_a_cable_with_no_addresses_gets_each_machines_commands(facts, command):
    evidence = pair((2500, 2350), (25000, None), networks=NO_ADDRESS, **facts)
    assert found(evidence, "warning") == [("cable-unused", "alpha"), ("cable-unused", "beta")]
    fix = report(evidence).findings[1].fix
    assert command in fix.commands[0] and fix.undo


def test_an_end_without_an_address_joins_the_other_ends_subnet():
    evidence = pair((1000, 940), (None, None), name="thunderbolt0", networks=("10.1.1.1/30", ""))
    [finding] = report(evidence).findings
    assert finding.machine == "beta" and "10.1.1.2/30" in finding.fix.commands[0]


@pytest.mark.parametrize("change", [{"up": False}, {"is_part": True}, {"speed_mbps": 2500}])
def test_other_adapters_without_addresses_are_no_cable(change):
    evidence = pair((2500, 2350), (25000, None), networks=NO_ADDRESS)
    alpha, beta = evidence.machines
    beta = replace(beta, adapters=(*beta.adapters[:2], replace(beta.adapters[2], **change)))
    assert report(replace(evidence, machines=(alpha, beta))).findings == ()
