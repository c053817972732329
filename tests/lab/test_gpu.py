"""Checkups with NCCL: on the stand-in GPU, and under `-m gpu` on a real one that hosts share."""

import json
import os
import shutil

import pytest

from tests.conftest import cannot_run
from tests.lab import nccl
from tests.lab.hosts import SYSTEM_PATH, plain_torch_trains
from tests.lab.rows import assert_script_trains, checkup, finding, findings, idle_adapters
from tests.lab.stand_in import OLD_CARD, RADEON, RTX, fault, fit
from tests.lab.stand_in.rdma import Port, plug_in
from tests.lab.wizard import Wizard

long = pytest.mark.long
NCCL_PATIENCE = 10
SHM = "misc/shmutils.cc:72 NCCL WARN Error while creating shared memory segment /dev/shm/nccl-Qm"
NVLS = "transport/nvls.cc:254 NCCL WARN Cuda failure 1 'invalid argument'"
ROCE = "transport/net_ib.cc:839 NCCL WARN NET/IB : Got completion from peer with error 12"


def steps(report):
    trials = report["evidence"]["trials"]
    return [(t["remedy"] or t["rung"] or t["kind"], t["state"]) for t in trials]


def settings(report, index):
    return {s["name"]: s["value"] for s in report["plan"]["nodes"][index]["settings"]}


@pytest.fixture
def pair(lab):
    """Two hosts with a GPU each, and only the master's address set."""
    hosts = [fit(host) for host in lab.pair()]
    for host in hosts:
        del host.env["RANK"], host.env["WORLD_SIZE"]
    return hosts


@pytest.fixture(
    params=[pytest.param("stand-in", marks=long), pytest.param("real", marks=pytest.mark.gpu)]
)
def hosts(lab, request):
    if request.param == "stand-in":
        return [fit(host) for host in lab.pair()]
    if not (smi := shutil.which("nvidia-smi")):
        cannot_run("there is no NVIDIA driver")
    hosts = lab.pair()
    for host in hosts:
        host.env.update(
            NCCL_HOSTID=host.name,
            CUDA_VISIBLE_DEVICES="0",
            TRAIN_BACKEND="nccl",
            PATH=f"{os.path.dirname(smi)}:{SYSTEM_PATH}",
            LD_LIBRARY_PATH=os.environ.get("LD_LIBRARY_PATH", ""),
        )
    return hosts


def test_a_healthy_pair_climbs_the_ladder(hosts):
    idle_adapters(*hosts)
    report, _ = checkup(*hosts)
    assert (report["verdict"], findings(report), findings(report, "warning")) == ("works", [], [])
    assert "NCCL on the GPU" in report["summary"]
    names = ("as-is", "cuda", "nccl-local", "gloo", "nccl", "planned")
    assert steps(report) == [(name, "passed") for name in names]
    assert "eth0:192.168.77.20" in " ".join(report["evidence"]["trials"][-1]["lanes"][1]["notes"])
    assert_script_trains(*hosts)
    for host in hosts:
        host.assert_nothing_left()


def own_choice_is_idle(alpha, beta):
    alpha.idle_adapter("ib0", "10.55.0.1/24")


def name_in_nccl_conf_has_a_windows_line_ending(alpha, beta):
    (beta.home / "nccl.conf").write_bytes(b"NCCL_SOCKET_IFNAME=eth0\r\n")
    beta.env["NCCL_CONF_FILE"] = str(beta.home / "nccl.conf")


def families_differ(alpha, beta):
    alpha.add_address("eth0", "fd77::10/64")
    beta.add_address("eth0", "fd77::20/64")
    beta.env["NCCL_SOCKET_FAMILY"] = "AF_INET6"


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        (own_choice_is_idle, ("interface-unreachable", "alpha")),
        (name_in_nccl_conf_has_a_windows_line_ending, ("interface-missing", "beta")),
        (families_differ, ("address-family-mismatch", "beta")),
    ],
)
def test_nccl_on_the_wrong_adapter(hosts, mistake, expected):
    mistake(*hosts)
    assert not plain_torch_trains(*hosts, patience=NCCL_PATIENCE)
    report, _ = checkup(*hosts)
    assert (report["verdict"], findings(report)) == ("fixed", [expected])
    assert_script_trains(*hosts)


def test_a_prefix_that_also_matches_an_idle_adapter(hosts):
    """Whether NCCL sends data over the second match depends on its view of the hardware."""
    hosts[0].idle_adapter("eth0-vm", "10.55.0.1/24")
    hosts[0].env["NCCL_SOCKET_IFNAME"] = "eth0"
    trains = plain_torch_trains(*hosts, patience=NCCL_PATIENCE)
    report, _ = checkup(*hosts)
    assert report["verdict"] == ("works" if trains else "fixed")
    assert findings(report, "warning" if trains else "error") == [
        ("interface-unreachable", "alpha")
    ]


