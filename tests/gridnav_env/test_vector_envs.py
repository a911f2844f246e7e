import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env

from agents import GridNavVecEnv
from tests.worlds import cell_of

WORLDS = [
    {},
    {"slip": 0.3, "on_collision": "stay", "max_steps": 4, "terrain": (2,), "shaping": True},
    {"moves": "drive", "slip": 0.2, "size": 6},
    {"view_radius": 2, "hide_goal": True, "levels": 3, "observation": "float", "goal_reward": 3},
]
ACTIONS = np.random.default_rng(0).integers(8, size=(120, 5))


@pytest.mark.parametrize("settings", [*WORLDS, {"max_episode_steps": 2}, {"max_episode_steps": -1}])
def test_native_equals_sync(settings):
    native = gym.make_vec("GridNav-v0", 5, **settings)
    sync = gym.make_vec("GridNav-v0", 5, vectorization_mode="sync", **settings)
    assert type(native).__name__ == "GridNavVectorEnv"
    assert native.metadata["autoreset_mode"] == sync.metadata["autoreset_mode"]
    assert (native.reset(seed=3)[0] == sync.reset(seed=3)[0]).all()
    for actions in ACTIONS % native.single_action_space.n:
        *ours, our_info = native.step(actions)
        *theirs, their_info = sync.step(actions)
        np.testing.assert_equal(ours, theirs)
        np.testing.assert_equal(our_info, their_info)


@pytest.mark.parametrize("settings", WORLDS)
def test_vec_env_equals_dummy(settings):
    native, dummy = (
        GridNavVecEnv(5, **settings),
        make_vec_env("GridNav-v0", 5, 3, env_kwargs=settings),
    )
    native.seed(3)
    assert (native.reset() == dummy.reset()).all()
    for actions in ACTIONS % native.action_space.n:
        *ours, our_infos = native.step(actions)
        *theirs, their_infos = dummy.step(actions)
        np.testing.assert_equal(ours, theirs)
        for our_info, their_info in zip(our_infos, their_infos, strict=True):
            if episode := their_info.pop("episode", None):
                ended = our_info.pop("episode")
                assert (ended["r"], ended["l"]) == pytest.approx(
                    (episode["r"], episode["l"]), abs=1e-6
                )
            np.testing.assert_equal(our_info, their_info)


def test_a_reset_mask_acts_as_in_gymnasium():
    results = []
    for mode in ("vector_entry_point", "sync"):
        env = gym.make_vec("GridNav-v0", 3, mode)
        env.reset(seed=0)
        results.append(env.reset(seed=9, options={"reset_mask": np.array([True, False, True])})[0])
    assert (results[0] == results[1]).all()


def test_each_env_takes_its_own_options():
    env = GridNavVecEnv(2)
    env.set_options([{"start": (1, 2)}, {"start": (5, 6)}])
    assert [cell_of(seen[2]) for seen in env.reset()] == [(1, 2), (5, 6)]


@pytest.mark.parametrize("actions", [[0, 8], [-1, 0], [0], [0.0, 1.0], [np.nan, 0]])
def test_a_bad_batch_moves_no_env(actions):
    env = gym.make_vec("GridNav-v0", 2)
    before, _ = env.reset(seed=0)
    with pytest.raises(ValueError, match="2 whole numbers from 0 to 7"):
        env.step(np.array(actions))
    assert (env.simulator.observe() == before).all()


@pytest.mark.parametrize(("count", "size"), [(0, 16), (10**6, 16), (1000, 4096)])
def test_too_many_envs_are_refused(count, size):
    with pytest.raises(ValueError, match="envs"):
        GridNavVecEnv(count, size=size)
