"""The GPU is as an H100's driver and torch 2.11 describe it."""

from subprocess import CompletedProcess

import pytest
from msgspec.structs import replace

from tests.core.builders import (
    DOCKER,
    TORCH,
    adapter,
    found,
    machine,
    planned,
    probed,
    report,
    with_trial,
)
from unhang.core.backends import gpus, nccl
from unhang.core.base.errors import BadInput
from unhang.core.machine import gpus as machine_gpus
from unhang.core.model.machine import Gpu, NcclPick, Preferences, Torch
from unhang.core.model.plan import Choices
from unhang.core.plan.choices import edit

H100 = Gpu("NVIDIA H100 80GB HBM3", "GPU-6bddb042-fc30-5c7f-bcf1-6b09577e0451", "sm_90")
OLD = Gpu("NVIDIA GeForce GT 710", "GPU-0a1b", "sm_35")
BUILT_FOR = ("sm_75", "sm_80", "sm_90")
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"
CUDA = Torch("2.11.0+cu130", backends=("gloo", "nccl"), libuv=True, cuda="13.0", nccl="2.28.9")
NCCL = Preferences(backend="nccl")


def gpu_machine(index, *adapters, gpus=1, env=None, **fields):
    fields.setdefault("torch", replace(CUDA, gpus=(H100,) * gpus))
    env = {"RANK": None, "WORLD_SIZE": None, **(env or {})}
    cards = (H100,) * fields.pop("cards", gpus)
    return machine(index, *adapters, env=env, gpus=cards, gpu_driver="580.178.04", **fields)


def with_torch(index, env=None, cards=1, **changes):
    return gpu_machine(index, env=env, cards=cards, torch=replace(CUDA, **changes))


def test_nccl_is_planned_with_a_rank_for_each_gpu():
    evidence = probed(gpu_machine(0, DOCKER, gpus=4), gpu_machine(1, DOCKER, gpus=2))
    plan = report(evidence).plan
    assert (plan.backend, found(evidence), found(evidence, "warning")) == ("nccl", [], [])
    assert [(node.first_rank, node.procs) for node in plan.nodes] == [(0, 4), (4, 2)]
    assert (
        planned(evidence, 1).items()
        >= {
            "NCCL_SOCKET_IFNAME": "=eth0",
            "NCCL_SOCKET_FAMILY": "AF_INET",
            "GLOO_SOCKET_IFNAME": "eth0",
            "WORLD_SIZE": "6",
        }.items()
    )


