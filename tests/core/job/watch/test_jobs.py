"""Real torch jobs on this machine, through `watch`."""

import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tests.core.job.watch.helpers import JOBS, free_port, line_of, only_error, watch_quietly
from tests.lab import cache
from tests.lab.hosts import wait_for
from unhang.core.job.rules.judge import judge
from unhang.core.job.watch.foreground import watch
from unhang.core.model.variables import KNOWN
from unhang.core.reports.loading import parse_report

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs fork")]

NEVER = 3600
"""A stall that a test would not live to see: the fault must be told at once."""
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


@pytest.fixture(autouse=True)
def settings(monkeypatch, tmp_path):
    for name in (*KNOWN, "PYTHONUNBUFFERED"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", free_port())
    monkeypatch.setenv("OTHER_PORT", free_port())
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("API_TOKEN", "not-for-reports")
    monkeypatch.chdir(tmp_path)


def run(*job, stall=1.0, launcher=(sys.executable,), **options):
    outcome = watch(
        [*launcher, str(JOBS), *map(str, job)], stall=stall, stop_on_hang=True, **options
    )
    pids = [member.pid for member in outcome.report.timeline.evidence.snapshots[0].members]
    assert not [p for p in psutil.process_iter(["status"]) if p.pid in pids and _runs(p)]
    return outcome


def _runs(process):
    return process.info["status"] != psutil.STATUS_ZOMBIE


@pytest.mark.long
def test_a_spawn_of_too_few_processes():
    outcome = run("small_spawn", 2, "spawn")
    finding = only_error(outcome.report, "rank-missing")
    assert "ranks 2 and 3" in finding.summary
    assert "mp.spawn started 2 processes" in finding.summary
    assert finding.location == line_of("init")
    assert (outcome.status, outcome.stopped) == (1, True)


def test_one_process_in_a_world_of_two():
    report = run("alone").report
    finding = only_error(report, "rank-missing")
    assert "Nobody started rank 1." in finding.summary
    assert any("GPUs and NCCL are not involved" in line for line in finding.evidence)
    assert b"not-for-reports" not in report.to_json()
    assert judge(parse_report(report.to_json()).timeline.evidence) == report.findings


def test_a_port_for_each_process():
    report = run("own_ports", 2, stall=NEVER).report
    finding = only_error(report, "master-port-mismatch")
    for member in report.timeline.evidence.snapshots[0].members:
        assert f"rank {member.rank} uses {member.port}" in finding.summary


@pytest.mark.long
def test_a_port_that_is_not_torchruns():
    launcher = [*TORCHRUN, "--nproc-per-node=2", "--master-port", os.environ["MASTER_PORT"]]
    report = run("port_beside_torchrun", launcher=launcher, stall=NEVER).report
    summary = only_error(report, "master-port-mismatch").summary
    assert os.environ["MASTER_PORT"] in summary and os.environ["OTHER_PORT"] in summary


def test_collectives_in_another_order():
    finding = only_error(run("other_order", 2, stall=NEVER).report, "collective-mismatch")
    assert (
        f"rank 0 called all_reduce (16 bytes) at {line_of('first all_reduce')}" in finding.summary
    )
    # The flight recorder does not note a root. Where a rank aborts, the wrappers' record is used.
    summary = finding.summary.replace(", root 0", "")
    assert f"rank 1 called broadcast (16 bytes) at {line_of('first broadcast')}" in summary


def test_an_early_return_past_a_barrier():
    finding = only_error(run("early_return", 2, stall=NEVER).report, "barrier-skipped")
    assert finding.summary.startswith("Rank 1 finished without the barrier")
    assert finding.location == line_of("skipped barrier")


@pytest.mark.parametrize(
    ("job", "code", "comment"),
    [
        ("worlds_of_one", "separate-worlds", "init"),
        pytest.param("both_receive", "collective-mismatch", "receives", marks=pytest.mark.long),
        ("crash", "script-error", "raises"),
        ("segfaults", "rank-crashed", "segfaults"),
        pytest.param("same_rank", "rank-duplicate", "init", marks=pytest.mark.long),
        pytest.param("unlike_sizes", "world-size-mismatch", "init", marks=pytest.mark.long),
        pytest.param("unlike_tensors", "collective-mismatch", None, marks=pytest.mark.long),
        pytest.param(
            "only_rank_zero", "collective-mismatch", "lonely all_reduce", marks=pytest.mark.long
        ),
        pytest.param("killed", "unexplained-failure", None, marks=pytest.mark.long),
    ],
)
def test_other_mistakes(job, code, comment):
    finding = only_error(run(job, 2).report, code)
    assert comment is None or finding.location == line_of(comment)
    if job in ("crash", "segfaults", "killed"):
        assert finding.summary.startswith("Rank 1 ")


@pytest.mark.long
def test_the_crash_of_a_forked_child_is_not_the_ranks():
    report = run("loader_segfaults").report
    assert "without an exception" in only_error(report, "unexplained-failure").summary


@pytest.mark.long
def test_a_job_that_reports_its_own_crashes_still_does(capfd):
    run("segfaults", 2, launcher=(sys.executable, "-X", "faulthandler"))
    assert "Fatal Python error: Segmentation fault" in capfd.readouterr().err


@pytest.mark.long
def test_the_source_shows_the_condition_behind_a_missing_call(tmp_path):
    lines = ["import os, torch, torch.distributed as dist", 'dist.init_process_group("gloo")']
    lines += [
        "for step in range(3):",
        "    if dist.get_rank() == 1 and step == 2:",
        "        break",
    ]
    (script := tmp_path / "größe.py").write_text("\n".join([*lines, "    dist.barrier()"]))
    both = 'export WORLD_SIZE=2; RANK=0 "$@" & RANK=1 "$@"; wait'
    report = watch(["sh", "-c", both, "sh", sys.executable, str(script)], stop_on_hang=True).report
    finding = only_error(report, "barrier-skipped")
    assert finding.location == f"{script}:6"
    assert re.match(r"The source suggests why, at .*größe.py:[45]\.", finding.evidence[0])


@pytest.mark.long
def test_ctrl_c_in_a_job_that_makes_progress_is_no_fault(tmp_path):
    command = [sys.executable, "-m", "unhang.app", "watch", "--json", "--", sys.executable]
    with subprocess.Popen(
        [*command, JOBS, "saves_slowly_when_interrupted"],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        wait_for((tmp_path / "trained").exists, 90)
        os.killpg(job.pid, signal.SIGINT)
        assert parse_report(job.communicate(timeout=60)[0]).findings == ()


def test_ddp_with_one_batch_more_on_one_rank():
    report = run("uneven_batches", 2).report
    finding = only_error(report, "collective-mismatch")
    assert f"rank 0 called all_reduce (144 bytes) at {line_of('backward')}" in finding.summary
    assert f"rank 1 called barrier at {line_of('after the epoch')}" in finding.summary
    assert {"DDP set-up", "DDP broadcast"} <= {call.name for call in report.timeline.calls}
    assert report.timeline.gradient_bytes == (8 * 4 + 4) * 4
    assert report.timeline.step_seconds >= 0.02


def test_a_slow_rank_is_waited_for_and_the_barrier_is_seen_to_block(tmp_path, capfd):
    seen = []

    def let_it_go_on(report):
        seen.extend(report.findings)
        for finding in report.findings:
            if finding.code == "rank-slow" and finding.location == line_of("init"):
                (tmp_path / "to-init").touch()
            elif line_of("dawdles") in "".join(finding.evidence):
                (tmp_path / "to-barrier").touch()

    outcome = run("slow", 2, on_update=let_it_go_on)
    assert outcome.status == 0
    assert {finding.code for finding in seen} == {"rank-slow", "output-buffered"}
    assert [(f.code, f.location) for f in outcome.report.findings] == [
        ("output-buffered", line_of("holds"))
    ]
    first, second = [call for call in outcome.report.timeline.calls if call.name == "barrier"]
    assert first.entered + 1 <= second.entered <= first.left
    assert "rank 0 before\nrank 0 after\n" in capfd.readouterr().out


@pytest.mark.long
def test_a_stopped_rank_is_the_cause():
    finding = only_error(run("suspended", 2).report, "rank-suspended")
    assert "has stopped rank 1" in finding.summary and "kill -CONT" in finding.fix.summary
    assert finding.location == line_of("waits for the stopped")


@pytest.mark.long
def test_a_rank_that_outlasts_the_timeout_is_warned_of_first():
    seen = []
    outcome = run(
        "outlasts_the_timeout", 2, stall=NEVER, on_update=lambda r: seen.extend(r.findings)
    )
    assert (seen[0].code, "timeout of 6 s" in seen[0].summary) == ("rank-slow", True)
    assert only_error(outcome.report, "timeout-too-short").location == line_of("dawdles")


def test_a_rank_that_never_joins_the_planned_world(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    outcome = run("trains_without_init")
    assert only_error(outcome.report, "separate-worlds").location == line_of("trains alone")
    assert outcome.status == 0


@pytest.mark.long
def test_a_backward_pass_before_init_is_no_fault(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    healthy("warms_up_before_init")


@pytest.mark.long
@pytest.mark.parametrize("project", ["accelerate", "trainer", "lightning --num-nodes=1"])
def test_a_framework_that_trains_alone_on_each_machine(project):
    name, *arguments = project.split()
    script = Path(cache.__file__).with_name("projects") / name / "train.py"
    # Two machines of one rank each, as a launcher that knows no framework starts them.
    both = 'RANK=0 GROUP_RANK=0 "$@" & RANK=1 GROUP_RANK=1 "$@"; wait'
    variables = ["WORLD_SIZE=2", "LOCAL_RANK=0", "LOCAL_WORLD_SIZE=1"]
    paths = f'PYTHONPATH="$PYTHONPATH:{script.parents[1]}"; '
    command = ["env", *variables, "sh", "-c", paths + both, "sh", sys.executable, str(script)]
    finding = only_error(watch([*command, *arguments]).report, "separate-worlds")
    assert finding.location.startswith(f"{script}:")


def healthy(*job, **options):
    seen = []
    outcome = run(*job, on_update=lambda report: seen.extend(report.errors), **options)
    assert (outcome.status, seen) == (0, [])
    return outcome.report


def test_a_call_in_a_helper_is_named_with_the_line_that_called_it():
    finding = only_error(run("helper_on_one_rank", 2).report, "barrier-skipped")
    assert f"(from {Path(line_of('on one rank')).name}), which rank 0" in finding.summary


def test_an_error_that_a_barrier_in_finally_hides():
    finding = only_error(run("error_behind_finally", 2).report, "script-error")
    assert "FileNotFoundError" in finding.summary
    assert finding.location == line_of("hidden error")


@pytest.mark.long
def test_an_error_that_was_dealt_with_is_not_blamed():
    only_error(run("mismatch_after_a_handled_error", 2).report, "collective-mismatch")


@pytest.mark.long
def test_a_parameter_that_one_rank_does_not_use():
    finding = only_error(run("unused_parameter", 2).report, "collective-mismatch")
    assert "find_unused_parameters" in finding.fix.summary
    assert finding.location == line_of("one head less")


@pytest.mark.long
@pytest.mark.parametrize(
    ("job", "queue_is_named"), [(["result_never_read"], {True}), (["last_rank_rests", 2], set())]
)
def test_a_rank_that_outlives_the_others(job, queue_is_named):
    seen = set()
    assert run(*job, on_update=lambda report: seen.update(report.findings)).status == 0
    assert {"queue" in f.fix.summary for f in seen if f.severity != "info"} == queue_is_named


@pytest.mark.long
def test_stopping_torchrun_signals_each_rank_once():
    launcher = [*TORCHRUN, "--nproc-per-node=2", "--master-port", os.environ["MASTER_PORT"]]
    cancel = threading.Event()
    _, lines = watch_quietly(
        [*launcher, str(JOBS), "counts_signals"],
        stall=1,
        on_update=lambda report: report.findings and cancel.set(),
        cancel=cancel,
    )
    assert lines.count("terminated\n") == 2, lines


@pytest.mark.long
def test_a_rank_that_is_missing_where_the_ranks_meet_at_a_file():
    finding = only_error(run("alone_at_a_file").report, "rank-missing")
    assert "Nobody started rank 1 here" in finding.summary


@pytest.mark.long
@pytest.mark.parametrize("job", ["frozen_at_the_end", "rests_at_the_end"])
def test_a_rank_that_hangs_after_its_last_call_is_told_from_one_that_rests(job):
    seen = set()
    outcome = run(job, 2, on_update=lambda report: seen.update(report.findings))
    warned = {(f.location, f.summary[:20]) for f in seen if f.severity != "info"}
    frozen = {(line_of("holds the lock"), "Rank 1 has finished ")}
    assert warned == (frozen if job == "frozen_at_the_end" else set())
    assert (outcome.status, outcome.report.errors) == (0, ())


def test_reading_the_flight_recorder_imports_nothing_into_the_job():
    (member,) = healthy("imports_nothing_meanwhile").timeline.evidence.snapshots[0].members
    assert [(call.name, call.location.split(":")[0]) for call in member.collectives] == [
        ("all_reduce", str(JOBS))
    ]


def test_correct_code_that_looks_alike():
    timeline = healthy("look_alikes", 3).timeline
    names = [call.name for call in timeline.calls]
    assert names.count("init_process_group") == 5
    assert {"send", "irecv", "wait for all_reduce", "all_gather_object"} <= set(names)
    assert "all_gather" not in names
    assert timeline.omitted > 0


@pytest.mark.long
def test_a_receive_from_anyone_outlasts_a_sender_that_has_finished():
    healthy("results_as_they_come", 3)


@pytest.mark.long
@pytest.mark.parametrize("job", ["uneven_with_join", "compiled"])
def test_correct_ddp(job):
    assert "DDP backward" in {call.name for call in healthy(job, 2).timeline.calls}


@pytest.mark.long
def test_cancelling_ends_the_job_and_keeps_the_finding():
    cancel = threading.Event()
    outcome = watch(
        [sys.executable, str(JOBS), "alone"],
        stall=1,
        on_update=lambda report: report.errors and cancel.set(),
        cancel=cancel,
    )
    only_error(outcome.report, "rank-missing")
    assert outcome.stopped


@pytest.mark.long
@pytest.mark.parametrize(
    ("job", "code"),
    [
        ("small_spawn", "rank-missing"),
        ("own_ports", "master-port-mismatch"),
        ("other_order", "collective-mismatch"),
        ("early_return", "barrier-skipped"),
        ("both_receive", "collective-mismatch"),
        ("uneven_batches", "collective-mismatch"),
    ],
)
def test_an_old_interpreter_without_unhang(job, code):
    only_error(run(job, 2, launcher=[str(cache.old_python())]).report, code)


@pytest.mark.long
def test_a_world_size_of_one_gpu_under_torchrun():
    launcher = [*TORCHRUN, "--nproc-per-node=2", "--master-port", os.environ["MASTER_PORT"]]
    report = run("size_from_gpus", launcher=launcher).report
    assert "Rank 1 does not exist" in only_error(report, "world-size-mismatch").summary
