"""A few generated set-ups. `tests.benchmarks.setups` runs as many as are asked for."""

import pytest

from tests.setups.faults import FAULTS
from tests.setups.habits import HABITS
from tests.setups.judge import judge
from tests.setups.networks import NETWORKS
from tests.setups.recipes import Recipe, draw


def test_two_hundred_seeds_draw_everything_and_always_the_same():
    recipes = list(map(draw, range(2001, 2201)))
    assert recipes == list(map(draw, range(2001, 2201)))
    assert {recipe.network for recipe in recipes} == NETWORKS.keys()
    assert {habit for recipe in recipes for habit in recipe.habits} == HABITS.keys()
    assert {name for recipe in recipes for name, _ in recipe.faults} == FAULTS.keys()
    assert {len(recipe.faults) for recipe in recipes} == {0, 1, 2, 3}


@pytest.mark.long
@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize("seed", [1, 3, 4])
def test_unhang_agrees_with_plain_torch(seed):
    outcome = judge(draw(seed))
    assert outcome.misses == []
    assert outcome.causes and outcome.script_run and outcome.fixes_run


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize(
    ("seed", "network", "habits", "faults"),
    [
        (2, "cable", ("a_limit_on_new_connections",), ()),
        (1, "switch", (), (("firewall_forgets_loopback", 0), ("port_is_no_number", 1))),
        (1, "two_cables", (), (("vpn_captures_the_peer", 0),)),
        pytest.param(1, "dual_stack", ("a_limit_on_new_connections",), (), marks=pytest.mark.long),
    ],
)
def test_the_rules_alone_agree_with_plain_torch(seed, network, habits, faults):
    outcome = judge(Recipe(seed, network, habits, faults, inviter=0), trials=False)
    assert outcome.misses == []
    assert (outcome.healthy, outcome.causes) == (not faults, len(faults))
