"""A machine is lost at each stage. tests/benchmarks/blows.py times the same cases."""

import pytest

from tests.lab.blows import CASES, survive

IN_CI = ("handshake-SIGKILL-joiner", "probes-SIGSTOP-joiner", "firewall-SIGKILL-host")
IN_CI += ("as-is-SIGINT-host", "script-SIGKILL-host")


@pytest.mark.parametrize(
    "case",
    [case if str(case) in IN_CI else pytest.param(case, marks=pytest.mark.long) for case in CASES],
    ids=str,
)
def test_the_other_side_says_so_and_nothing_is_left(lab, case):
    survive(lab, case)
