import pytest
from msgspec.structs import replace

from tests.core.builders import adapter, found, machine, planned, probed, report, with_trial
from unhang.core.base.errors import BadInput, UnhangError
from unhang.core.checkup.local_firewall import LocalFirewall
from unhang.core.checkup.state_store import StateStore
from unhang.core.diagnosis.rules.firewalls import needs_by_machine
from unhang.core.diagnosis.situation import Situation
from unhang.core.model.firewall import Need
from unhang.core.model.machine import NO_ROUTE, Engines
from unhang.core.model.options import Options
from unhang.core.model.plan import Choices
from unhang.core.plan.choices import edit

UNREACHABLE = "engine-address-unreachable"
WIFI = adapter("wlan0", "10.9.0.5/24", kind="wifi")


def server(index, *adapters, has=("vllm",), route=None, version="1.0", other=None, **fields):
    engines = Engines(dict.fromkeys(has, version), other or {}, fields.pop("services", ()))
    source = route or f"192.168.77.{10 * (index + 1)}"
    return machine(index, *adapters, engines=engines, default_source=source, **fields)


def trains(*machines, **options):
    evidence = with_trial(probed(*machines, **options), "as-is", "passed")
    return with_trial(evidence, "planned", "passed") if report(evidence).plan else evidence


def test_a_healthy_pair_gets_its_addresses_in_the_plan():
    everything = ("vllm", "sglang", "ray")
    evidence = trains(server(0, has=everything), server(1, has=everything))
    assert (report(evidence).verdict, report(evidence).findings) == ("works", ())
    assert planned(evidence, 1)["VLLM_HOST_IP"] == "192.168.77.20"
    assert planned(evidence, 0)["SGLANG_HOST_IP"] == "192.168.77.10"
    untried = [check.name for check in report(evidence).checks if check.state == "not-checked"]
    assert "a start of vLLM and SGLang" in untried


@pytest.mark.parametrize(
    ("beta", "words"),
    [
        (server(1, WIFI, env={"VLLM_HOST_IP": "10.9.0.5"}), "cannot reach. That address comes"),
        (server(1, WIFI, route="10.9.0.5"), "the default route, which is on wlan0"),
        (server(1, route=NO_ROUTE), "beta has none"),
        (server(1, env={"VLLM_HOST_IP": "192.168.77.10"}), "belongs to alpha"),
        (server(1, env={"VLLM_HOST_IP": "192.168.77.99"}), "beta does not have"),
        (server(1, env={"VLLM_HOST_IP": "127.0.0.1"}), "finds only itself"),
        (server(1, env={"VLLM_HOST_IP": "eth0"}), "not an IP address"),
    ],
)
def test_an_address_that_the_peer_cannot_use_is_an_error_although_training_works(beta, words):
    evidence = trains(server(0), beta)
    assert found(evidence) == [(UNREACHABLE, "beta")]
    (finding,) = report(evidence).findings
    assert words in finding.summary
    assert finding.fix.commands == ("export VLLM_HOST_IP=192.168.77.20",)
    assert report(evidence).verdict == "fixed"
    assert "can train, but vLLM would not start" in report(evidence).summary


def test_a_wifi_that_both_machines_share_is_no_fault():
    other = adapter("wlan0", "10.9.0.6/24", kind="wifi")
    assert (
        found(trains(server(0, WIFI, route="10.9.0.5"), server(1, other, route="10.9.0.6"))) == []
    )


def test_an_engine_on_one_machine_counts_only_if_a_setting_names_it():
    evidence = trains(server(0, WIFI, route="10.9.0.5"), server(1, has=()))
    assert report(evidence).findings == ()
    assert "VLLM_HOST_IP" not in planned(evidence, 0)
    evidence = trains(server(0, env={"VLLM_HOST_IP": "192.168.77.10"}), server(1, has=()))
    assert found(evidence, "warning") == [("engine-version-mismatch", None)]


@pytest.mark.parametrize("other", [{"HOST_IP": "192.168.77.20"}, {"SGLANG_LOCAL_IP_NIC": "eth0"}])
def test_only_sglang_reads_its_other_variables(other):
    def errors(package):
        beta = server(1, WIFI, has=[package], route="10.9.0.5", other=other)
        return found(trains(server(0, has=[package]), beta))

    assert (errors("sglang"), errors("vllm")) == ([], [(UNREACHABLE, "beta")])


def test_only_the_head_of_ray_goes_by_the_default_route():
    def lost(index):
        return server(index, WIFI, has=["ray"], route="10.9.0.5")

    assert report(trains(server(0, has=["ray"]), lost(1))).findings == ()
    evidence = trains(lost(0), server(1, has=["ray"]))
    assert found(evidence, "warning") == [(UNREACHABLE, "alpha")]
    assert report(evidence).verdict == "works"


def test_routes_that_could_not_be_read_are_not_a_pass():
    checks = report(trains(server(0), replace(server(1), default_source=None))).checks
    assert {c.name: c.state for c in checks}["the address of vLLM"] == "not-checked"


def test_the_direction_that_gloo_never_uses_stops_a_server():
    def outcome(probe):
        return "dropped" if probe.target == 1 else "open"

    assert found(trains(machine(0), machine(1), outcome=outcome)) == []
    evidence = trains(server(0), server(1), outcome=outcome)
    assert found(evidence) == [("data-ports-blocked", "beta")]
    assert report(evidence).summary.startswith("vLLM cannot start")


def test_the_fix_opens_the_ports_of_ray_around_other_services():
    beta = server(1, has=["ray"], services=(11434,))
    evidence = trains(server(0, has=["ray"]), beta)
    to_beta = next(probe for probe in evidence.probes if probe.target == 1)
    shut = replace(to_beta, port=10002, purpose="engine", outcome="dropped")
    evidence = replace(evidence, probes=(*evidence.probes, shut))
    assert found(evidence, "warning") == [("engine-ports-blocked", "beta")]
    (need,) = needs_by_machine(Situation(evidence))[1]
    assert need.ports == ((10002, 11433), (11435, 19999))

    firewall = LocalFirewall(Options(fix=True), StateStore(lambda _: None))
    firewall.check_request([need], beta)
    for own in beta, server(1):
        with pytest.raises(UnhangError, match="not one that unhang would open"):
            firewall.check_request([Need("in", need.peer, ((10002, 19999),), "eth0", None)], own)


def test_the_fix_for_a_closed_head_opens_the_ports_of_vllm_too():
    evidence = probed(server(0), server(1), outcome=lambda p: "open" if p.target else "dropped")
    shut = replace(evidence.probes[-1], port=29550, purpose="engine")
    evidence = replace(evidence, probes=(*evidence.probes, shut))
    (finding,) = report(evidence).findings
    assert "29550 (vLLM: its port for data parallel)" in finding.symptoms[-1]
    assert "29550" in finding.fix.summary


def test_an_edited_address_must_be_one_that_the_peer_reaches():
    evidence = probed(server(0), server(1, WIFI))

    def change(value):
        return edit(evidence, report(evidence).plan, Choices(), 1, "VLLM_HOST_IP", value)

    assert change(" 192.168.77.20").path[1].interface == "eth0"
    for value in "10.9.0.5", "192.168.77.10", "eth0":
        with pytest.raises(BadInput):
            change(value)
