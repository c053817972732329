import pytest
from msgspec.structs import replace

from tests.core.builders import TORCH, machine, probed, report, with_trial
from unhang.core.diagnosis.known_builds import known_fault
from unhang.core.model.machine import GlooPick, Gpu
from unhang.core.signatures.known_faults import known_faults


def pair(version, cuda="13.0", system="windows", **fields):
    gpus = (Gpu("GeForce RTX 5090"),) if cuda else ()
    torch = replace(TORCH, version=version, cuda=cuda, gpus=gpus, **fields)
    return probed(*(machine(n, system=system, torch=torch, gpus=gpus) for n in (0, 1)))


def unavailable(evidence):
    return [f for f in report(evidence).findings if f.code == "backend-unavailable"]


def after_cuda_tensors(evidence, state):
    on_the_cpu = with_trial(with_trial(evidence, "as-is", "passed"), "planned", "passed")
    return with_trial(on_the_cpu, "rung", state, rung="gloo-cuda", stage="all-reduce")


def test_a_crash_with_cuda_tensors_gets_its_source_and_a_cuda_build_that_exists():
    evidence = after_cuda_tensors(pair("2.12.0+cu130"), "failed")
    first, _ = unavailable(evidence)
    assert (report(evidence).verdict, first.severity) == ("blocked", "error")
    assert "issues/186535" in first.evidence[0]
    assert "torch==2.7.1+cu128" in first.fix.commands[0]
    assert "torch==2.12.0+cu130" in first.fix.undo[0]


def test_before_that_test_it_is_a_warning_and_a_pass_overrules_the_list():
    assert [f.severity for f in unavailable(pair("2.10.0+cu126", "12.6"))] == ["warning"] * 2
    assert unavailable(after_cuda_tensors(pair("2.10.0+cu126", "12.6"), "passed")) == []


@pytest.mark.parametrize(
    "evidence",
    [
        pair("2.7.1+cu128"),
        pair("2.10.0+cpu", ""),
        pair("2.10.0+cu130", system="linux", backends=("gloo", "nccl")),
    ],
)
def test_other_builds_are_not_accused(evidence):
    assert unavailable(evidence) == []


def test_a_gloo_without_a_transport_is_not_replaced_by_a_build_that_crashes():
    picks = (GlooPick("", error="makeDeviceForHostname(): unsupported gloo device"),)
    first, _ = unavailable(pair("2.8.0+cu126", "12.6", gloo_picks=picks))
    assert "issues/150381" in first.evidence[-1] and "torch==2.7.1+cu126" in first.fix.commands[0]


def test_no_fix_installs_a_listed_build():
    builds = [fault for fault in known_faults().values() if fault.library == "torch"]
    for bad in builds:
        fixed = machine(0, system=bad.system, torch=replace(TORCH, version=bad.instead))
        assert not any(known_fault(fixed, other.name) for other in builds)


@pytest.mark.parametrize(
    ("card", "nccl", "warned"),
    [
        (Gpu("NVIDIA GB10", architecture="sm_121"), "2.28.9", True),
        (Gpu("NVIDIA GeForce RTX 5090"), "2.25.1", True),
        (Gpu("NVIDIA GB10", architecture="sm_121"), "2.30.7", False),
        (Gpu("NVIDIA H100", architecture="sm_90"), "2.28.9", False),
    ],
)
def test_a_release_of_nccl_is_warned_of_only_with_the_cards_that_it_fails_on(card, nccl, warned):
    torch = replace(TORCH, cuda="13.0", gpus=(card,), backends=("gloo", "nccl"), nccl=nccl)
    evidence = probed(*(machine(n, torch=torch, gpus=(card,)) for n in (0, 1)))
    found = [f for f in report(evidence).findings if f.code == "library-fault"]
    assert [(f.severity, "github.com" in f.evidence[0]) for f in found] == (
        [("warning", True)] * 2 * warned
    )
