"""Evidence that is hard to stage: for each case one job that is at fault, and one that is not."""

import pytest
from msgspec.structs import replace

from unhang.core.job.explain import explain_files
from unhang.core.job.rules.judge import judge
from unhang.core.job.rules.reporting import report_on
from unhang.core.job.watch.judging import Judge
from unhang.core.model.job import Arrival, Entry, Job, MachineSnapshot, Member, Store


def joining(rank, **fields):
    defaults = {"world_size": 2, "address": "10.0.0.1", "port": 29500, "location": "a.py:1"}
    return Member(**{"pid": 100 + rank, "rank": rank, **defaults, **fields})


def ready(rank, *calls, **fields):
    calls = tuple(replace(call, number=number) for number, call in enumerate(calls))
    return joining(rank, stage="ready", ready=1.0, calls=calls, **fields)


def call(name, turn=1, stream="world", kind="call", left=None):
    return Entry(0, name, kind, stream, turn, (), "", "a.py:9", 2.0, left)


def codes(*members, now=100.0, **fields):
    snapshot = MachineSnapshot(name="alpha", now=now, members=members, **fields)
    return [(f.code, f.severity) for f in judge(Job((snapshot,), stall=30.0))]


@pytest.mark.parametrize(
    ("backend", "gpu", "variables", "shared"),
    [
        ("nccl", "cuda:0", {}, True),
        ("nccl", "cuda:1", {}, False),
        ("nccl", "cuda:0", {"CUDA_VISIBLE_DEVICES": "1"}, False),
        ("gloo", "cuda:0", {}, False),
    ],
)
def test_two_ranks_on_one_gpu(backend, gpu, variables, shared):
    ranks = ready(0, backend=backend, gpu="cuda:0"), ready(1, backend=backend, gpu=gpu)
    found = codes(ranks[0], replace(ranks[1], variables=variables))
    assert found == ([("gpu-shared", "error")] if shared else [])


def test_a_call_queued_on_the_gpu_for_a_rank_that_has_gone():
    first, second = call("all_reduce", left=2.0), call("all_reduce", 2, left=2.0)
    waiter, gone = ready(0, first, second, gpu="cuda:0"), {"ending": "left", "ended": 3.0}
    assert codes(waiter, ready(1, first, **gone)) == [("collective-mismatch", "error")]
    assert codes(waiter, ready(1, first, second, **gone)) == []


def test_a_rank_is_missing_only_after_the_stall_and_when_nobody_is_on_the_way():
    assert codes(joining(0), now=29.0) == []
    assert codes(joining(0), starting=(7,)) == [("rank-slow", "warning")]
    assert codes(joining(0)) == [("rank-missing", "error")]


@pytest.mark.parametrize(
    ("now", "rank", "snapshot", "severity"),
    [
        (31.0, {}, {}, "warning"),
        (31.0, {"launcher": True, "address": "127.0.0.1"}, {}, "warning"),
        (91.0, {}, {}, "error"),
        (31.0, {"address": "localhost"}, {}, "error"),
        (31.0, {}, {"interrupted": True}, "error"),
        (31.0, {"ending": "raised", "ended": 30.0, "error": "Timed out"}, {}, "error"),
    ],
    ids=["late", "torchrun", "too late", "no way in", "given up", "timed out"],
)
def test_a_machine_that_is_out_of_sight_gets_longer_to_come(now, rank, snapshot, severity):
    here = MachineSnapshot(name="alpha", now=now, members=(joining(0, **rank),), **snapshot)
    judgement = Judge(30.0)([here])
    assert [(f.code, f.severity) for f in judgement.report.findings] == [("rank-missing", severity)]
    assert severity == "error" or not judgement.hung


@pytest.mark.parametrize("error", [" ", "ValueError: " + "\x01" * 50, '{"schema": 1'])
def test_an_exception_with_any_text_is_reported(error):
    crashed = ready(0, ending="raised", ended=5.0, error=error)
    assert codes(crashed, status=1) == [("script-error", "error")]


@pytest.mark.parametrize(
    ("error", "own"),
    [
        ("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer", False),
        ("RuntimeError: [pair.cc:399] writev [10.0.0.2]:4001: Broken pipe", False),
        ("RuntimeError: Timed out waiting 5000ms for recv operation to complete", False),
        ("RuntimeError: ProcessGroupGloo does not support reduce_scatter", True),
        ("TimeoutError: Timed out while loading a batch", True),
        ("CalledProcessError: Command 'git' returned non-zero exit status 1.", True),
    ],
)
def test_an_error_that_another_rank_caused_is_not_the_first_cause(error, own):
    earlier = ready(0, ending="raised", ended=4.0, error=error)
    later = ready(1, ending="raised", ended=5.0, error="KeyError: 1")
    here = MachineSnapshot(name="alpha", now=9.0, members=(earlier, later), status=1)
    (finding,) = judge(Job((here,), stall=30.0))
    assert finding.summary.startswith("Rank 0 failed" if own else "Rank 1 failed")


