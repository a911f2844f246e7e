"""A model's world is its env, and finding that out runs none of the user's code."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import (
    Agent,
    VINPolicy,
    evaluate,
    expert_demonstrations,
    load_agent,
    plan_route,
    pretrain,
    save_agent,
    warm_start,
)
from tests.agents.test_storage import FIXTURES
from tests.agents.test_wrappers import in_workers, taught
from tests.worlds import ROOM, make
from train.config import RunConfig
from train.drawing.episodes import episode_frames
from train.runs import train

TASK = {"map": ROOM, "goal": (2, 4)}
UNCHANGED = """
import sys, inspect, stable_baselines3, sb3_contrib
def everything():
    modules = [one for name, one in sys.modules.items() if name.startswith(("stable_b", "sb3_"))]
    classes = [one for module in modules for one in vars(module).values() if inspect.isclass(one)]
    return {(owner, name): one for owner in modules + classes for name, one in vars(owner).items()}
before = everything()
import agents
after = everything()
print(len(before) > 1000, [key for key in before if after[key] is not before[key]])
"""


def test_importing_leaves_sb3_as_it_was():
    assert subprocess.check_output([sys.executable, "-c", UNCHANGED], text=True) == "True []\n"


def test_saving_and_scoring_run_no_wrapper(tmp_path):
    calls = []

    class Logging(gym.Wrapper):
        def reset(self, **arguments):
            calls.append("reset")
            return self.env.reset(**arguments)

        def step(self, action):
            calls.append("step")
            return self.env.step(action)

    model, state = PPO(VINPolicy, Logging(make())), np.random.get_state()[1:3]
    model.save(tmp_path / "model"), save_agent(model, tmp_path)
    with pytest.raises(ValueError, match="through Logging"):
        evaluate(model)
    assert not calls and all(map(np.array_equal, state, np.random.get_state()[1:3], strict=True))
    assert vars(model.observation_space).keys() == vars(gym.spaces.MultiBinary(1)).keys()
    evaluate(model, env=model.get_env(), episodes=1)
    assert calls[:2] == ["reset", "step"]


@pytest.mark.parametrize("stop", [lambda env: env.close(), lambda env: env.step_async([0])])
def test_workers_that_cannot_answer_lose_no_model(tmp_path, stop):
    model = taught(in_workers(None))
    model.get_env().reset(), stop(model.get_env())
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="pass env="):
        save_agent(model, tmp_path)
    assert evaluate(save_agent(model, tmp_path, env=make()), episodes=20).success == 1
    model.get_env().close()


@pytest.fixture
def loaded(tmp_path):
    taught(make(slip=0.3)).save(tmp_path / "model")
    return PPO.load(tmp_path / "model")


def test_with_no_env_there_is_no_world(loaded, tmp_path):
    for agent in (loaded, loaded.policy, taught(make()).policy):
        for use in (evaluate, episode_frames, lambda one: save_agent(one, tmp_path)):
            with pytest.raises(ValueError, match=r"PPO.load\(path, env\), or pass env="):
                use(agent)


def test_a_call_may_give_the_world(loaded, tmp_path):
    expected = evaluate("vin", slip=0.3, episodes=50).episode_return
    stored = (
        save_agent(loaded, tmp_path / "a", env=make(slip=0.3)),
        save_agent(loaded.policy, tmp_path / "b", slip=0.3),
    )
    for scores in (
        evaluate(loaded, slip=0.3, episodes=50),
        evaluate(loaded, env=make(slip=0.3, split="test"), episodes=50),
        *(evaluate(path, episodes=50) for path in stored),
    ):
        assert (scores.episode_return, scores.unseen) == (pytest.approx(expected), None)
    assert evaluate(loaded, tasks=make().reset()[0][None]).success == 1
    with pytest.raises(ValueError, match="spaces do not match"):
        save_agent(loaded, tmp_path, env=make(moves=4))


def test_routes_and_warm_starts_need_no_env(loaded):
    assert plan_route(ROOM, (0, 0), (2, 4), loaded).length == pytest.approx(2 + 8**0.5)
    warm_start(model := PPO(VINPolicy, make(size=8)), loaded)
    assert evaluate(model, episodes=20).success == 1
    foggy = load_agent("converged-fog").policy
    with pytest.raises(ValueError, match="pass the terrain, movers and view_radius"):
        plan_route(ROOM, (0, 0), (2, 4), foggy)
    assert plan_route(ROOM, (0, 0), (2, 4), foggy, view_radius=4).path[-1] == (2, 4)


def test_a_new_env_does_not_make_an_old_task_unseen(tmp_path):
    first = PPO(VINPolicy, make(**TASK))
    first.save(tmp_path / "model")
    started, shown = PPO(VINPolicy, make(size=8)), PPO(VINPolicy, make(size=8))
    warm_start(started, first)
    pretrain(shown, 1, demonstrations=expert_demonstrations(5, **TASK))
    initial = save_agent(first, tmp_path / "first")
    train(RunConfig(initial=initial, steps=64, env={"size": 8}), tmp_path / "run")
    other = {"map": ~ROOM & (np.arange(5) == 0), "goal": (0, 4)}
    together = PPO(VINPolicy, DummyVecEnv([lambda: make(**other), lambda: make(**TASK)]))
    for agent in (first, started, shown, together, save_agent(started, tmp_path), tmp_path / "run"):
        assert evaluate(agent, **TASK).unseen is False
    assert evaluate(started, episodes=1).unseen is True

    first.set_env(make(**other))
    moved = PPO.load(tmp_path / "model", make(**other))
    for agent in (first, moved, save_agent(moved, tmp_path)):
        assert evaluate(agent, **TASK).unseen is None


def test_a_released_zip_keeps_its_rules_and_hands_none_on(tmp_path):
    settings = Agent.of(PPO.load(FIXTURES / "sb3-ppo.zip")).settings
    model = PPO.load(FIXTURES / "sb3-ppo.zip", make(**settings.replace(slip=0.4).arguments()))
    assert [one.slip for one in Agent.of(model).origin.worlds] == [0.4, settings.slip]
    model.save(tmp_path / "model")
    assert Agent.of(PPO.load(tmp_path / "model")).has_no_world
