"""Pairs of DGX Sparks, whose ports are read from made-up sysfs trees. tests/lab has real NCCL."""

import asyncio
import random
import tempfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.core.builders import adapter, found, planned, probed, report
from tests.core.diagnosis.test_gpus import CUDA, H100, gpu_machine
from tests.lab.stand_in.rdma import HALVES, OTHER_SOCKET, Port, write_tree
from unhang.core.backends.rdma import selected_ports
from unhang.core.checkup.stages.trials import TrialRunner
from unhang.core.checkup.state_store import StateStore
from unhang.core.machine.rdma import rdma_ports
from unhang.core.model.operations import RunRanks
from unhang.core.model.trial import Lane, Span

BOTH = "=roceP2p1s0f0:1,rocep1s0f0:1"
RETRIES = "NCCL WARN NET/IB : Got completion from peer 192.168.100.2<4> with error 12, opcode 0"


def spark(index, *, stray=False, subnets=(100, 101), gid=3, mtu=1500, device_files=True, **facts):
    ports = [
        Port(*half, subnet and f"192.168.{subnet}.{index + 1}{n}", gid_index=gid)
        for n, (half, subnet) in enumerate(zip(HALVES, subnets, strict=True))
    ]
    ports += [Port(*OTHER_SOCKET[0], f"10.6{index}.0.1" if stray else None, active=stray)]
    adapters = [
        adapter(p.adapter, *[f"{p.address}/24"] * bool(p.address), up=p.active, speed_mbps=200000)
        for p in ports
    ]
    adapters = [replace(a, mtu=mtu) for a in adapters]
    with tempfile.TemporaryDirectory() as root:
        write_tree(Path(root), ports, device_files=device_files)
        return gpu_machine(index, *adapters, rdma=rdma_ports(adapters, Path(root)), **facts)


class ModelOfNccl(TrialRunner):
    """Its choice of ports, and what comes of that."""

    broken = ()

    def _choice(self, index, order):
        machine = self._store.evidence.machines[index]
        given = (
            order.ranks[0] if isinstance(order, RunRanks) else planned(self._store.evidence, index)
        )
        variables = {**machine.nccl_files, **{name: v for name, v in given.items() if v}}
        off = variables.get("NCCL_IB_DISABLE") == "1" or variables.get("NCCL_NET") == "Socket"
        ports = selected_ports(machine, variables.get("NCCL_IB_HCA", ""))
        ports = [port for port in ports if port.can_open and not off]
        gid = variables.get("NCCL_IB_GID_INDEX", "-1")
        fails = any(p.device in self.broken or gid not in ("-1", str(p.gid_index)) for p in ports)
        return tuple(port.device for port in ports), fails

    async def _run(self, trial, orders, master, **_):
        ports, fails = zip(*(self._choice(*item) for item in orders.items()), strict=True)
        fails = trial.rung in (None, "nccl") and (any(fails) or any(ports) != all(ports))
        state, error = ("failed", f"{RETRIES} hca {self.broken[0]}") if fails else ("passed", "")
        lane = Lane(0, 0, 0, state, (Span("barrier", 0, 1),), error)
        lane = replace(lane, mbps=None if fails else 90000 * min(2, *map(len, ports)) or 15000)
        lanes = tuple(
            replace(lane, machine=n, network="IB" if own else "Socket", devices=own or ("eth0",))
            for n, own in enumerate(ports)
        )
        self._store.record_trial(replace(trial, state=state, lanes=lanes))


def checked(*machines, broken=()):
    store = StateStore(lambda _: None)
    store.replace_evidence(probed(*machines))
    runner = ModelOfNccl(store, [])
    runner.broken = (*broken, "rocep1s0f1")
    asyncio.run(runner.as_is())
    asyncio.run(runner.plan())
    return store.evidence


def test_a_healthy_pair_has_no_finding_and_is_told_its_transport():
    concluded = report(evidence := checked(spark(0), spark(1, gid=5)))
    assert (concluded.verdict, found(evidence, "warning")) == ("works", [])
    assert concluded.summary.endswith(
        "NCCL used RDMA over roceP2p1s0f0 and rocep1s0f0, and an all-reduce carried 180 Gbit/s. "
        "The link is rated 200 Gbit/s."
    )
    assert not [name for name in planned(evidence, 0) if "_IB_" in name]