FAULTS = {
    "torch-cpu-build": gpu_machine(1, torch=replace(TORCH, version="2.11.0+cpu")),
    "nccl-version-mismatch": with_torch(1, nccl="2.27.5", nccl_built="2.28.9", gpus=(H100,)),
    "gpu-driver": gpu_machine(1, gpus=0, gpu_driver_error=MISMATCH),
    "gpu-unsupported": with_torch(1, gpus=(OLD,), architectures=BUILT_FOR),
    "gpu-missing": with_torch(1, {"CUDA_VISIBLE_DEVICES": ""}, all_gpus=(H100,)),
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_gpu_fault_blocks_the_job_and_gloo_is_offered(code):
    alpha = with_torch(0, {"MASTER_PORT": "29501"}, nccl_built="2.28.9", gpus=(H100,))
    evidence = with_trial(probed(alpha, FAULTS[code]), "as-is", "failed")
    concluded = report(with_trial(evidence, "planned", "passed"))
    assert found(evidence) == [(code, "beta"), ("master-port-mismatch", "beta")]
    assert (concluded.verdict, concluded.validated) == ("blocked", "launch.sh")
    assert concluded.plan.backend == "gloo"
    assert "gloo on the CPU, using /opt/train/bin/python" in concluded.summary


@pytest.mark.parametrize("code", FAULTS)
def test_no_gpu_fault_blocks_a_job_on_gloo(code):
    evidence = probed(gpu_machine(0, preferences=Preferences("gloo")), FAULTS[code])
    assert report(with_trial(evidence, "as-is", "passed")).verdict == "works"


def test_a_saved_pass_with_gloo_says_nothing_about_nccl():
    evidence = with_trial(probed(gpu_machine(0), FAULTS["torch-cpu-build"]), "as-is", "passed")
    saved = replace(evidence, trials=(replace(evidence.trials[0], backend="gloo"),))
    assert report(saved).verdict == "blocked"


def test_a_job_that_trained_outweighs_a_failing_nvidia_smi():
    evidence = probed(gpu_machine(0), gpu_machine(1, gpu_driver_error=MISMATCH))
    assert MISMATCH in report(evidence).findings[0].summary
    trained = with_trial(evidence, "as-is", "passed")
    assert (report(trained).verdict, report(trained).plan.backend) == ("works", "nccl")
    assert found(trained, "warning") == [("gpu-driver", "beta")]


def test_a_gpu_beside_a_machine_with_none_is_a_warning():
    evidence = probed(gpu_machine(0), gpu_machine(1, gpus=0))
    assert found(evidence, "warning") == [("gpu-unused", "alpha")]
    assert report(with_trial(evidence, "as-is", "passed")).verdict == "works"
    blind = replace(CUDA, cuda_error="RuntimeError: Found no NVIDIA driver")
    assert report(probed(machine(0, torch=blind), machine(1, torch=blind))).findings == ()
    asked = probed(gpu_machine(0, preferences=NCCL), machine(1, torch=blind))
    assert found(asked) == [("gpu-missing", "beta")]


def test_one_machine_with_one_gpu_is_tested_with_nccl():
    plan = report(probed(gpu_machine(0))).plan
    assert (plan.backend, plan.world_size) == ("nccl", 1)


def fix_for(*machines):
    return report(probed(*machines)).findings[0].fix


def test_a_variable_is_blamed_only_if_it_hides_the_gpu():
    too_old = "RuntimeError: The NVIDIA driver on your system is too old"
    innocent = with_torch(1, {"CUDA_VISIBLE_DEVICES": "0"}, cuda_error=too_old)
    assert "Update the driver" in fix_for(gpu_machine(0), innocent).summary
    guilty = with_torch(1, {"CUDA_VISIBLE_DEVICES": "1"}, all_gpus=(H100,))
    assert fix_for(gpu_machine(0), guilty).commands == ("unset CUDA_VISIBLE_DEVICES",)


def test_hidden_gpus_are_named_and_showing_them_adds_ranks():
    beta = with_torch(1, {"CUDA_VISIBLE_DEVICES": "1"}, 3, gpus=(H100,), all_gpus=(H100,) * 3)
    evidence = probed(gpu_machine(0), beta)
    assert ("gpu-unused", "beta") in found(evidence, "info")
    wants_two = replace(beta, preferences=Preferences(procs=2))
    assert fix_for(gpu_machine(0), wants_two).commands == ("unset CUDA_VISIBLE_DEVICES",)

    def edited(text):
        choices = edit(evidence, report(evidence).plan, Choices(), 1, "CUDA_VISIBLE_DEVICES", text)
        return planned(replace(evidence, choices=choices), 0)["WORLD_SIZE"]

    assert [edited(text) for text in ("2", "0,2", "", "0,7,1")] == ["2", "3", "4", "2"]
    with pytest.raises(BadInput, match="leaves no GPU"):
        edited("3")


def test_an_old_card_for_the_screen_can_be_hidden():
    beta = with_torch(1, cards=2, gpus=(OLD, H100), architectures=BUILT_FOR)
    assert fix_for(gpu_machine(0), beta).commands == ("export CUDA_VISIBLE_DEVICES=1",)
    chosen = Choices(variables={1: {"CUDA_VISIBLE_DEVICES": "GPU-6bdd"}})
    plan = report(probed(gpu_machine(0), beta, choices=chosen)).plan
    assert (plan.backend, plan.world_size) == ("nccl", 2)


@pytest.mark.parametrize(
    ("card", "built", "runs"),
    [
        ("sm_89", "sm_80 sm_90", True),
        ("sm_120", "sm_86 sm_90a sm_100", False),
        ("sm_120", "sm_90 compute_90", True),
        ("sm_61", "sm_70 compute_70", False),
        ("sm_80", "sm_86", False),
        ("gfx1031", "gfx1030 gfx90a", False),
        ("sm_35", "", True),
    ],
)
def test_which_kernels_run_on_a_card(card, built, runs):
    torch = Torch(architectures=tuple(built.split()))
    assert gpus.has_kernels(torch, Gpu("", "", card)) == runs


def test_rocm_builds_have_gpus_too():
    rocm = {"version": "2.11.0+rocm7.0", "cuda": "", "hip": "7.0", "cards": 0}
    radeon = (Gpu("AMD Radeon RX 7900 XTX", "", "gfx1100"),)
    alpha = with_torch(0, gpus=radeon, **rocm)
    assert report(probed(alpha, with_torch(1, gpus=radeon, **rocm))).plan.backend == "nccl"
    hidden = with_torch(1, {"HIP_VISIBLE_DEVICES": "1"}, all_gpus=radeon, **rocm)
    assert fix_for(alpha, hidden).commands == ("unset HIP_VISIBLE_DEVICES",)
    assert found(probed(alpha, gpu_machine(1))) == [("nccl-version-mismatch", None)]
    checks = report(probed(alpha, with_torch(1, **rocm))).checks
    assert [c.state for c in checks if c.name == "AMD GPUs"] == ["not-checked"]


def test_a_fix_that_installs_torch_keeps_its_build():
    wanted = "install torch==2.11.0+cu130 --index-url https://download.pytorch.org/whl/cu130"
    older = with_torch(1, version="2.10.0+cu126", gpus=(H100,))
    for beta in older, FAULTS["torch-cpu-build"], gpu_machine(1, torch=Torch(error="gone")):
        assert fix_for(gpu_machine(0), beta).commands[0].endswith(wanted)
    assert fix_for(gpu_machine(0), older).undo[0].endswith("/whl/cu126")
    odd = with_torch(0, version="2.11.0+cu130/../x", cuda="-e .", gpus=(H100,))
    assert "/x" not in fix_for(odd, older).commands[0]


def test_more_ranks_than_gpus():
    evidence = probed(gpu_machine(0), gpu_machine(1, preferences=Preferences(procs=2)))
    assert found(evidence) == [("gpu-shared", "beta")]
    assert report(evidence).plan.world_size == 2


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        (None, ["eth0", "br-5f", "eth01"]),
        ("eth0", ["eth0", "eth01"]),
        ("=eth0", ["eth0"]),
        ("^lo,eth", ["br-5f", "docker0"]),
        ("^=lo,eth0,docker0", ["br-5f", "eth01"]),
        ("ETH0", []),
    ],
)
def test_what_nccl_matches(pattern, names):
    others = adapter("br-5f", "172.18.0.1/16"), adapter("eth01", "10.0.0.1/24"), DOCKER
    subject = gpu_machine(0, *others, env={"NCCL_SOCKET_IFNAME": pattern})
    assert [endpoint.interface for endpoint in nccl.NCCL.endpoints(subject)] == names


