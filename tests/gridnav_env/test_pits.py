"""Pits, on the worlds of the textbooks."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.ndimage import label

from agents import evaluate, expert_demonstrations
from gridnav_env.settings import Settings
from gridnav_env.solvers.optimum import optimal_values
from gridnav_env.tabular import TabularStates
from tests.worlds import cell_of, drawn, make, observations, values_of

CLIFF = {
    "map": ["." * 12] * 3 + ["S" + "." * 10 + "G"],
    "zones": [drawn(*["." * 12] * 3, "." + "#" * 10 + ".")],
    "terrain": ("pit",),
    "moves": 4,
    "on_collision": "stay",
    "step_cost": 1,
    "goal_reward": 0,
    "hazard_reward": -99,
}
FOUR_BY_THREE = {
    "map": ["...G", ".#..", "S..."],
    "zones": [drawn("....", "...#", "....")],
    "terrain": ("pit",),
    "moves": 4,
    "on_collision": "stay",
    "slip": 0.2,
    "step_cost": 0.04,
}


def test_the_four_by_three_world_has_the_values_of_russell_and_norvig():
    env = TabularStates(make(**FOUR_BY_THREE))
    book = [[0.812, 0.868, 0.918, 0], [0.762, 0, 0.660, 0], [0.705, 0.655, 0.611, 0.388]]
    assert values_of(env.P).reshape(3, 4) == pytest.approx(np.array(book), abs=6e-4)
    env.reset()
    simulator = env.unwrapped.simulator
    ours = optimal_values(simulator.maps[0], simulator.settings.rules, 200)[0]
    assert ours[2] == pytest.approx(book[2], abs=6e-4)


def test_where_steps_are_dear_the_pit_is_the_best_way_out():
    rules = FOUR_BY_THREE | {"step_cost": 2}
    values = values_of(TabularStates(make(**rules)).P)
    scores = evaluate(np.ones(12), **rules, episodes=5)
    assert scores.optimal_return == pytest.approx(values[8], abs=0.05) and values[6] < -3
    starts = observations(200, **rules | {"map": ["...G", ".#..", "...."]})[:, 2]
    assert starts.any(axis=0).sum() == 9


def test_a_start_for_one_episode_leaves_the_pits_as_they_were():
    env = make(map=np.zeros((9, 9)), terrain=("pit",))
    pits = env.reset(seed=0)[0][3]
    assert not env.reset(options={"start": cell_of(pits)})[0][3][cell_of(pits)]
    assert (env.reset()[0][3] == pits).all()


def test_demonstrations_keep_their_zones():
    shown = expert_demonstrations(3, 1, **CLIFF).env_arguments()
    assert (Settings(**shown).zones == CLIFF["zones"]).all() and shown["terrain"] == ("pit",)


def test_cliff_walking_pays_what_gymnasiums_does():
    ours, theirs = TabularStates(make(**CLIFF)).P, gym.make("CliffWalking-v1").unwrapped.P
    for state in range(37):
        for action in range(4):
            ((_, after, reward, ends),), ((_, to, paid, _),) = (
                ours[state][action],
                theirs[state][action],
            )
            assert reward == paid and ends == (paid == -100 or to == 47)
            assert after == to or paid == -100  # Gymnasium's cliff leads back to the start.


def test_a_pit_ends_the_episode_and_the_expert_goes_round_it():
    env = make(**CLIFF, render_mode="ansi")
    env.reset()
    distance, _ = env.unwrapped.expert()
    assert distance[3, 0] == 13 and np.isinf(distance[3, 1:11]).all()
    assert env.render().split()[3] == "AOOOOOOOOOOG"
    assert env.step(1)[1:] == (-100, True, False, {"is_success": False})


def test_a_pit_blocks_no_corner():
    env = make(map=["S.", ".G"], zones=[drawn(".#", "#.")], terrain=("pit",))
    env.reset()
    assert env.step(3)[4]["is_success"]


@pytest.mark.parametrize("layout", ["obstacles", "rooms", "maze"])
def test_generated_pits_are_few_and_never_part_the_floor(layout):
    rules = {"layout": layout, "size": 15, "terrain": (3, "pit"), "moves": 4}
    batch = observations(200, **rules, start=(1, 1))
    assert 1 < batch[:, 4].sum() / 200 < 12 and batch[:, 3:].any(axis=(2, 3)).mean() > 0.99
    for walls, goal, agent, mud, pits in batch.astype(bool):
        assert not (pits & (walls | goal | agent | mud)).any()
        assert label(~walls & ~pits)[1] <= label(~walls)[1]


def test_no_task_begins_or_ends_in_a_pit():
    rules = {"map": np.zeros((4, 12)), "zones": CLIFF["zones"], "terrain": ("pit",)}
    for seen in observations(300, **rules):
        assert not seen[3][cell_of(seen[1])] and not seen[3][cell_of(seen[2])]
    with pytest.raises(ValueError, match=r"goal \(3, 4\) is in a pit"):
        make(**rules, goal=(3, 4))


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"terrain": ("hole",)}, "each a cost or 'pit'"),
        (CLIFF | {"on_collision": "terminate"}, "never arriving"),
    ],
)
def test_refusals(rules, words):
    with pytest.raises(ValueError, match=words):
        make(**rules)