@pytest.mark.parametrize(
    ("beta", "code", "cure"),
    [
        ({"stray": True}, "rdma-port-stray", ("NCCL_IB_HCA", BOTH)),
        ({"env": {"NCCL_IB_GID_INDEX": "5"}}, "rdma-gid-stale", ("NCCL_IB_GID_INDEX", None)),
        ({"nccl_files": {"NCCL_IB_GID_INDEX": "1"}}, "rdma-gid-stale", ("NCCL_IB_GID_INDEX", "-1")),
        (
            {"env": {"NCCL_IB_GID_INDEX": "0"}, "torch": replace(CUDA, nccl="", gpus=(H100,))},
            "rdma-gid-stale",
            ("NCCL_IB_GID_INDEX", None),
        ),
    ],
)
def test_rdma_is_cured_and_not_given_up(beta, code, cure):
    evidence = checked(spark(0), spark(1, **beta))
    assert (report(evidence).verdict, found(evidence)) == ("fixed", [(code, "beta")])
    assert cure in planned(evidence, 1).items() and evidence.trials[-1].mbps == 180000


def test_an_old_nccl_is_given_the_right_gid_index():
    old = {"torch": replace(CUDA, nccl="2.20.5", gpus=(H100,)), "env": {"NCCL_IB_GID_INDEX": "3"}}
    evidence = checked(spark(0, **old), spark(1, gid=5, **old))
    assert [planned(evidence, n)["NCCL_IB_GID_INDEX"] for n in (0, 1)] == ["3", "5"]


@pytest.mark.parametrize(
    ("both", "beta", "expected"),
    [
        ({"subnets": (100, 100)}, {}, [("rdma-shared-subnet", n) for n in ("alpha", "beta")]),
        ({"subnets": (100, None)}, {}, [("rdma-port-stray", n) for n in ("alpha", "beta")]),
        ({}, {"mtu": 9000}, [("mtu-mismatch", "alpha")] * 2),
        ({}, {"memlock_kb": 8192}, [("memlock-too-low", "beta")]),
        ({}, {"env": {"NCCL_IB_HCA": "rocep1s0f0"}}, [("rdma-unused", "beta")]),
    ],
)
def test_each_flaw_is_named_though_the_job_runs(both, beta, expected):
    evidence = checked(spark(0, **both), spark(1, **both, **beta))
    assert (report(evidence).verdict, found(evidence, "warning")) == ("works", expected)


def test_one_port_and_then_tcp_are_the_last_remedies():
    def remedies(evidence):
        return [trial.remedies for trial in evidence.trials if trial.remedies]

    evidence = checked(spark(0), spark(1), broken=["rocep1s0f0"])
    assert remedies(evidence) == [("NCCL_IB_HCA",)]
    evidence = checked(spark(0), spark(1), broken=[device for device, _ in HALVES])
    *cures, last = remedies(evidence)
    assert (len(cures), last) == (3, ("NCCL_IB_DISABLE",))
    cost = "The job uses TCP instead of its RDMA link of 200 Gbit/s, and carried 15 Gbit/s."
    assert report(evidence).verdict == "fixed" and cost in report(evidence).summary


def test_a_card_that_could_do_rdma_on_one_machine_alone_is_no_fault():
    evidence = checked(spark(0, device_files=False), gpu_machine(1))
    assert not [f for f in report(evidence).findings if "rdma" in f.code]


VARIABLES = {
    "NCCL_IB_DISABLE": "01",
    "NCCL_NET": ["Socket"],
    "NCCL_IB_HCA": ["mlx5", "rocep1", "=rocep1s0f0:1", "^rocep1s0f1", BOTH],
    "NCCL_IB_GID_INDEX": "135",
}
FACTS = {
    "stray": [True],
    "subnets": [(100, 100), (100, None), (None, None), (102, 103)],
    "gid": [5],
    "device_files": [False],
    "enclosure": ["container"],
}


def some_of(table, chance, share):
    return {
        name: chance.choice(values) for name, values in table.items() if chance.random() < share
    }


@pytest.mark.parametrize(
    "seed", [n if n < 12 else pytest.param(n, marks=pytest.mark.long) for n in range(150)]
)
def test_no_pair_ends_on_a_slower_path_without_being_told(seed):
    chance = random.Random(seed)
    machines = [
        spark(
            n,
            env=some_of(VARIABLES, chance, 0.2),
            nccl_files=some_of(VARIABLES, chance, 0.07),
            **some_of(FACTS, chance, 0.2),
        )
        for n in (0, 1)
    ]
    evidence = checked(*machines, broken=[name for name, _ in HALVES if chance.random() < 0.15])
    concluded = report(evidence)
    assert concluded.verdict in ("works", "fixed")
    passed = [t for t in evidence.trials if not t.rung and t.state == "passed"]
    if any(trial.networks == {"Socket"} for trial in passed):
        assert "of its RDMA link of 200 Gbit/s" in concluded.summary
    elif any(trial.mbps < 180000 for trial in passed):
        told = {finding.code for finding in concluded.findings if finding.severity != "info"}
        assert any(code.startswith(("rdma-", "nccl-ib")) for code in told)
    assert passed[-1].mbps >= passed[0].mbps
