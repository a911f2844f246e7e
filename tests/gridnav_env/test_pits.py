"""Pits, on the worlds of the textbooks."""

import numpy as np
import pytest
from gymnasium.envs.toy_text import CliffWalkingEnv
from scipy.ndimage import label

from agents import (
    GridNavVecEnv,
    ModelBased,
    ModelPolicy,
    TablePolicy,
    TabularQLearning,
    evaluate,
    expert_demonstrations,
    load_agent,
    plan_route,
)
from gridnav_env.maps import read_map
from gridnav_env.settings import Settings
from gridnav_env.solvers.optimum import optimal_values
from gridnav_env.tabular import TabularStates
from tests.worlds import AWKWARD, cell_of, drawn, make, observations, values_of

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
    ours, theirs = TabularStates(make(**CLIFF)).P, CliffWalkingEnv().P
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


@pytest.mark.parametrize("moves", [4, 8, "drive"])
def test_no_task_leads_across_a_line_of_pits(moves):
    zones = np.zeros((1, 5, 9), bool)
    zones[0, :, 4] = True
    seen = observations(100, map=np.zeros((5, 9)), zones=zones, terrain=("pit",), moves=moves)
    sides = {(cell_of(one[1])[1] < 4, cell_of(one[2])[1] < 4) for one in seen}
    assert sides == {(True, True), (False, False)}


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


LAKE = {"map": AWKWARD / "mud_and_pits.txt", "terrain": (8, "pit"), "zones": ("~", "H")}


def lake_table(rows):
    """Its transitions under slip 0.2 and walls that bounce, from the text alone."""
    steps, width = [(-1, 0), (0, 1), (1, 0), (0, -1)], len(rows[0])

    def result(row, col, move):
        r, c = row + steps[move % 4][0], col + steps[move % 4][1]
        if not (0 <= r < len(rows) and 0 <= c < width) or rows[r][c] == "#":
            return row * width + col, -0.01, False
        pay = {"G": 0.99, "H": -1.01, "~": -0.08}.get(rows[r][c], -0.01)
        return r * width + c, pay, rows[r][c] in "GH"

    veers = (0, 0.8), (-1, 0.1), (1, 0.1)
    return {
        row * width + col: {
            action: [(chance, *result(row, col, action + turn)) for turn, chance in veers]
            for action in range(4)
        }
        for row, col in np.ndindex(len(rows), width)
    }


def test_a_table_and_the_model_come_near_the_optimum_on_a_text_maps_own_characters():
    rules = LAKE | {"slip": 0.2, "on_collision": "stay", "moves": 4, "max_steps": 500}
    optimum = values_of(lake_table(LAKE["map"].read_text().split()))[0]
    table = TabularQLearning(TablePolicy, GridNavVecEnv(32, **rules), 0.1, gamma=1, seed=0)
    model = ModelBased(ModelPolicy, GridNavVecEnv(16, **rules), seed=0)
    for agent in (table.learn(200_000), model.learn(10_000)):
        scores = evaluate(agent, episodes=2)
        assert scores.optimal_return == pytest.approx(optimum) and scores.regret < 0.02


def test_a_zones_character_is_floor_however_the_map_comes(gridnav, tmp_path):
    wanted, rows = Settings(**LAKE), LAKE["map"].read_text().split()
    assert wanted.zones.sum(axis=(1, 2)).tolist() == [4, 2] and not wanted.map[3, 3]
    (tmp_path / "lake.csv").write_text("\n".join(",".join(row) for row in rows))
    for source in (rows, tmp_path / "lake.csv", read_map(LAKE["map"], walls="#H")):
        assert Settings(**LAKE | {"map": source}).equals(wanted)
    assert Settings(
        **LAKE | {"zones": ("~", wanted.zones[1]), "map": read_map(LAKE["map"], "#")}
    ).equals(wanted)
    (tmp_path / "digits.csv").write_text("0,2,0\n1,0,0\n")
    digits = Settings(map=tmp_path / "digits.csv", terrain=["pit"], zones="2")
    assert digits.map.sum() == digits.map[1, 0] == digits.zones[0, 0, 1] == 1
    assert Settings(map=["SPG", "..."], terrain=["pit"], zones="P").start == (0, 0)

    flags = "--map", LAKE["map"], "--terrain", 8, "pit", "--zones", "~", "H"
    assert gridnav("train", "--algo", "model", "--steps", 3000, *flags, "--out", "run")[0] == 0
    assert (load_agent("run").settings.zones == wanted.zones).all()
    route = plan_route(LAKE["map"], (3, 2), (3, 4), "run", zones=("~", "H"))
    assert route.path[-1] == (3, 4) and not wanted.zones[1][*np.transpose(route.path)].any()


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (LAKE | {"zones": ("~", "X")}, "no 'X' for a zone to mark; its characters are # . G H S ~"),
        (LAKE | {"map": np.zeros((3, 3))}, "a text map's character"),
        ({"map": LAKE["map"]}, "--terrain pit --zones '~'"),
    ],
)
def test_what_is_wrong_with_a_character_is_named(rules, words):
    with pytest.raises(ValueError, match=words):
        make(**rules)
