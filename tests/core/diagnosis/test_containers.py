import shlex

import pytest
from msgspec.structs import replace

from tests.core.builders import found, machine, probed, report
from tests.core.diagnosis.test_gpus import CUDA, gpu_machine
from unhang.core.model.container import Container
from unhang.core.model.evidence import Evidence
from unhang.core.model.machine import RdmaPort
from unhang.core.systems import linux

GOOD = Container(
    "docker",
    "trainer",
    "nvcr.io/nvidia/pytorch:25.09-py3",
    layers="0a1b",
    shared_memory_mb=8192,
    options=("--network=host", "--volume=/home/me/my project:/project"),
    command=("sleep", "infinity"),
)
ROCE = {"rdma": (RdmaPort("rocep1s0f0:1"),)}
NO_DEVICE = {"rdma": (RdmaPort("rocep1s0f0:1", can_open=False),)}


def pair(make=machine, changes=None, **fields):
    second = make(1, container=replace(GOOD, **(changes or {})), **fields)
    return probed(make(0, container=GOOD), second)


def about_containers(evidence):
    findings = report(evidence).findings
    return [(f.code, f.severity) for f in findings if f.code.startswith("container-")]


@pytest.mark.parametrize(
    "evidence",
    [
        pair(),
        pair(gpu_machine, **ROCE),
        pair(gpu_machine, memlock_kb=64),  # which only RDMA needs
        pair(gpu_machine, env={"NCCL_IB_DISABLE": "1"}, **NO_DEVICE),
        pair(changes={"missing_gpus": "amd", "shared_memory_mb": None}, memlock_kb=64, **ROCE),
        pair(changes={"image": "the-same:under-another-name"}),
        probed(gpu_machine(0), gpu_machine(1, **NO_DEVICE)),
    ],
)
def test_a_container_that_has_what_its_job_needs(evidence):
    assert about_containers(evidence) == []


def test_one_command_cures_all_that_a_container_lacks():
    options = ("--network=bridge", "--ulimit=memlock=65536:65536", GOOD.options[1])
    changes = {"own_network": True, "network": "bridge", "options": options}
    changes |= {"shared_memory_mb": 64, "missing_gpus": "nvidia"}
    evidence = pair(gpu_machine, changes, torch=CUDA, memlock_kb=64, **NO_DEVICE)
    assert found(evidence) == [("container-network", "beta"), ("container-no-gpus", "beta")]
    warnings = [code for code, severity in about_containers(evidence) if severity == "warning"]
    assert warnings == ["container-shm-small", "container-no-rdma", "container-memlock-low"]
    concluded = report(evidence)
    assert (concluded.verdict, concluded.plan) == ("blocked", None)
    [command] = [c for f in concluded.findings if "container" in f.code for c in f.fix.commands]
    assert shlex.split(command) == [
        *("docker", "run", "--detach", "--name=trainer-fixed", "--network=host", "--gpus=all"),
        *("--shm-size=8g", "--device=/dev/infiniband", "--ulimit=memlock=-1:-1"),
        *("--cap-add=IPC_LOCK", GOOD.options[1], GOOD.image, "sleep", "infinity"),
    ]


def test_no_command_is_given_to_an_engine_that_has_no_way_out():
    changes = {"own_network": True, "enclosed_engine": True, "shared_memory_mb": 64}
    network, memory = report(pair(changes=changes)).findings
    assert "Docker Desktop" in network.fix.summary
    assert network.fix.commands == memory.fix.commands == ()


def test_one_machine_trains_on_a_bridge():
    alone = Evidence((machine(0, world=1, container=replace(GOOD, own_network=True)),))
    assert about_containers(alone) == [("container-network", "warning")]


def test_images_of_one_name_can_differ():
    [finding] = report(pair(changes={"layers": "ffff"})).findings
    assert finding.code == "container-images-differ" and "same name" in finding.summary


def test_torch_is_installed_in_the_container():
    evidence = pair(torch=replace(CUDA, version="2.1.0"))
    commands = [command for f in report(evidence).findings for command in f.fix.commands]
    assert commands and all(command.startswith("docker exec trainer ") for command in commands)


@pytest.mark.parametrize("enclosure", ["container-nat", "docker-desktop"])
def test_a_copy_of_the_machines_address_is_nat_and_no_firewall(enclosure):
    machines = machine(0, enclosure=enclosure), machine(1)
    evidence = probed(*machines, outcome=lambda probe: "refused" if probe.target == 0 else "open")
    assert found(evidence) == [("nat", "alpha")]
    assert report(probed(*machines)).findings == ()


@pytest.mark.parametrize(
    ("release", "name_server", "enclosure"),
    [
        ("6.10.14-linuxkit", "192.168.65.7", "docker-desktop"),
        ("6.6.87.2-microsoft-standard-wsl2", "192.168.65.7", "docker-desktop"),
        ("6.6.87.2-microsoft-standard-wsl2", "10.255.255.254", "container-wsl2"),
        ("6.8.0-45-generic", "192.168.65.1", "container"),
    ],
)
def test_what_is_below_a_container(monkeypatch, release, name_server, enclosure):
    files = {"/etc/resolv.conf": f"nameserver {name_server}\n"}
    monkeypatch.setattr(linux, "read_or_nothing", lambda path: files.get(str(path), ""))
    assert linux._container(release) == enclosure
