import numpy as np
import pytest

from agents import ModelBased, ModelPolicy, evaluate
from agents.algorithms.model_based import LearnedLittleWarning
from agents.world_model.sense import Played
from benchmarks.changing_worlds import WORLDS, Coins, State, optimal_return
from gridnav_env.rendering.palette import AGENT_MARK
from tests.agents.test_model_based import learned, several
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
    model = learned(several(world), 4000)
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


def test_edits_are_forgotten_in_every_env_once_a_plane_changes_by_itself():
    """Env 0 takes a coin, while a mark appears far from the agent of env 1."""
    before = np.zeros((2, 5, 9, 9), np.int8)
    before[:, 2, 1, 1] = before[0, 3, 1, 2] = 1
    after = np.zeros_like(before)
    after[:, 2, 1, 2] = after[1, 4, 8, 8] = 1
    model = ModelBased(ModelPolicy, Coins()).policy.model
    model.note(Played(before, np.ones(2, int), np.zeros(2), after, np.zeros(2, bool)), [])
    model.fit()
    assert model.rules.outcomes.tolist() == [[0, 1, 0, 0, 1, 0, 0]]


class Vanishing(Coins):
    def observe(self):
        planes = super().observe()
        planes[2] *= not self.ends(self.state)
        return planes


def test_an_agent_that_vanishes_at_the_end_is_drawn_where_it_last_stood():
    *_, before, last = show_episode(learned(Vanishing(), 500), env=Vanishing()).frames
    agent, agent_before = ((one == AGENT_MARK).all(axis=2) for one in (last, before))
    assert agent.any() and (agent == agent_before).all()
