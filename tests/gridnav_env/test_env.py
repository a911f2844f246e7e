import copy
import math
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from tests.worlds import NE, ROOM, SE, E, N, S, W, cell_of, make, reference_distances

ROOT2 = math.sqrt(2)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"size": (7, 12), "layout": "mixed", "moves": 4, "on_collision": "stay"},
        {"slip": 0.2, "terrain": (3.0, 8.0), "shaping": True},
        {"map": ROOM},
        {"moves": "drive", "terrain": (2,)},
        {"view_radius": 3, "hide_goal": True, "levels": 4},
    ],
)
def test_checkers_are_silent(settings):
    with warnings.catch_warnings(action="error"):
        check_env(make(**settings).unwrapped)
        sb3_check_env(make(**settings))


def test_observation_holds_walls_goal_and_agent():
    env = make(map=ROOM, start=(0, 0), goal=(2, 4))
    observation, info = env.reset()
    assert env.observation_space == gym.spaces.MultiBinary((3, 4, 5))
    assert observation.dtype == np.int8 and info == {"is_success": False}
    assert (observation[0] == ROOM).all()
    assert (cell_of(observation[1]), cell_of(observation[2])) == ((2, 4), (0, 0))
    assert not np.shares_memory(observation, env.step(E)[0])
    assert cell_of(observation[2]) == (0, 0)


@pytest.mark.parametrize(
    ("settings", "start", "action", "cell", "reward", "success"),
    [
        ({}, (0, 0), E, (0, 1), -0.01, None),
        ({}, (0, 2), SE, (1, 3), -0.01 * ROOT2, None),
        ({}, (2, 3), E, (2, 4), 0.99, True),
        ({}, (0, 1), S, (0, 1), -1.01, False),
        ({}, (0, 0), N, (0, 0), -1.01, False),
        ({}, (1, 0), NE, (1, 0), -1 - 0.01 * ROOT2, False),
        ({"corner_cutting": True}, (1, 0), NE, (0, 1), -0.01 * ROOT2, None),
        ({"on_collision": "stay"}, (0, 0), W, (0, 0), -0.01, None),
        ({"on_collision": "stay", "collision_reward": -0.5}, (0, 0), W, (0, 0), -0.51, None),
        ({"collision_reward": -3}, (0, 0), W, (0, 0), -3.01, False),
        ({"moves": 4}, (0, 0), 2, (1, 0), -0.01, None),
    ],
)
def test_one_move(settings, start, action, cell, reward, success):
    env = make(map=ROOM, start=start, goal=(2, 4), **settings)
    env.reset()
    observation, paid, terminated, truncated, info = env.step(action)
    assert cell_of(observation[2]) == cell and observation[2].sum() == 1
    assert paid == pytest.approx(reward)
    assert (terminated, truncated, info["is_success"]) == (
        success is not None,
        False,
        bool(success),
    )


def test_step_cost_shrinks_with_the_area():
    env = make(size=32, density=0, start=(1, 1), goal=(9, 9))
    env.reset()
    assert env.step(E)[1] == pytest.approx(-0.0025)


def steps_until_truncated(env, action=N):
    env.reset()
    for count in range(1, 1000):
        *_, terminated, truncated, info = env.step(action)
        if truncated:
            assert not terminated and info == {"is_success": False}
            return count


def test_time_limit():
    task = {"map": ROOM, "start": (0, 0), "goal": (2, 4), "on_collision": "stay"}
    assert steps_until_truncated(make(**task)) == 18
    assert steps_until_truncated(make(**task, max_steps=3)) == 3
    snake = np.zeros((7, 7), bool)
    snake[1, :-1] = snake[3, 1:] = snake[5, :-1] = True
    assert steps_until_truncated(make(**task | {"map": snake, "goal": (6, 0)})) == 60


