"""The order of the tests on GPUs, with machines that only answer. tests/lab runs real ranks."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.core.builders import found, planned, probed, report
from tests.core.diagnosis.test_gpus import CUDA, H100, gpu_machine
from unhang.core.checkup.stages.trials import TrialRunner
from unhang.core.checkup.state_store import StateStore
from unhang.core.model.machine import BusyPort, Preferences, RdmaPort
from unhang.core.model.operations import RunRanks, RunScript
from unhang.core.model.trial import Lane, Span, Trial
from unhang.core.plan.layout import JobLayout
from unhang.core.trial import ladder
from unhang.core.trial.across_machines import patience

SHM = "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-Qm3xTe (size 9637888)"
ROCE = {"rdma": (RdmaPort("mlx5_0:1", 3),)}


class Machine:
    def __init__(self, works, stage):
        self._works, self._stage = works, stage

    async def perform(self, order):
        """`works` gives True, False for a stall, or the text of an error."""
        result = (isinstance(order, RunScript) and not order.on_gpu) or self._works(order)
        ranks = order.ranks if isinstance(order, RunRanks) else [{"RANK": "0"}]
        state = {True: "passed", False: "stalled"}.get(result, "failed")
        spans, error = (Span(self._stage, 0, 1),), result if state == "failed" else ""
        return tuple(Lane(0, n, int(r["RANK"]), state, spans, error) for n, r in enumerate(ranks))


def climb(works, stage="all-reduce", **facts):
    store = StateStore(lambda _: None)
    store.replace_evidence(probed(gpu_machine(0, gpus=2, **facts), gpu_machine(1, **facts)))
    asyncio.run(TrialRunner(store, [Machine(works, stage) for _ in range(2)]).plan())
    steps = [(t.rung or t.kind, "+".join(t.remedies), t.state) for t in store.evidence.trials]
    return steps, store.evidence


def nccl_needs(*faults, between=False):
    """Each fault is a variable that avoids it, and how it shows."""

    def works(order):
        variables = order.ranks[0]
        meets_it = not between or variables["MASTER_ADDR"] != "127.0.0.1"
        if order.backend == "nccl" and order.until != "start" and meets_it:
            return next((how for name, how in faults if name not in variables), True)
        return True

    return works


def remedies(steps):
    return [remedy for _, remedy, _ in steps if remedy]


def test_a_healthy_climb_tries_no_remedy():
    steps, _ = climb(lambda _: True)
    assert steps == [(s, "", "passed") for s in ("cuda", "nccl-local", "gloo", "nccl", "planned")]


@pytest.mark.parametrize(
    ("name", "value", "error", "code"),
    [
        ("NCCL_P2P_DISABLE", "1", False, "nccl-p2p-broken"),
        ("NCCL_SHM_DISABLE", "1", SHM, "shared-memory-full"),
        (
            "NCCL_NVLS_ENABLE",
            "0",
            "transport/nvls.cc:254 NCCL WARN Cuda failure 1 'invalid argument'",
            "nccl-nvls-broken",
        ),
        (
            "NCCL_CUMEM_HOST_ENABLE",
            "0",
            "include/alloc.h:65 NCCL WARN Cuda failure 1 'invalid argument'",
            "nccl-cumem-broken",
        ),
        (
            "NCCL_NET",
            "Socket",
            "NCCL WARN Failed to initialize any NET plugin",
            "nccl-plugin-broken",
        ),
        (
            "NCCL_IB_DISABLE",
            "1",
            "NCCL WARN Call to ibv_create_cq failed with error Cannot allocate memory",
            "memlock-too-low",
        ),
    ],
)
def test_each_failure_gets_its_own_remedy_which_the_plan_keeps(name, value, error, code):
    steps, evidence = climb(nccl_needs((name, error)))
    assert steps[1:3] == [("nccl-local", "", "failed"), ("nccl-local", name, "passed")]
    assert [state for _, _, state in steps[3:]] == ["passed"] * 3
    assert (report(evidence).verdict, found(evidence)[0][0]) == ("fixed", code)
    assert planned(evidence, 1)[name] == value


def test_two_remedies_are_kept_only_after_each_has_failed_alone():
    steps, evidence = climb(nccl_needs(("NCCL_P2P_DISABLE", False), ("NCCL_SHM_DISABLE", SHM)))
    both = "NCCL_P2P_DISABLE+NCCL_SHM_DISABLE"
    assert remedies(steps) == ["NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE", both]
    assert [code for code, _ in found(evidence)] == ["nccl-p2p-broken", "shared-memory-full"]
    assert planned(evidence, 0).keys() >= set(both.split("+"))


def test_infiniband_is_tried_only_where_there_is_some():
    stalls = nccl_needs(("NCCL_IB_DISABLE", False), between=True)
    assert remedies(climb(stalls)[0]) == []
    steps, evidence = climb(stalls, **ROCE)
    assert remedies(steps) == ["NCCL_IB_GID_INDEX", "NCCL_IB_DISABLE"]
    assert "NCCL_IB_GID_INDEX" not in planned(evidence, 0)
    _, evidence = climb(nccl_needs(("NCCL_IB_GID_INDEX", False), between=True), **ROCE)
    assert planned(evidence, 1)["NCCL_IB_GID_INDEX"] == "3"


def test_the_climb_stops_at_the_layer_that_fails_and_gloo_is_offered():
    steps, evidence = climb(lambda order: order.until != "start")
    assert steps == [("cuda", "", "failed"), ("planned", "", "passed")]
    concluded = report(evidence)
    assert (concluded.verdict, concluded.plan.backend) == ("blocked", "gloo")
    assert concluded.validated and "CUDA itself" in concluded.findings[0].fix.summary


def test_a_remedy_that_does_not_help_is_not_kept():
    steps, evidence = climb(nccl_needs(("nothing", False)))
    assert (remedies(steps), found(evidence)) == (
        ["NCCL_P2P_DISABLE"],
        [("unexplained-failure", None)],
    )
    assert "network is not the cause" in report(evidence).findings[0].fix.summary
    assert "NCCL_P2P_DISABLE" not in planned(evidence, 0)


def test_the_local_rung_keeps_each_machine_to_itself():
    evidence = probed(gpu_machine(0), gpu_machine(1, gpus=2, busy_ports=(BusyPort(29500),)))
    layout = JobLayout(evidence)
    orders = ladder.orders(ladder.trial_of("nccl-local", layout), report(evidence).plan, layout)
    names = ("MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE")
    assert [" ".join(map(r.get, names)) for order in orders.values() for r in order.ranks] == [
        "127.0.0.1 29500 0 1",
        "127.0.0.1 29501 0 2",
        "127.0.0.1 29501 1 2",
    ]


def test_a_cold_gpu_gets_time_even_when_a_rule_expects_a_failure():
    def allowed(stage):
        trial = Trial("as-is", "", "nccl", lanes=(Lane(0, 0, 0, spans=(Span(stage, 0),)),))
        return patience(trial, explained=True, slow_lookups=0, starting=180)

    assert (allowed("store"), allowed("barrier")) == (5, 20)


@pytest.mark.parametrize(
    ("system", "verdict", "code"),
    [("windows", "blocked", "backend-unavailable"), ("linux", "fixed", "gpu-error")],
)
def test_cuda_tensors_are_tried_over_gloo(system, verdict, code):
    """On Windows, the release of these machines has a known fault."""
    facts = {"system": system, "preferences": Preferences("gloo")}
    steps, evidence = climb(lambda _: True, **facts)
    assert steps == [("planned", "", "passed"), ("gloo-cuda", "", "passed")]
    assert "gloo on the CPU and the GPU" in report(evidence).summary
    concluded = report(climb(lambda order: "It crashed.", **facts)[1])
    assert (concluded.verdict, concluded.findings[0].code) == (verdict, code)
    assert concluded.validated


@pytest.mark.parametrize("stage", ["start", "store", "init", "barrier"])
def test_the_gpu_is_not_blamed_before_the_ranks_have_met(stage):
    _, evidence = climb(lambda _: False, stage, system="windows")
    concluded = report(evidence)
    assert "GPUs until" not in concluded.summary and found(evidence) == [
        ("unexplained-failure", None)
    ]
    assert not concluded.findings[0].fix.commands


@pytest.mark.parametrize(("nccl", "tried"), [("2.21.5", 1), ("2.28.9", 2)])
def test_wsl2s_cuda_failure_999_is_about_device_memory(nccl, tried):
    error = "include/alloc.h:102 NCCL WARN Cuda failure 999 'unknown error'"
    torch = replace(CUDA, nccl=nccl, gpus=(H100,))
    steps, evidence = climb(nccl_needs(("NCCL_CUMEM_ENABLE", error)), torch=torch)
    assert remedies(steps) == ["NCCL_CUMEM_HOST_ENABLE", "NCCL_CUMEM_ENABLE"][-tried:]
    assert found(evidence)[0][0] == "nccl-cumem-broken"


def test_a_failing_gloo_does_not_stop_nccl():
    steps, evidence = climb(lambda order: order.backend == "nccl")
    assert steps[-1] == ("planned", "", "passed")
    assert (found(evidence), len(found(evidence, "warning"))) == ([], 1)
