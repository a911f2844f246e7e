import pytest

from agents import evaluate
from agents.algorithms.model_based import LearnedLittleWarning
from benchmarks.changing_worlds import WORLDS, Coins, State, optimal_return
from tests.agents.test_model_based import learned
from train.notebook import show_episode


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("Coins", "plane 3 goes at (0, 1), it pays 0.09"),
        ("Holes", "plane 3 appears at (0, 2)"),
        ("Switch", "plane 4 goes at (0, 2)"),
        ("Ice", "it slides on"),
    ],
)
def test_it_plays_as_well_as_can_be(name, rule):
    world = WORLDS[name]
    model = learned(world(), 6000)
    scores = evaluate(model, env=world(), episodes=20, seed=10**6)
    assert scores.success == 1
    assert scores.episode_return == pytest.approx(optimal_return(world(), 20, 10**6), rel=0.02)
    assert rule in model.rules()
    first, *_, last = show_episode(model, env=world()).frames
    assert (first != last).any()


class Remote(Coins):
    """Every action is mirrored while the goal lies in the upper half, however far away it is."""

    def move(self, state, way):
        return super().move(state, way if self.goal[0] > 4 else (-way[0], -way[1]))

    def furnish(self, floor):
        return State(super().furnish(floor).agent)


def test_a_rule_that_it_cannot_see_is_reported():
    with pytest.warns(LearnedLittleWarning, match="still surprised by"):
        learned(Remote(), 3000)