@pytest.mark.parametrize(("names", "machine"), [("eth0,lo", "beta"), ("eth0,eth1", None)])
def test_gloo_takes_a_list_of_adapters(names, machine):
    error = "RuntimeError: Gloo connectFullMesh failed with Connection refused, remote=[127.0.0.1]"
    master = joining(0, stage="backend", ending="raised", ended=1.0, error=error)
    worker = joining(1, stage="backend", machine=1, variables={"GLOO_SOCKET_IFNAME": names})
    snapshots = (
        MachineSnapshot(name="alpha", now=9.0, members=(master,)),
        MachineSnapshot(name="beta", now=9.0, members=(worker,)),
    )
    assert [f.machine for f in judge(Job(snapshots, stall=30.0))] == [machine]


def test_a_long_wait_is_no_fault_in_the_moment_at_which_the_last_rank_comes():
    assert codes(joining(0), joining(1, entered=99.0)) == []


def test_a_rank_on_another_machine_that_has_arrived_is_not_missing():
    arrivals = (Arrival(0, "alpha", "10.0.0.1"), Arrival(1, "beta", "10.0.0.2"))
    store = Store(29500, "10.0.0.1", "answered", 2, arrivals)
    found = codes(joining(0, stage="backend"), stores=(store,))
    assert found == [("unexplained-failure", "error")]


@pytest.mark.parametrize(
    ("tried", "own_name", "variables", "blamed"),
    [
        ("127.0.0.1", (), {}, ("hostname-unresolved", "beta")),
        ("127.0.1.1", ("127.0.1.1",), {}, ("hostname-loopback", "beta")),
        (
            "127.0.0.1",
            ("10.0.0.2",),
            {"GLOO_SOCKET_IFNAME": "lo"},
            ("interface-unreachable", "beta"),
        ),
        ("127.0.0.1", (), {"GLOO_SOCKET_IFNAME": "eth0"}, ("hostname-loopback", None)),
        ("127.0.0.1", ("10.0.0.9",), {}, ("hostname-wrong-address", "beta")),
        ("127.0.0.1", None, {}, ("hostname-loopback", None)),
    ],
)
def test_who_advertised_loopback_when_the_store_has_gone(tried, own_name, variables, blamed):
    error = f"RuntimeError: Gloo connectFullMesh failed with Connection refused, remote=[{tried}]"
    master = joining(0, stage="backend", ending="raised", ended=1.0, error=error)
    worker = joining(1, stage="backend", machine=1, variables=variables)
    sound = ("10.0.0.1",)
    snapshots = (
        MachineSnapshot(name="alpha", now=9.0, members=(master,), addresses=sound, own_name=sound),
        MachineSnapshot(name="beta", now=9.0, members=(worker,), own_name=own_name),
    )
    assert [(f.code, f.machine) for f in judge(Job(snapshots, stall=30.0))] == [blamed]


def test_a_host_name_with_an_address_that_the_machine_has_lost():
    arrivals = (Arrival(0, "alpha", "127.0.0.1"), Arrival(1, "beta", "10.0.0.2"))
    store = Store(29500, "10.0.0.1", "answered", 2, arrivals)
    found = codes(joining(0, stage="backend"), stores=(store,), own_name=("10.0.0.9",))
    assert found == [("hostname-wrong-address", "error")]


def test_two_jobs_that_are_starting_side_by_side_are_no_port_mismatch():
    halves = joining(0), joining(1, port=29501)
    assert codes(*halves, now=1.0, starting=(7, 8)) == []
    assert codes(*halves, now=1.0) == [("master-port-mismatch", "error")]


def test_one_job_after_another_on_the_same_port_has_no_duplicate_ranks():
    first = [ready(rank, ending="left", ended=5.0) for rank in (0, 1)]
    assert codes(*first, joining(0, pid=7, entered=6.0), now=7.0) == []
    assert codes(joining(0), joining(0, pid=7), now=7.0) == [("rank-duplicate", "error")]


def test_a_crash_that_torchrun_recovered_from_is_no_failure():
    first = [ready(rank, ending="raised", ended=5.0, error="KeyError: 1") for rank in (0, 1)]
    assert codes(*first, status=1) == [("script-error", "error")]
    assert codes(*first, *(ready(r, pid=r, entered=9.0) for r in (0, 1)), status=0) == []


def test_a_crash_before_init_is_the_cause_of_the_others_wait():
    crashed = Member(pid=7, rank=1, stage="before", ending="raised", ended=1.0, error="OSError: x")
    assert codes(joining(0), crashed) == [("script-error", "error")]
    assert codes(ready(0), ready(1), replace(crashed, parent=100)) == []


def test_an_exception_that_the_script_caught_is_no_failure():
    ended = {"ending": "raised", "ended": 5.0, "error": "EarlyStop: done", "handled": True}
    ranks = [ready(rank, **ended) for rank in (0, 1)]
    assert codes(*ranks, status=0) == []
    assert codes(*ranks, status=1) == [("script-error", "error")]


def test_a_call_that_all_have_entered_hangs_only_if_no_data_moves():
    ranks = [ready(rank, call("all_reduce")) for rank in (0, 1)]
    assert codes(*ranks) == [("unexplained-failure", "error")]
    assert codes(*ranks, traffic=True) == [("rank-slow", "warning")]