def test_the_firewall_that_gloo_never_meets_stops_nccl(hosts):
    hosts[1].firewall()
    report, _ = checkup(*hosts)
    assert (report["verdict"], findings(report)) == ("blocked", [("data-ports-blocked", "beta")])
    assert (report["plan"]["backend"], report["validated"]) == ("gloo", "launch.sh")
    report, _ = checkup(*hosts, flags=["--fix"])
    assert (report["verdict"], report["plan"]["backend"]) == ("fixed", "nccl")


def test_two_ranks_on_one_gpu(hosts):
    report = hosts[0].unhang("check", "--procs", 2, "--json").wait().report
    assert (report["verdict"], findings(report)) == ("fixed", [("gpu-shared", "alpha")])
    hosts[0].assert_nothing_left()


@long
def test_a_fault_inside_one_machine_gets_its_remedy_and_no_bridge_is_blamed(pair):
    alpha, beta = pair
    fit(alpha, [RTX, RTX], faults=[fault(SHM, unless=("NCCL_SHM_DISABLE", "1"))])
    alpha.idle_adapter("br-5f", "172.18.0.1/16")
    alpha.sh("mount -o remount,size=64m /dev/shm")
    alpha.sh("ip link add spare type veth peer name far; ip link set spare master br-5f up")
    alpha.sh("ip link set far addrgenmode none up")
    report, _ = checkup(alpha, beta)
    assert (report["verdict"], findings(report)) == ("fixed", [("shared-memory-full", "alpha")])
    assert findings(report, "warning") == [("interface-unreachable", "alpha")]
    assert "/dev/shm on alpha has 6" in " ".join(report["findings"][0]["evidence"])
    assert steps(report)[2:4] == [("nccl-local", "failed"), ("NCCL_SHM_DISABLE", "passed")]
    assert [node["procs"] for node in report["plan"]["nodes"]] == [2, 1]
    assert "NCCL_SHM_DISABLE=1" in (alpha.home / "unhang-out" / "launch.sh").read_text()
    for host in pair:
        host.assert_nothing_left()


@long
def test_a_roce_fault_gets_each_machines_own_gid_index(pair):
    for host, index in zip(pair, ("3", "5"), strict=True):
        fit(host, faults=[fault(ROCE, unless=("NCCL_IB_GID_INDEX", index), between=True)])
        plug_in(host, [Port("mlx5_0", "eth0", host.address, gid_index=int(index))])
    report, _ = checkup(*pair)
    assert (report["verdict"], findings(report)[0][0]) == ("fixed", "nccl-ib-broken")
    assert [settings(report, n)["NCCL_IB_GID_INDEX"] for n in (0, 1)] == ["3", "5"]


@long
def test_a_hang_between_two_gpus_gets_its_remedy(pair):
    fit(pair[0], [RTX, RTX], faults=[fault(unless=("NCCL_P2P_DISABLE", "1"))])
    report = pair[0].unhang("check", "--json").wait(280).report
    assert (report["verdict"], findings(report)) == ("fixed", [("nccl-p2p-broken", None)])
    pair[0].assert_nothing_left()


@long
def test_a_cold_gpu_is_not_taken_for_a_hang(pair):
    """A rule expects this test to fail, so it gets the shorter patience."""
    fit(pair[1], cold=8, driver_error="Failed to initialize NVML: Unknown Error")
    report, _ = checkup(*pair)
    assert (report["verdict"], findings(report, "warning")) == ("works", [("gpu-driver", "beta")])


MISMATCH = {
    "driver_error": "Failed to initialize NVML: Driver/library version mismatch",
    "cuda_error": "Error 803: system has unsupported display driver / cuda driver combination",
}


@long
@pytest.mark.parametrize(
    ("code", "beta", "shown"),
    [
        ("gpu-driver", MISMATCH, "Driver/library version mismatch"),
        ("torch-cpu-build", {"build": "cpu"}, "+cu128"),
        ("gpu-unsupported", {"cards": [OLD_CARD]}, "sm_35"),
        ("gpu-out-of-memory", {"cards": [{**RTX, "used": 24500}]}, "24500 of 24564 MB"),
        ("gpu-missing", {"hide": "1"}, "unset CUDA_VISIBLE_DEVICES"),
        ("nccl-version-mismatch", {"release": nccl.OLD}, "NCCL 2.21.5"),
        ("nccl-nvls-broken", {"faults": [fault(NVLS)]}, "NCCL_NVLS_ENABLE=0"),
    ],
)
def test_a_gpu_fault_is_blocked_and_the_gloo_script_trains(pair, code, beta, shown):
    if hide := beta.get("hide"):
        pair[1].env["CUDA_VISIBLE_DEVICES"] = hide
    else:
        fit(pair[1], **beta)
    for report in checkup(*pair):
        assert (report["verdict"], [c for c, _ in findings(report)]) == ("blocked", [code])
        assert (report["plan"]["backend"], report["validated"]) == ("gloo", "launch.sh")
    assert shown in json.dumps(finding(report, code))
    for host in pair:
        host.env["TRAIN_BACKEND"] = "gloo"
    assert_script_trains(*pair)


