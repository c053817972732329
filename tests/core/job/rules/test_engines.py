"""What `inspect` saw of real vLLM and Ray, as tests/lab/engine_faults.py has recorded it."""

import json
from pathlib import Path

import msgspec
import pytest

from unhang.core.job.rules.judge import judge
from unhang.core.job.rules.reporting import report_on
from unhang.core.model.job import Job

RECORDED = Path(__file__).with_name("engines")


def looks(name):
    for line in (RECORDED / f"{name}.jsonl").read_text().splitlines():
        wanted, evidence = json.loads(line)
        yield wanted, judge(msgspec.convert(evidence, Job))


@pytest.mark.parametrize("name", sorted(file.stem for file in RECORDED.iterdir()))
def test_each_look_gives_the_staged_fault_and_no_other(name):
    for wanted, findings in looks(name):
        assert sorted({finding.code for finding in findings}) == wanted


def test_both_machines_give_the_address_to_set():
    (_, (from_head,)), (_, (from_worker,)) = looks("worker_on_wifi")
    assert from_head.fix.summary == "On that machine, set VLLM_HOST_IP to 192.168.77.20."
    assert from_worker.machine == "beta"
    assert from_worker.fix.commands == ("export VLLM_HOST_IP=192.168.77.20",)


@pytest.mark.parametrize("trouble", ["unanswered", "unacknowledged"])
def test_a_collector_of_metrics_that_has_gone_is_no_fault(trouble):
    _, healthy = json.loads((RECORDED / "while_serving.jsonl").read_text().splitlines()[0])
    lost = {"local": "192.168.77.10", "remote": "192.168.77.99", "port": 4317, "trouble": trouble}
    healthy["snapshots"][0]["engines"][0]["connections"].append(lost)
    assert judge(job := msgspec.convert(healthy, Job)) == ()
    assert report_on(job, "inspect", ()).summary == "No fault was seen in vLLM."