def test_a_long_backward_pass_is_no_hang():
    backward = call("DDP backward", stream="world backward", kind="span")
    assert codes(ready(0, backward, busy=True), ready(1, backward, busy=True)) == []
    waiting = ready(1, call("all_reduce"))
    assert codes(ready(0, backward, busy=True), waiting) == [("rank-slow", "warning")]
    assert codes(ready(0, backward), waiting) == [("collective-mismatch", "error")]


def test_a_wait_for_an_unwatched_rank_is_no_error():
    assert codes(ready(0, call("barrier"))) == [("rank-unwatched", "warning")]


def test_worlds_of_one_are_a_fault_only_where_one_world_was_meant():
    def alone(pid, size):
        launched = {"LOCAL_RANK": "0", "WORLD_SIZE": size}
        return ready(0, call("barrier", left=2.0), pid=pid, world_size=1, launched=launched)

    assert codes(alone(1, "2"), alone(2, "2")) == [("separate-worlds", "error")]
    assert codes(alone(1, "1"), alone(2, "1")) == []
    sweep = [replace(alone(pid, "1"), launched={}, parent=9, port=pid) for pid in (1, 2)]
    assert codes(*sweep) == []
    assert codes(*(replace(m, spawned=2) for m in sweep)) == [("separate-worlds", "error")]


@pytest.mark.parametrize(
    ("own", "ranks", "duplicate"),
    [
        ("10.0.0.1", [0], True),  # its record has been overwritten
        ("10.0.0.2", [0], True),  # it has overwritten the record, in a store that is not its own
        ("10.0.0.1", [0, 1], False),  # a container, seen from its host
        ("10.0.0.1", [1], False),
    ],
)
def test_a_twin_on_a_machine_that_is_not_watched(own, ranks, duplicate):
    writer = "alpha" if own == "10.0.0.2" else "beta"
    arrivals = tuple(Arrival(rank, writer, "10.0.0.2", 5000) for rank in ranks)
    store = Store(29500, "10.0.0.1", "answered", 2, arrivals)
    member = joining(0, stage="backend", resolved=("10.0.0.1",))
    found = codes(member, addresses=(own,), stores=(store,))
    assert (found == [("rank-duplicate", "error")]) == duplicate


def test_in_a_world_of_unknown_size_the_awaited_rank_may_be_elsewhere():
    def look(**fields):
        members = tuple(
            ready(rank, call(name, stream=name), world_size=None, **fields)
            for rank, name in enumerate(["barrier", "recv"])
        )
        snapshot = MachineSnapshot(name="alpha", now=9.0, members=members)
        return [f.code for f in judge(Job((snapshot,), stall=0.0))]

    assert look() == ["collective-mismatch"]
    assert look(has_remote_peers=True) == ["rank-unwatched"]


def test_saved_reports_of_two_machines_give_the_cause_first(tmp_path):
    replaced = {"address": "localhost", "launched": {"MASTER_ADDR": "10.0.0.1"}}
    stores = Store(29500, "localhost", "answered", 1), Store(29500, "localhost", "refused")
    for rank, name in enumerate(["alpha", "beta"]):
        members = (joining(rank, **replaced),)
        job = Job(
            (MachineSnapshot(name=name, now=99.0, members=members, stores=(stores[rank],)),), 30.0
        )
        (tmp_path / name).write_bytes(report_on(job, "watch", judge(job), []).to_json())
    report = explain_files([tmp_path / "alpha", tmp_path / "beta"])
    assert report.summary == "Found 2 causes: master-addr-loopback and rank-missing."
    assert "replaced MASTER_ADDR=10.0.0.1" in report.findings[1].evidence[-1]


def test_the_summary_does_not_call_a_warning_a_fault():
    job = Job(
        (MachineSnapshot(name="alpha", now=99.0, members=(joining(0),), starting=(7,)),), 30.0
    )
    report = report_on(job, "watch", judge(job), [])
    assert report.summary == "No certain fault. Found 1 warning: rank-slow."


@pytest.mark.parametrize(
    ("status", "found"), [(None, []), (0, []), (1, [("script-error", "error")])]
)
def test_a_failure_that_torchrun_has_recovered_from_is_no_error(status, found):
    def meeting(at):
        times = {"entered": at, "ready": at, "ended": at, "ending": "left"}
        return Member(pid=9, launcher=True, rank=0, world_size=1, stage="ready", **times)

    crashed = Member(
        pid=1, rank=0, stage="before", entered=1.0, ended=2.0, ending="raised", error="KeyError: 1"
    )
    assert codes(meeting(0.0), crashed, meeting(3.0), status=status) == found


@pytest.mark.parametrize(("status", "found"), [(0, ["rank-missing"]), (7, [])])
def test_a_rank_whose_script_has_failed_is_not_one_that_nobody_started(status, found):
    alpha = MachineSnapshot(name="alpha", now=100.0, members=(joining(0),))
    beta = MachineSnapshot(name="beta", now=100.0, status=status)
    assert [finding.code for finding in judge(Job((alpha, beta), stall=30.0))] == found