@long
def test_the_wizard_offers_gloo_as_the_slower_way_when_the_loaded_libraries_differ(pair):
    alpha, beta = pair
    fit(beta, release=nccl.OLD)
    wizard = Wizard(alpha)
    wizard.press("Get a code")
    joiner = beta.unhang("join", wizard.code(), "--peer", alpha.address)
    wizard.expect(f"NCCL {nccl.CURRENT} on alpha and NCCL {nccl.OLD} on beta")
    wizard.press("Next", "Next", "Next", "Next", "Next")
    wizard.expect("(?s)Blocked.*only a slower way.*gloo on the CPU")
    wizard.press("Save and continue", "Finish")
    wizard.assert_ended()
    assert joiner.wait().returncode == 1
    assert "Verdict: blocked" in joiner.stdout and "launch.sh train.py" in joiner.stdout


@long
def test_showing_a_hidden_gpu_in_the_wizard_adds_a_rank(pair):
    alpha = fit(pair[0], [RTX, RTX])
    alpha.env["CUDA_VISIBLE_DEVICES"] = "1"
    wizard = Wizard(alpha)
    wizard.press("Only this machine", "Start")
    wizard.expect("hides 1 GPU")
    wizard.press("Live test")
    wizard.expect("Your current settings work")
    wizard.press("Variables")
    wizard.type("CUDA_VISIBLE_DEVICES on alpha", "0,1", enter=True)
    wizard.press("Live test", "Test again")
    wizard.expect("Your current settings work")
    wizard.press("Next")
    wizard.expect("started 2 ranks")


@long
def test_a_rocm_pair_trains_on_its_gpus(pair):
    for host in pair:
        fit(host, [RADEON], build="rocm")
    report, _ = checkup(*pair)
    assert (report["verdict"], report["plan"]["backend"]) == ("works", "nccl")


@long
@pytest.mark.parametrize("crashes", [False, True])
def test_cuda_tensors_are_tried_over_gloo(pair, crashes):
    fit(pair[0], gloo_crashes=crashes)
    report = pair[0].unhang("check", "--backend", "gloo", "--json").wait().report
    assert steps(report)[-1] == ("gloo-cuda", "failed" if crashes else "passed")
    assert findings(report, "warning") == [("gpu-error", "alpha")] * crashes


@long
def test_the_spawn_recipe_gives_each_rank_its_gpu(pair):
    fit(pair[0], [RTX, RTX])
    checkup(*pair)
    jobs = []
    for host in pair:
        export = host.home / "unhang-out" / "launchers" / f"{host.name}-spawn.sh"
        comment = export.read_text().partition("like this:\n")[2].partition("\n\n")[0]
        recipe = "\n".join(x[6:] for x in comment.splitlines() if x.startswith(("#     ", "#\n")))
        train = "def train(index):\n    __import__('torch').distributed.barrier()\n"
        (host.home / "job.py").write_text(train + recipe)
        jobs.append(host.start("sh", "-c", f". {export}; python job.py"))
    assert [job.wait().returncode for job in jobs] == [0, 0], jobs[0].output


def test_the_command_for_a_real_gpu_needs_no_root_and_no_network(lab):
    host = fit(lab.host("alpha"))
    unprivileged = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    done = host.run(*unprivileged, "unhang", "gpu-test", "--json", seconds=280)
    report = done.report
    assert (done.returncode, report["verdict"]) == (0, "works"), done.output
    passed = [check["name"] for check in report["checks"] if check["state"] == "passed"]
    assert passed[-4:] == ["NCCL between the machines", "launch script", "sweep", "watched hang"]
    assert report["plan"]["nodes"][0]["procs"] == 2
    assert json.loads((host.home / "unhang-gpu-test" / "report.json").read_text()) == report
    host.assert_nothing_left()


@long
def test_that_command_fails_where_there_is_no_gpu(lab):
    done = lab.host("alpha").unhang("gpu-test").wait()
    assert done.returncode == 1 and "Verdict: blocked" in done.stdout
    assert "launch.sh" not in done.stdout