def test_older_nccl_also_matches_an_idle_libvirt_bridge():
    bridge = adapter("virbr0", "192.168.122.1/24", kind="virtual", up=False)
    old = replace(CUDA, nccl="2.21.5", gpus=(H100,))
    assert len(nccl.NCCL.endpoints(gpu_machine(0, bridge))) == 1
    assert len(nccl.NCCL.endpoints(gpu_machine(0, bridge, torch=old))) == 2


def test_nccls_own_choice_lands_on_an_adapter_that_leads_nowhere():
    idle = adapter("ib0", "10.55.0.2/24")
    assert found(probed(gpu_machine(0), gpu_machine(1, idle))) == [
        ("interface-unreachable", "beta")
    ]
    pinned = gpu_machine(1, idle, nccl_files={"NCCL_SOCKET_IFNAME": "eth"})
    assert found(probed(gpu_machine(0), pinned)) == []


def test_a_name_from_nccl_conf_that_matches_nothing():
    evidence = probed(gpu_machine(0), gpu_machine(1, nccl_files={"NCCL_SOCKET_IFNAME": "enp"}))
    assert found(evidence) == [("interface-missing", "beta")]
    assert "nccl.conf" in report(evidence).findings[0].summary


def test_nccl_needs_both_directions():
    evidence = probed(
        gpu_machine(0), gpu_machine(1), outcome=lambda d: "dropped" if d.target == 1 else "open"
    )
    assert found(evidence) == [("data-ports-blocked", "beta")]
    assert report(evidence).plan.backend == "gloo"


