"""Fog, levels, collections, zones and a user's own rewards."""

import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.solvers.optimum import optimal_values
from gridnav_env.tasks.splits import SPLITS, split_of
from tests.gridnav_env.test_maps import write
from tests.gridnav_env.test_solvers import drive
from tests.worlds import ROOM, STEPS, E, S, cell_of, drawn, make, observations, target


def test_sight_stops_at_walls_and_is_remembered():
    rows = ["........", "S.#.....", "..#....G", "..#....."]
    env = make(map=rows, view_radius=3, render_mode="ansi", moves=4)
    seen, _ = env.reset()
    assert env.render() == "....????\nA.#?????\n..#????G\n..#?????\n"
    assert seen.shape == (4, 4, 8) and cell_of(seen[1]) == (2, 7)
    for action in (0, 1, 1, 1):
        seen, *_ = env.step(action)
    assert env.render() == "***A...?\nS.#....?\n..#....G\n..#....?\n"


@given(
    seed=st.integers(0, 10**6),
    radius=st.integers(1, 5),
    hide_goal=st.booleans(),
    moves=st.sampled_from([4, 8, "drive"]),
    actions=st.lists(st.integers(0, 7), max_size=15),
)
def test_nothing_unseen_can_be_told_from_an_observation(seed, radius, hide_goal, moves, actions):
    """Whatever is put in the cells that were never seen, every step looks the same."""
    rules = {"size": 13, "layout": "mixed", "terrain": (3,), "moves": moves, "on_collision": "stay"}
    settings, rng = (
        Settings(**rules, view_radius=radius, hide_goal=hide_goal),
        np.random.default_rng(seed),
    )

    def play(simulator):
        record = [simulator.observe()]
        for action in actions:
            simulator.step([action % settings.motion.actions])
            record += [
                simulator.observe(),
                simulator.episodes["reward"].copy(),
                simulator.action_masks(),
            ]
        return record

    first = Simulator(settings)
    first.seed(seed), first.reset()
    clear = observations(1, seed, **rules)[0]
    assert (first.maps[0] == clear[[0, 1, 3]]).all() and cell_of(first.observe()[0, 2]) == cell_of(
        clear[2]
    )
    record, unseen = play(first), first.seen[0] == 0
    other = first.maps.copy()
    other[0, 0, unseen], other[0, 2, unseen] = rng.integers(2, size=(2, unseen.sum()))
    if hide_goal and (other[0, 1] & unseen).any():
        other[0, 1] = 0
        other[0, 1][tuple(rng.choice(np.argwhere(unseen)))] = 1
    np.testing.assert_equal(
        play(Simulator(settings, 1, Tasks(other, first.episodes["start"]))), record
    )


def distinct_maps(count=600, seed=0, **settings):
    return {seen[0].tobytes() for seen in observations(count, seed, **settings)}


def test_levels_are_the_same_for_every_seed_and_only_in_training():
    levels = distinct_maps(levels=12)
    assert len(levels) == 12 and levels == distinct_maps(seed=10**6, levels=12, moves=4, slip=0.1)
    assert levels < distinct_maps(levels=20)
    assert {split_of(np.frombuffer(one, np.int8).reshape(16, 16)) for one in levels} == {"train"}
    assert (observations(9, levels=12, split="test") == observations(9, split="test")).all()


@pytest.mark.parametrize("count", [3, 40])
def test_a_collection_is_split_by_map(tmp_path, count):
    maps = [*observations(count, size=(7, 9), layout="scatter", density=0.6)[:, 0]]
    maps += [np.rot90(maps[0])]
    for number, walls in enumerate(maps):
        np.save(tmp_path / f"{number:02}.npy", walls)
    write(tmp_path / "README.md", "Mine.")
    parts = [distinct_maps(map=tmp_path, split=split) for split in SPLITS]
    assert all(parts) and sum(map(len, parts)) == len(set.union(*parts)) == count + 1
    padded = [np.pad(one, [(0, 9 - side) for side in one.shape], constant_values=1) for one in maps]
    assert any({padded[0].tobytes(), padded[-1].tobytes()} <= part for part in parts)
    for same in (
        sorted(tmp_path.glob("*.npy")),
        [str(one) for one in sorted(tmp_path.glob("*.npy"))],
        maps,
        np.array(padded),
    ):
        assert (observations(20, map=same) == observations(20, map=tmp_path)).all()
    stored = Settings.from_json(Settings(map=tmp_path).to_json())
    assert np.array_equal(stored.map, padded)


def test_one_map_can_be_given_for_one_episode():
    for env in (make(), make(map=np.zeros((16, 16)))):
        seen, _ = env.reset(seed=0, options={"map": ROOM, "start": (0, 0), "goal": (2, 4)})
        assert (seen[0, :4, :5] == ROOM).all() and seen[0].sum() == 256 - 18
        assert (
            env.reset(seed=1)[0] == make(**env.unwrapped.settings.arguments()).reset(seed=1)[0]
        ).all()
    with pytest.raises(ValueError, match="does not fit"):
        env.reset(options={"map": np.zeros((17, 3))})


