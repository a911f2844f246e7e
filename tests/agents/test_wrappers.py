"""A wrapper that is not known only to watch is played through or refused, and never tried out."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

from agents import (
    GridNavVecEnv,
    MaskableVINPolicy,
    VINPolicy,
    VINQPolicy,
    evaluate,
    load_agent,
    pretrain,
    save_agent,
    warm_start,
)
from gridnav_env.tabular import TabularStates
from tests.agents.test_evaluation import Script
from tests.worlds import ROOM, make
from train.drawing.episodes import episode_frames


class Reverse(gym.ActionWrapper):
    def action(self, action):
        return (action + 4) % 8


class Blind(gym.ObservationWrapper):
    def observation(self, observation):
        observation[0] = 0
        return observation


class Bonus(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest, info = self.env.step(action)
        return observation, reward + info.get("is_success", 0), *rest, info


class Counter(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


class VecScale(VecEnvWrapper):
    def __init__(self, env, scale):
        super().__init__(env)
        self.scale = scale

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, *rest = self.venv.step_wait()
        return observations, self.scale * rewards, *rest


def as_floats(env):
    space = gym.spaces.Box(0, 1, env.observation_space.shape)
    return wrappers.TransformObservation(env, np.float32, space)


def in_workers(wrapper):
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    return make_vec_env("GridNav-v0", 1, wrapper_class=wrapper, **options)


def taught(env):
    model = PPO(VINPolicy, env)
    model.policy.load_state_dict(load_agent("vin").policy.state_dict())
    return model


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: Reverse(make()), "Reverse"),
        (lambda: Monitor(Blind(make())), "Blind"),
        (lambda: Counter(Bonus(make())), "Counter, Bonus"),
        (lambda: ActionMasker(make(), lambda _: np.arange(8) < 2), "ActionMasker"),
        (lambda: type("Monitor", (gym.Wrapper,), {})(make()), "Monitor"),
        (lambda: wrappers.TransformReward(make(), abs), "TransformReward"),
        (lambda: wrappers.StickyAction(make(), 0.01), "StickyAction"),
        (lambda: DummyVecEnv([make, lambda: Reverse(make())]), "Reverse"),
        (lambda: VecScale(GridNavVecEnv(2), 2), "VecScale"),
        (lambda: in_workers(Reverse), "Reverse"),
    ],
)
def test_a_changed_game_is_refused_with_the_cure(tmp_path, build, name):
    model = taught(build())
    for agent in (model, save_agent(model, tmp_path)):
        for use in (evaluate, episode_frames):
            with pytest.raises(ValueError, match=rf"through {name}; .*evaluate\(agent, env=env\)"):
                use(agent)
    for ready in (pretrain, lambda model: warm_start(model, "vin")):
        with pytest.raises(ValueError, match=f"through {name}; .*set_env"):
            ready(model)
    model.get_env().close()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Monitor(wrappers.RecordEpisodeStatistics(make())),
        lambda: VecMonitor(VecNormalize(GridNavVecEnv(2), norm_obs=False)),
        lambda: in_workers(wrappers.RecordEpisodeStatistics),
    ],
)
def test_harmless_wrappers_go_on_working(build):
    env = build()
    model = taught(env)
    assert evaluate(model, episodes=50) == evaluate("vin", episodes=50)
    assert pretrain(model, 2).steps == 2
    env.close()


def test_a_time_limit_counts(tmp_path):
    model = taught(make(max_episode_steps=3))
    expected = evaluate("vin", env=make(max_episode_steps=3, split="test"), episodes=100)
    for agent in (model, save_agent(model, tmp_path)):
        assert evaluate(agent, episodes=100).success == expected.success < 0.4


def test_through_a_plain_env_every_score_is_the_same():
    direct = evaluate("vin", episodes=60, seed=3)
    through = evaluate("vin", env=Monitor(make(split="test")), episodes=60, seed=3)
    assert through.to_json() | {"scored": direct.scored} == direct.to_json()


def test_through_wrappers_the_scores_are_the_real_ones():
    assert evaluate("vin", env=Reverse(make()), episodes=50).success == 0
    blind = evaluate("vin", env=Blind(make()), episodes=200)
    assert 0.2 < blind.success < 0.7 and blind.collision == pytest.approx(1 - blind.success)
    plain, paid = (evaluate("vin", env=env, episodes=20) for env in (make(), Bonus(make())))
    assert paid.episode_return == pytest.approx(plain.episode_return + 1)
    assert paid.shortest == 1 and paid.optimal_return is None and paid.unseen is False
    batch = evaluate("vin", env=VecScale(GridNavVecEnv(3, split="test"), 10), episodes=20)
    assert (batch.episodes, batch.success, batch.unseen) == (20, 1, True)
    assert 8 < batch.episode_return < 10


def test_a_foreign_env_is_not_scored_on_gridnav():
    model = PPO("MlpPolicy", gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="through CartPoleEnv"):
        evaluate(model)
    scores = evaluate(model, env=gym.make("CartPole-v1"), episodes=5)
    assert scores.episode_return > 5 and "CartPole-v1, where success is an ending" in str(scores)
    lake = gym.make("FrozenLake-v1", desc=["SG"], is_slippery=False)
    assert evaluate(Script(2), env=lake, episodes=2).episode_return == 1


@pytest.mark.parametrize("wrapper", [Reverse, Bonus, Blind])
def test_a_transition_table_never_ignores_a_wrapper(wrapper):
    task = {"map": ROOM, "goal": (2, 4)}
    assert TabularStates(Monitor(make(**task))).P == TabularStates(make(**task)).P
    with pytest.raises(ValueError, match=wrapper.__name__):
        _ = TabularStates(wrapper(make(**task))).P


def test_an_action_mask_is_played_through():
    masked = ActionMasker(make(split="test"), lambda _: np.arange(8) % 2 == 0)
    model = MaskablePPO(MaskableVINPolicy, make())
    warm_start(model, "vin")
    assert evaluate(model, episodes=100).shortest == 1
    assert evaluate(model, env=masked, episodes=100).shortest < 0.3


@pytest.mark.parametrize(
    "build",
    [
        lambda: VecNormalize(GridNavVecEnv(2, split="test"), norm_obs=False),
        lambda: wrappers.NormalizeReward(make(split="test")),
        lambda: DummyVecEnv([lambda: wrappers.NormalizeReward(make(split="test"))] * 2),
    ],
)
def test_returns_are_not_normalised_and_statistics_stand_still(build):
    PPO(VINPolicy, env := build(), n_steps=64, n_epochs=1).learn(1)
    wrapper = env.envs[0] if isinstance(env, DummyVecEnv) else env
    moments = wrapper.ret_rms if isinstance(env, VecNormalize) else wrapper.return_rms
    before, switches = copy.deepcopy(vars(moments)), copy.copy(vars(wrapper))
    assert evaluate("vin", env=env, episodes=40).episode_return == pytest.approx(0.92, abs=0.02)
    assert vars(moments) == before
    assert all(vars(wrapper)[name] is one for name, one in switches.items() if one is True)


@pytest.mark.parametrize("order", ["last", "first"])
@pytest.mark.parametrize(
    ("build", "inner"),
    [
        (partial(PPO, VINPolicy), VecCheckNan),
        (partial(PPO, VINPolicy), VecNormalize),
        (partial(DQN, VINQPolicy, buffer_size=9), VecCheckNan),
    ],
)
def test_a_frame_stack_is_not_taken_for_a_map(build, inner, order):
    frames = inner(GridNavVecEnv(2, size=6, observation="float"))
    with pytest.raises(ValueError, match="remove any frame stack"):
        build(VecFrameStack(frames, 2, order), seed=0).learn(300)


def test_planes_that_come_last_are_told_of_the_transpose():
    space = gym.spaces.MultiBinary((16, 16, 3))
    env = wrappers.TransformObservation(make(), lambda seen: np.moveaxis(seen, 0, -1), space)
    for use in (PPO(VINPolicy, env).learn, lambda _: evaluate("vin", env=env)):
        with pytest.raises(ValueError, match="transpose"):
            use(1)
