"""An error that no signature knows comes before its symptoms, also without a traceback."""

import pytest

from unhang.core.job.explain import explain_text

from .test_signatures import TRACEBACK, WATCHDOG

ENDED = "E0301 api.py:869] failed (exitcode: 3) local_rank: 0 (pid: 12) of binary: python\n"
TIMEOUT = WATCHDOG(0, 912, "ALLREDUCE")
LOGGED = "2025-03-01 10:00:00 | ERROR | train:88 - shard 14 is corrupt\n"


@pytest.mark.parametrize("symptom", [ENDED, TIMEOUT])
@pytest.mark.parametrize(
    "error",
    [
        LOGGED,
        "OMP: Error #15: Initializing libiomp5md.dll, but found it already initialized.\n",
        "beta: bash: line 1: /venv/bin/activate: Permission denied\n",
    ],
)
def test_an_error_just_above_the_failure_is_quoted_first(error, symptom):
    [finding] = explain_text(f"starting\n{error}{symptom}").errors
    assert (finding.code, finding.location) == ("unexplained-failure", "pasted text:2")
    assert error.strip() in finding.summary
    assert finding.symptoms


def test_an_error_at_the_end_is_a_warning():
    [finding] = explain_text("bash: torchrun: command not found\n").findings
    assert (finding.code, finding.severity) == ("unexplained-failure", "warning")


@pytest.mark.parametrize("between", ["step 7 loss 0.3\n", "working\n" * 9])
def test_an_error_after_which_the_job_went_on_does_not_count(between):
    assert explain_text(LOGGED + between).findings == ()
    assert [f.code for f in explain_text(LOGGED + between + TIMEOUT).findings] == [
        "collective-mismatch"
    ]


def test_a_known_cause_is_not_replaced():
    report = explain_text(LOGGED + ENDED.replace(": 3", ": -9"))
    assert [finding.code for finding in report.errors] == ["out-of-memory"]


def test_an_error_in_the_handler_of_another_is_no_second_cause():
    log = TRACEBACK("t.py", "f", "KeyError: 'a'")
    log += "\nDuring handling of the above exception, another exception occurred:\n\n"
    log += TRACEBACK("t.py", "g", "TypeError: b")
    [finding] = explain_text("".join(f"[rank0]: {x}\n" for x in log.splitlines())).errors
    assert "KeyError" in finding.summary