def test_the_library_overrules_the_model():
    idle = adapter("eth1", "10.55.0.2/24")
    torch = replace(CUDA, gpus=(H100,), nccl_pick=NcclPick("eth1", "10.55.0.2"))
    evidence = probed(gpu_machine(0), gpu_machine(1, idle, torch=torch))
    assert found(evidence) == [("interface-unreachable", "beta")]
    assert "listened on 10.55.0.2" in report(evidence).findings[0].evidence[0]


def test_an_alias_is_selected_by_excluding_the_others():
    alias = adapter("eth0:1", "10.0.0.1/24")
    subject = gpu_machine(0, alias, DOCKER)
    pattern = nccl.NCCL.selector(subject, nccl.Endpoint("eth0:1", "10.0.0.1"))
    assert pattern == "^=lo,eth0,docker0"


def test_a_setting_from_a_file_is_overridden_since_it_cannot_be_unset():
    evidence = probed(gpu_machine(0), gpu_machine(1, nccl_files={"NCCL_NET": "IB"}))
    assert [planned(evidence, n)["NCCL_NET"] for n in (0, 1)] == ["Socket"] * 2
    with pytest.raises(BadInput, match="clearing it has no effect"):
        edit(evidence, report(evidence).plan, Choices(), 1, "NCCL_NET", "")


def failed_beside_a_bridge(kind, **how):
    bridge = adapter("br-5f", "172.18.0.1/16", kind="virtual")
    evidence = probed(gpu_machine(0, bridge), gpu_machine(1))
    assert found(evidence, "warning") == [("interface-unreachable", "alpha")]
    return found(with_trial(evidence, kind, "failed", **how))


def test_an_idle_bridge_is_blamed_only_where_it_could_be_the_cause():
    unknown = [("unexplained-failure", None)]
    assert failed_beside_a_bridge("as-is", stage="barrier") == [("interface-unreachable", "alpha")]
    assert failed_beside_a_bridge("as-is", stage="store") == unknown
    assert failed_beside_a_bridge("as-is", stage="start") == unknown
    assert failed_beside_a_bridge("rung", stage="barrier", rung="nccl-local") == unknown
    assert failed_beside_a_bridge("rung", stage="barrier", rung="nccl") == unknown


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ("RuntimeError: CUDA error: out of memory", "gpu-out-of-memory"),
        ("Error while creating shared memory segment /dev/shm/nccl-a1", "shared-memory-full"),
    ],
)
def test_a_known_error_is_the_cause_and_not_the_bridge(error, code):
    assert failed_beside_a_bridge("as-is", stage="barrier", error=error) == [(code, "beta")]


def test_old_patch_releases_of_nccl_are_left_to_the_tests():
    evidence = probed(*(with_torch(n, nccl=f"2.18.{1 + 5 * n}", gpus=(H100,)) for n in (0, 1)))
    assert (found(evidence), report(evidence).plan.backend) == ([], "nccl")
    assert report(with_trial(evidence, "as-is", "passed")).verdict == "works"
    assert found(with_trial(evidence, "as-is", "failed"))[0][0] == "nccl-version-mismatch"


@pytest.mark.parametrize(
    ("makers", "said", "off"),
    [
        (("0x8086", "0x10de"), "NVIDIA-SMI has failed", True),
        (("0x8086", "0x10de"), MISMATCH, False),
        (("0x1a03", "0x10de"), "NVIDIA-SMI has failed", False),
    ],
)
def test_a_card_beside_integrated_graphics_may_be_off(monkeypatch, tmp_path, makers, said, off):
    for maker in makers:
        (device := tmp_path / "bus/pci/devices" / maker).mkdir(parents=True)
        (device / "vendor").write_text(f"{maker}\n")
        (device / "class").write_text("0x030000\n")
    monkeypatch.setattr(machine_gpus, "_SYSFS", tmp_path)
    monkeypatch.setattr(machine_gpus, "capture", lambda *_: CompletedProcess([], 9, said, ""))
    monkeypatch.setattr("psutil.sensors_battery", lambda: None)
    driver = machine_gpus.read_driver()
    beta = gpu_machine(1, gpus=0, gpu_driver_error=driver.error, gpu_may_be_off=driver.may_be_off)
    assert ("hybrid mode" in fix_for(gpu_machine(0), beta).summary) == off
