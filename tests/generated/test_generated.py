"""A handful of generated jobs. tests/benchmarks/generated.py runs any number."""

import itertools
import sys

import pytest

from tests.generated import trials
from tests.generated.programs import ON_GPU, program
from tests.lab import stand_in

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs fork")]
long = pytest.mark.long


def first(part, mistake, *, on_gpu=False):
    """The job of the lowest seed that is built around this part, and has this mistake."""
    for job in map(program, itertools.count()):
        fits = (job.parts[0], job.mistake) == (part, mistake) and "sleep(2" not in job.source
        if fits and (not on_gpu or (job.ranks == 2 and {*job.parts} <= ON_GPU)):
            return job


HANDFUL = [
    first("join", None),
    first("fsdp", None),
    pytest.param(first("lightning", None), marks=long),
    first("fsdp", "extra call"),
    program(206),  # DTensor alone
    first("ddp", "wrong use of ddp"),
    pytest.param(first("join", "early break"), marks=long),
    first("subgroups", "wrong use of subgroups"),
    first("point-to-point", "wrong use of point-to-point"),
    pytest.param(first("accelerate", "extra call"), marks=long),
    pytest.param(first("trainer", "skipped call"), marks=long),
    first("lightning", "extra call"),
]
SPINNING = [
    first("collectives", "skipped call", on_gpu=True),
    pytest.param(first("ddp", None, on_gpu=True), marks=long),
    pytest.param(first("ddp", "extra call", on_gpu=True), marks=long),
    pytest.param(first("collectives", "early continue", on_gpu=True), marks=long),
    pytest.param(first("collectives", "outlasts the timeout", on_gpu=True), marks=long),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, request):
    chosen = [item for item in request.session.items if item.module is request.module]
    folder = tmp_path_factory.mktemp("generated")
    with trials.nurseries(folder, [item.callspec.params["job"] for item in chosen]):
        yield folder


def name(job):
    return f"{job.seed}-{job.parts[0]}-{job.mistake}"


def check(job, result):
    assert (result.plain == "ends") == (job.mistake is None), job.source
    if job.mistake:
        assert result.named and not result.silent, f"{result}\n{job.source}"
    else:
        assert (result.errors, result.status) == ((), 0), f"{result}\n{job.source}"


@pytest.mark.parametrize("job", HANDFUL, ids=name)
def test_the_planted_line_is_named_and_a_healthy_job_gets_no_error(folder, job):
    check(job, trials.try_watching(job, folder, folder))


@pytest.mark.parametrize("job", SPINNING, ids=name)
def test_on_a_gpu_where_calls_return_at_once(folder, job, tmp_path):
    (tmp_path / "plain").symlink_to(folder / "plain")
    variables = stand_in.variables([stand_in.RTX] * job.ranks, spins=True)
    variables["NCCL_SOCKET_IFNAME"] = "lo"
    check(job, trials.try_watching(job, tmp_path, folder, torchrun=True, variables=variables))