@pytest.mark.parametrize(
    ("moves", "east", "sides"), [(8, 2, [(1, 3), (3, 3)]), (4, 1, [(1, 2), (3, 2)])]
)
def test_slip_veers_evenly_and_charges_the_move_made(moves, east, sides):
    env = make(map=np.zeros((5, 5)), start=(2, 2), goal=(0, 0), slip=0.3, moves=moves)
    env.reset(seed=0)
    landed = []
    for _ in range(3000):
        env.reset()
        observation, reward, *_ = env.step(east)
        landed.append(cell_of(observation[2]))
        assert reward == pytest.approx(-0.01 * math.dist(landed[-1], (2, 2)))
    shares = [landed.count(cell) / 3000 for cell in [(2, 3), *sides]]
    assert shares == pytest.approx([0.7, 0.15, 0.15], abs=0.025)


def test_terrain_multiplies_the_cost_of_entering():
    env, paid = make(terrain=(3, 8), density=0, start=(5, 5), goal=(12, 12)), set()
    for seed in range(60):
        observation, _ = env.reset(seed=seed)
        assert observation[[0, 3, 4]].sum(axis=0).max() == 1
        factor = 1 + 2 * observation[3, 5, 6] + 7 * observation[4, 5, 6]
        assert env.step(E)[1] == pytest.approx(-0.01 * factor)
        paid.add(factor)
    assert paid == {1, 3, 8}


def test_no_task_is_dearer_than_a_crash():
    env = make(terrain=(150,), layout="maze")
    for seed in range(20):
        (walls, goal, agent, mud), _ = env.reset(seed=seed)
        costs = reference_distances(walls, cell_of(goal), ground=1 + 149.0 * mud)
        assert 0.01 * costs[cell_of(agent)] < 2


def test_shaping_telescopes_at_both_kinds_of_end():
    for seed in range(30):
        envs = [make(shaping=on, shaping_gamma=0.9, max_steps=3, slip=0.1) for on in (False, True)]
        (first, _), _ = (env.reset(seed=seed) for env in envs)
        bonus, discount, done = 0.0, 1.0, False
        while not done:
            plain, (last, shaped, terminated, truncated, _) = (env.step(seed % 8) for env in envs)
            bonus, discount, done = (
                bonus + discount * (shaped - plain[1]),
                discount * 0.9,
                terminated or truncated,
            )
        start, end = (
            -0.01 * math.dist(cell_of(seen[1]), cell_of(seen[2])) for seen in (first, last)
        )
        assert bonus == pytest.approx(discount * end * truncated - start)


@pytest.mark.parametrize("fixed", [{}, {"start": (3, 3)}, {"goal": (3, 3)}])
def test_max_distance_can_be_changed(fixed):
    env = make(max_distance=2, **fixed).unwrapped

    def farthest():
        starts = (cell_of(env.reset(seed=seed)[0][2]) for seed in range(80))
        return max(env.expert().distance[start] for start in starts)

    assert farthest() == 2
    env.set_max_distance(5)
    assert 4 < farthest() <= 5
    env.set_max_distance(None)
    assert farthest() > 8


def test_options_fix_one_task():
    env = make()
    for seed in range(20):
        observation, _ = env.reset(seed=seed, options={"start": (1, 1), "goal": (14, 13)})
        assert (cell_of(observation[2]), cell_of(observation[1])) == ((1, 1), (14, 13))
        assert np.isfinite(env.unwrapped.expert().distance[1, 1])
    assert (env.reset(seed=3)[0] == make().reset(seed=3)[0]).all()


def test_tasks_depend_on_the_seed_alone():
    first, second = make(slip=0.5), make(slip=0.5)
    first.reset(seed=7), second.reset(seed=7)
    first.step(0), first.step(1)
    assert (first.reset()[0] == second.reset()[0]).all()
    assert (make().reset()[0] != make().reset()[0]).any()


