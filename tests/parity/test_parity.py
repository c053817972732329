"""Plain torchrun is the oracle. `tests.benchmarks.parity` plays many more cases."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.hosts import Lab
from tests.parity.cases import WAYS, Case, play

long = pytest.mark.long


@pytest.mark.parametrize(
    ("case", "ways", "saved"),
    [
        (Case("finished", "plain", "a rank raises"), ["launch.sh"], "final.pt"),
        (Case("in a collective", "saves on a signal", "SIGTERM"), ["run"], "on-signal.pt"),
        *(
            pytest.param(case, WAYS, saved, marks=long)
            for case, saved in [
                (Case("in a collective", "saves in except", "a rank raises"), "in-except.pt"),
                (Case("saving", "finishes its save", "SIGINT", (2, 1)), "regular.pt"),
                (Case("saving", "plain", "the link is cut"), "regular.pt"),
                (Case("starting", "plain", "unhang is killed"), "cache.pt"),
            ]
        ),
    ],
    ids=lambda value: f"{value.blow} {value.phase}" if isinstance(value, Case) else "",
)
def test_nothing_is_lost_that_torchrun_keeps(lab, case, ways, saved):
    def outcome(way):
        with contextlib.closing(Lab(lab.folder / way)) as own:
            return play(own, case, way)

    with ThreadPoolExecutor() as pool:
        plain, *ours = pool.map(outcome, ["torchrun", *ways])
    assert saved in plain.whole, plain.output
    for way, each in zip(ways, ours, strict=True):
        assert each.losses_against(plain) == [], f"{way}:\n{each.output}"