def test_zones_are_a_users_own_ground(tmp_path):
    mud = write(tmp_path / "mud.txt", ".#.\n...\n")
    env = make(map=["S..", "..G"], terrain=(3, 8), zones=[mud, drawn(".#.", ".#.")])
    seen, _ = env.reset()
    assert (cell_of(seen[3]), cell_of(seen[4])) == ((0, 1), (1, 1))
    assert [env.step(action)[1] for action in (E, S)] == pytest.approx([-0.03, -0.08])
    assert np.array_equal(Settings.from_json(env.unwrapped.settings.to_json()).zones, seen[3:])


@given(
    walls=arrays(bool, (3, 4), elements=st.sampled_from([False, False, False, True])),
    moves=st.sampled_from([4, 8, "drive"]),
    stay=st.booleans(),
    slip=st.sampled_from([0, 0.3]),
    rewards=st.tuples(st.floats(0, 9), st.floats(-9, 1), st.floats(0, 2), st.floats(1, 3)),
)
def test_the_optimum_under_any_rewards_agrees_with_the_rules_as_written(
    walls, moves, stay, slip, rewards
):
    assume(not walls[1, 2])
    goal_reward, collision_reward, step_cost, diagonal_cost = rewards
    names = "goal_reward", "collision_reward", "step_cost", "diagonal_cost"
    rules = dict(zip(names, rewards, strict=True)) | {
        "on_collision": "stay" if stay else "terminate"
    }
    count, poses = (3, 4) if moves == "drive" else (moves, 1)

    def outcome(state, move, values):
        step = STEPS[:: 8 // count][move] if poses == 1 else (0, 1)
        cost = step_cost * (diagonal_cost if all(step) else 1)
        cell = target(walls, state[1:], step, False)
        after = drive(walls, state, move) if poses > 1 else cell and (0, *cell)
        if after is None:
            return collision_reward - cost + stay * values[state]
        return (goal_reward if after[1:] == (1, 2) else values[after]) - cost

    def value(state, action, values):
        veers = [(action - 1) % count, (action + 1) % count]
        veers = veers if poses == 1 else [0, 1] if action == 2 else [action] * 2
        aside = sum(outcome(state, move, values) for move in veers)
        return (1 - slip) * outcome(state, action, values) + slip / 2 * aside

    values, goal = np.zeros((poses, 3, 4)), np.arange(12).reshape(3, 4) == 6
    for _ in range(4):
        best = [
            max(value(state, a, values) for a in range(count)) for state in np.ndindex(values.shape)
        ]
        values = np.reshape(best, values.shape)
    settings = Settings(map=walls, moves=moves, slip=slip, **rules)
    found = optimal_values(np.array([walls, goal], np.int8), settings.rules, 4)
    np.testing.assert_allclose(found[:, ~walls & ~goal], values[:, ~walls & ~goal], atol=1e-9)


def test_the_teacher_follows_the_diagonals_cost():
    for cost, length in ((1, 3), (3, 6), (1.5, 4.5)):
        env = make(
            map=np.zeros((4, 4)), start=(0, 0), goal=(3, 3), diagonal_cost=cost, goal_reward=5
        )
        env.reset()
        assert env.unwrapped.expert().distance[0, 0] == length
        assert env.step(3)[1] == pytest.approx(-0.01 * cost)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hide_goal": True}, "give view_radius too"),
        ({"hide_goal": True, "view_radius": 2, "shaping": True}, "shaping would give away"),
        ({"map": ROOM, "levels": 3}, "levels counts maps"),
        ({"zones": [ROOM], "terrain": (2,)}, "one fixed map"),
        ({"map": ROOM, "zones": [ROOM]}, "one mask or character for each"),
        ({"map": ROOM, "zones": [ROOM.T], "terrain": (2,)}, r"a zone has shape \(5, 4\)"),
        ({"map": [ROOM, ROOM.T, ROOM[::-1]]}, "1 different maps.*too few"),
        ({"map": [ROOM, np.eye(2)]}, "map 1 has no two free cells"),
        ({"map": ["nowhere.txt", "b.txt"]}, "'nowhere.txt' is no file"),
        ({"step_cost": 1}, "never arriving pays"),
        ({"goal_reward": -2}, "never arriving pays"),
        ({"on_collision": "stay", "collision_reward": 0.5}, "never arriving pays"),
        ({"diagonal_cost": math.inf}, "diagonal_cost must be"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no map"):
        make(map=tmp_path)


def test_the_classic_rewards_are_allowed():
    env = gym.make_vec("GridNav-v0", 2, goal_reward=0, step_cost=1, on_collision="stay", moves=4)
    env.reset()
    assert env.step(np.array([0, 1]))[1].tolist() == [-1, -1]