def test_a_seed_gives_the_same_task_on_every_machine():
    observation, _ = make().reset(seed=0)
    assert (observation[0].sum(), cell_of(observation[1]), cell_of(observation[2])) == (
        112,
        (14, 12),
        (4, 8),
    )


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("mode", [None, "ansi", "human"])
def test_a_copy_goes_on_identically(clone, mode):
    env = make(slip=0.4, on_collision="stay", max_steps=5, render_mode=mode)
    env.reset(seed=1)
    env.step(0)
    twin = clone(env)
    for action in range(3 if mode == "human" else 30):
        ours, theirs = env.step(action % 8), twin.step(action % 8)
        assert (ours[0] == theirs[0]).all() and ours[1:] == theirs[1:]
        if ours[2] or ours[3]:
            assert (env.reset()[0] == twin.reset()[0]).all()
    env.close(), twin.close()


def test_action_masks():
    env = make(map=ROOM, start=(0, 1), goal=(2, 4))
    env.reset()
    assert np.flatnonzero(env.unwrapped.action_masks()).tolist() == [E, W]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layout": "cave"}, "layout must be one of 'obstacles', 'scatter'"),
        ({"moves": 6}, "moves must be one of 8, 4, 'drive'"),
        ({"size": 2}, "size must be a whole number from 3"),
        ({"size": 16.5}, "size must be"),
        ({"size": 10**6}, "size must be"),
        ({"size": 8000}, "past the limits"),
        ({"density": 1.5}, "density must be a number from 0 to 1"),
        ({"slip": math.nan}, "slip must be"),
        ({"slip": "0.2"}, "slip must be"),
        ({"terrain": (-1,)}, "terrain must be"),
        ({"terrain": 3}, "terrain must list"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"max_distance": 0.5}, "max_distance must be"),
        ({"split": "dev"}, "split must be one of 'train', 'validation', 'test'"),
        ({"corner_cutting": "no"}, "corner_cutting must be"),
        ({"start": (0, 0)}, r"start \(0, 0\) is on a wall"),
        ({"goal": (-1, 3)}, "outside the map"),
        ({"start": (1.5, 2)}, "start must be"),
        ({"start": (2, 2), "goal": (2, 2)}, "start and goal are both"),
        ({"map": [[0, 0], [0]]}, "different lengths"),
        ({"map": [[0, math.nan]]}, "NaN"),
        ({"map": ROOM, "size": 9}, "generated maps"),
        ({"size": 3}, "no task exists"),
        ({"map": np.ones((4, 4))}, "no task exists"),
        ({"map": [[0, 1, 0]]}, "no task exists"),
        ({"map": [[0, 0, 1, 0, 0]], "start": (0, 0), "goal": (0, 4)}, "no task exists"),
        ({"start": (1, 1), "goal": (14, 14), "max_distance": 3}, "no task exists"),
    ],
)
def test_bad_settings_fail_at_once(settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


def test_unknown_argument_lists_the_known():
    with pytest.raises(TypeError, match="no argument 'sise'; it takes size, layout"):
        make(sise=8)


@pytest.mark.parametrize("action", [-1, 8, 2.0, math.nan, None, "N", True, [1, 2], 2**70])
def test_bad_action_changes_nothing(action):
    env = make(map=ROOM, start=(0, 0), goal=(2, 4)).unwrapped
    env.reset()
    with pytest.raises(ValueError, match="action must be a whole number from 0 to 7"):
        env.step(action)
    with pytest.raises(ValueError, match="on a wall"):
        env.reset(options={"start": (1, 1)})
    with pytest.raises(ValueError, match="'start', 'goal'"):
        env.reset(options={"begin": (0, 1)})
    assert cell_of(env.step(np.array(E))[0][2]) == (0, 1)


def test_step_needs_reset():
    with pytest.raises(gym.error.ResetNeeded):
        make().unwrapped.step(0)


def test_the_env_loads_no_heavy_library():
    code = (
        "import sys, gymnasium as gym;"
        "gym.make('gridnav_env:GridNav-v0', render_mode='rgb_array').reset();"
        "print({'torch', 'stable_baselines3', 'pygame'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
