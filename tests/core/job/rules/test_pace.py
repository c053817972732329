import itertools

import msgspec
import pytest

from unhang.core.job.rules.pace import pacing
from unhang.core.model.measurements import MAX_POINTS, GpuUsage, History, Pace, Usage


def history(works, step=0.1, *, loading=0.0, timed=True, **usage):
    """One measurement a second, for each time of work."""
    calm = {"processor": 50, "other_programs": 0, "memory": 40, "swapped_mb": 0, "mbps": 900}
    made = History()
    for second, work in enumerate(works):
        whole = max(step, work)
        waiting = whole - work if timed else None
        pace = Pace(second, max(1, round(1 / whole)), whole, waiting, loading, work)
        made = made.plus(pace, Usage(second, **calm | usage))
    return made


def judged(alpha, beta, has_ended=False):
    return pacing({"alpha": alpha, "beta": beta}, has_ended=has_ended)


FAST = history([0.02] * 30)


def test_names_the_slow_machine_with_its_share():
    paced = judged(FAST, history([0.1] * 30))
    assert paced.sentence == "0.1 s a step; alpha waits 80% of it for beta."
    assert [(f.code, f.machine) for f in paced.findings] == [("machine-slow", "beta")]
    assert not any("reason" in line for line in paced.findings[0].evidence)


@pytest.mark.parametrize(
    "beta",
    [[0.09] * 30, [0.2] * 20 + [0.09] * 10, [0.09, 0.09, 3.0] * 10, [0.2] * 8],
    ids=["equal", "a warm-up that is over", "checkpoints", "what may be a warm-up"],
)
def test_stays_silent(beta):
    assert not judged(history([0.09] * len(beta)), history(beta)).findings


@pytest.mark.parametrize(
    ("burden", "reason"),
    [
        ({"gpus": (GpuUsage(1, 99, 50, 88, too_hot=True),)}, "because it is hot, at 88 °C"),
        ({"gpus": (GpuUsage(0, 99, 50, 60, strangers=1),)}, "another program uses GPU 0 of beta"),
        ({"swapped_mb": 40}, "40 MB a second from swap"),
        ({"processor": 100, "other_programs": 70}, "other programs take 70%"),
        ({"loading": 0.07}, "takes longer to load its data"),
    ],
)
def test_gives_a_reason_where_there_is_evidence(burden, reason):
    (found,) = judged(FAST, history([0.1] * 30, **burden)).findings
    assert reason in found.evidence[0]


def test_a_wait_on_every_machine_is_the_link_only_if_data_moves():
    assert judged(FAST, FAST).sentence == "0.1 s a step; the link takes 80% of it."
    idle = history([0.02] * 30, mbps=0)
    assert not judged(idle, idle).findings


def test_says_that_waits_on_a_gpu_cannot_be_timed():
    hot = history([0.1] * 30, timed=False, gpus=(GpuUsage(0, 99, 50, 90, too_hot=True),))
    paced = judged(history([0.1] * 30, timed=False), hot)
    assert "cannot be timed" in paced.sentence and not paced.findings
    assert "GPU 0 of beta has slowed down" in paced.checks[0].reason


def test_a_history_stays_bounded_and_covers_the_whole_run():
    long = msgspec.json.decode(msgspec.json.encode(history([0.1] * 2000)), type=History)
    times = [usage.time for usage in long.usage]
    assert len(times) == MAX_POINTS and times[0] == 0 and times[-3:] == [1997, 1998, 1999]
    assert max(b - a for a, b in itertools.pairwise(times)) < 80
