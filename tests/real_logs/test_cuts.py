"""Real logs of staged faults, cut as users cut them."""

import pytest

from tests.benchmarks.real_logs import trials

from .cuts import recordings
from .faults import KEPT_OUT
from .record import missing

READ = [path for path in recordings() if path.name.partition(".")[0] not in KEPT_OUT]
"""The others stay a measure of faults for which no rule was tuned."""


@pytest.mark.parametrize("recording", READ, ids=lambda path: path.stem)
def test_no_cut_gets_a_wrong_cause_and_most_that_show_it_get_the_true_one(recording):
    results = [(row, result) for _, row, result, _ in trials(recording, range(1, 5))]
    assert "wrong" not in [result for _, result in results]
    assert results.count(("shown", "first")) >= 0.5 * [row for row, _ in results].count("shown")


def test_every_staged_fault_is_recorded():
    assert missing() == []
