"""How a checkup ends by itself. It runs alone here, with an interpreter that has no torch."""

import asyncio
import sys
import time

import pytest

from tests.core.builders import adapter, machine
from tests.lab.links import without_torch
from unhang.core.base import deadline
from unhang.core.base.errors import BadInput
from unhang.core.base.tasks import first_of
from unhang.core.checkup import session, state_store
from unhang.core.checkup.run import CheckupRun
from unhang.core.job.run.client import Client, RunOptions
from unhang.core.job.run.job_run import JobRun
from unhang.core.model import plausible
from unhang.core.model.evidence import Evidence
from unhang.core.model.options import Options
from unhang.core.model.probes import Probe
from unhang.core.model.trial import Trial


@pytest.fixture
def python(tmp_path):
    return str(without_torch(tmp_path))


def test_a_window_that_is_left_at_its_verdict_lets_go(python, monkeypatch):
    monkeypatch.setattr(session, "IDLE_LIMIT", 0.05)
    assert CheckupRun(Options(python=python, interactive=True)).run().verdict == "blocked"


def test_evidence_that_takes_for_ever_to_judge_ends_it(python, monkeypatch):
    def diagnose(situation, diagnose=state_store.diagnose):
        while situation.evidence.trials:
            situation.machines[0].adapter_of("10.0.0.1")
        return diagnose(situation)

    monkeypatch.setattr(deadline, "LIMIT", 1.0)
    monkeypatch.setattr(state_store, "diagnose", diagnose)
    report = CheckupRun(Options(python=python)).run()
    assert report.verdict == "unfinished" and "more evidence than can be judged" in report.summary


def test_the_real_rules_are_stopped_on_oversized_evidence(monkeypatch):
    def addresses(index):
        return [f"10.{n // 32}.{n % 32}.{index + 1}" for n in range(8000)]

    def crowded(index):
        own = [f"{address}/24" for address in addresses(index)]
        return machine(index, *(adapter(f"e{n}", *own[n : n + 32]) for n in range(0, 8000, 32)))

    pairs = enumerate(zip(addresses(1), addresses(0), strict=True))
    probes = tuple(Probe(0, 1, to, 40000 + n, "data", "dropped", by) for n, (to, by) in pairs)
    plausible.check(evidence := Evidence((crowded(0), crowded(1)), probes=probes))
    store = state_store.StateStore(lambda _: None)

    async def judge():
        store.replace_evidence(evidence)

    monkeypatch.setattr(deadline, "LIMIT", 0.2)
    with pytest.raises(deadline.TooMuchEvidence):
        asyncio.run(first_of(deadline.enforce(), judge()))
    assert store.evidence == Evidence()
    deadline.check()  # which has no effect once the loop has ended


def test_a_suspended_program_is_not_taken_for_a_busy_one(monkeypatch):
    async def suspended():
        time.sleep(0.3)
        deadline.check()
        return "went on"

    monkeypatch.setattr(deadline, "LIMIT", 0.2)
    assert asyncio.run(first_of(deadline.enforce(), suspended())) == "went on"


def test_trials_are_told_apart_by_kind_rung_and_remedy():
    store = state_store.StateStore(lambda _: None)
    store.record(machines=(machine(0),))
    for title, remedy in ("Old", ""), ("Same", "NCCL_P2P_DISABLE"), ("Same", ""):
        store.record_trial(Trial("rung", title, "gloo", rung="gloo", remedy=remedy))
    kept = [(trial.title, trial.remedy) for trial in store.evidence.trials]
    assert kept == [("Same", "NCCL_P2P_DISABLE"), ("Same", "")]


def test_macos_is_refused_before_anything_starts(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(BadInput, match="this machine runs macOS"):
        CheckupRun(Options())
    with pytest.raises(BadInput, match="this machine runs macOS"):
        JobRun(Client()).start_paired(Options(role="host"), RunOptions(command=["true"]))
